import { setTimeout as sleep } from "node:timers/promises";
import { Pg2DeltaError } from "../errors.js";
import type { Connection } from "./connection.js";
import { sqlState } from "./failures.js";
import { formatLsn, type Lsn, parseLsn } from "./lsn.js";
import type { ConnectionPool } from "./pool.js";

/** Which transactions a repeatable-read transaction sees. */
export class MvccSnapshot {
  readonly text: string;
  readonly #xmax: number;
  readonly #wideXmax: number;
  readonly #running: Set<number>;

  /** From the text of `pg_current_snapshot()`. */
  constructor(text: string) {
    const [, xmax, running] = text.split(":");
    const low = (xid: string): number => Number(BigInt.asUintN(32, BigInt(xid)));
    this.text = text;
    this.#xmax = low(xmax);
    this.#wideXmax = Number(xmax);
    this.#running = new Set(running ? running.split(",").map(low) : []);
  }

  /** Those that had ended by `later` and not by this one; of the newer ones, only the last. */
  endedBy(later: MvccSnapshot): number[] {
    return [...this.#running, (later.#xmax - 1) >>> 0].filter((xid) => later.sees(xid) && !this.sees(xid));
  }

  /** Whether a transaction had ended, by the 32-bit id that decoding gives. Such ids compare on a circle. */
  sees(xid: number): boolean {
    return ((xid - this.#xmax) | 0) < 0 && !this.#running.has(xid);
  }

  /** The 64-bit id of a transaction of this snapshot's time. */
  widen(xid: number): number {
    return this.#wideXmax + ((xid - this.#xmax) | 0);
  }

  /** As `sees`, by the 64-bit id, and so however much later the transaction is. */
  seesWide(xid: number): boolean {
    return xid < this.#wideXmax && !this.#running.has(xid >>> 0);
  }

  /** Whether it sees every transaction that `earlier` does. */
  includes(earlier: MvccSnapshot): boolean {
    return this.#wideXmax >= earlier.#wideXmax && ![...this.#running].some((xid) => earlier.seesWide(this.widen(xid)));
  }
}

export const BEGIN_READING = "begin isolation level repeatable read read only";

/** The SQL for where the WAL stands: by `onPrimary`, or on a standby, as far as it is replayed. */
export function walPosition(onPrimary: string): string {
  return `(case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else ${onPrimary} end)`;
}

export interface TakenSnapshot {
  snapshot: MvccSnapshot;
  position: Lsn;
  clock: string;
}

/** Takes the snapshot, and then the WAL position and the server's clock: every commit that it sees lies before both. */
export async function takeSnapshot(connection: Connection, begin = ""): Promise<TakenSnapshot> {
  const lsn = connection.hidesWal ? "'0/0'" : walPosition("pg_current_wal_insert_lsn()");
  const { snapshot, position, clock } = await connection.one<Record<string, string>>(
    `${begin} select pg_current_snapshot()::text as snapshot, ${lsn}::text as position, clock_timestamp()::text as clock`,
  );
  return { snapshot: new MvccSnapshot(snapshot), position: parseLsn(position), clock };
}

/** Decoding stops where WAL is flushed, and an asynchronous commit is visible before that. `writers` can commit. */
export async function flushWal(
  connection: Connection,
  writers: Pick<ConnectionPool, "use">,
  position: Lsn,
): Promise<void> {
  const flushed = async (): Promise<boolean> =>
    (await connection.one<{ ok: boolean }>(`select pg_current_wal_flush_lsn() >= '${formatLsn(position)}' as ok`)).ok;
  if (await flushed()) return;
  await writers.use((writer) =>
    writer.query("select pg_logical_emit_message(true, 'pg2delta', '')").catch((error) => {
      // Without that right, an empty commit makes the WAL writer flush, within its delay.
      if (sqlState(error) !== "42501") throw error;
      return writer.query("select pg_current_xact_id()");
    }),
  );
  for (const deadline = Date.now() + 30_000; !(await flushed()); await sleep(10)) {
    if (Date.now() < deadline) continue;
    throw new Pg2DeltaError("DATABASE_ERROR", `the server did not flush its WAL up to ${formatLsn(position)}`, {
      remedy: "Check the server's disk, then run again.",
    });
  }
}

/** Most transactions end within this. */
const LINGER_MS = 500;

/**
 * The transactions of this database that are open now, and still open after `patienceMs`.
 * `among` narrows them. Call it outside a transaction, in which the view of them would stand still.
 */
export async function lingeringTransactions(
  connection: Connection,
  patienceMs: number = LINGER_MS,
  among?: number[],
): Promise<number[]> {
  const read = async (): Promise<number[]> => {
    const rows = await connection.query<{ xid: string }>(`
      select backend_xid::text as xid from pg_stat_activity where datname = current_database() and backend_xid is not null
      union all
      select transaction::text from pg_prepared_xacts where database = current_database()`);
    return rows.map(({ xid }) => Number(xid));
  };
  let open = (await read()).filter((xid) => among?.includes(xid) ?? true);
  for (const deadline = Date.now() + patienceMs; open.length > 0 && Date.now() < deadline; ) {
    await sleep(20);
    const still = await read();
    open = open.filter((xid) => still.includes(xid));
  }
  return open;
}
