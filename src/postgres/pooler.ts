import { hasCode, Pg2DeltaError } from "../errors.js";

const PROBE_MS = 3000;

/** The part of a connection that the probe uses. */
interface Client {
  label: string;
  pid: number;
  one<Row>(sql: string): Promise<Row>;
  destroy(reason: Pg2DeltaError): void;
  close(): Promise<void>;
}

/**
 * Something stands between us and the server. That does no harm if it keeps one server session for each client,
 * so open a second client and see whether the sessions get swapped.
 */
export async function refuseTransactionPooler(first: Client, connect: () => Promise<Client>): Promise<void> {
  const { pid } = first;
  const pidOf = async (connection: Client, prefix = ""): Promise<number> =>
    (await connection.one<{ pid: number }>(`${prefix} select pg_backend_pid() as pid`)).pid;
  const second = await connect();
  const starved = new Pg2DeltaError("SERVER_UNSUITABLE", `the pooler at ${first.label} has no second session free`, {
    remedy: "Use the server's direct connection.",
  });
  const timer = setTimeout(() => second.destroy(starved), PROBE_MS);
  let swapped = true;
  try {
    // A pooler may hand out the session that was freed last, or each of its sessions in turn.
    const other = await pidOf(second);
    swapped = other === pid || (await pidOf(second, "begin;")) !== other || (await pidOf(first)) !== pid;
    await second.one("rollback");
  } catch (error) {
    // A pooler in statement mode refuses BEGIN.
    if (error === starved || hasCode(error, "ABORTED")) throw error;
  } finally {
    clearTimeout(timer);
    await second.close();
  }
  if (!swapped) return;
  throw new Pg2DeltaError("SERVER_UNSUITABLE", `${first.label} is a transaction pooler, which cannot keep our locks`, {
    remedy:
      "Use the server's direct connection: port 5432 rather than PgBouncer's 6432 or Supabase's 6543, " +
      "or the host without -pooler on Neon.",
  });
}
