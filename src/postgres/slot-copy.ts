import type { Connection } from "./connection.js";
import { sqlState } from "./failures.js";

/**
 * Runs `work` on a copy of the slot that has another plugin. The copy is temporary, so a crash cannot leave it behind.
 * https://www.postgresql.org/docs/current/functions-admin.html#FUNCTIONS-REPLICATION
 */
export async function withSlotCopy<T>(
  connection: Connection,
  slot: string,
  plugin: string,
  work: (copy: string) => Promise<T>,
): Promise<T> {
  const copy = `pg2delta_copy_${connection.pid}`;
  const drop = (): Promise<unknown> => connection.query("select pg_drop_replication_slot($1)", [copy]);
  await connection.query("select pg_copy_logical_replication_slot($1, $2, true, $3)", [slot, copy, plugin]);
  const result = await work(copy).catch(async (error) => {
    // At an error of its own, the server has dropped it.
    if (!sqlState(error)) await drop();
    throw error;
  });
  await drop();
  return result;
}
