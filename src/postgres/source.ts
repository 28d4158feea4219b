import { Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import type { Login } from "./address.js";
import { Connection } from "./connection.js";
import { sqlState } from "./failures.js";
import { timeoutValue } from "./sql.js";

/**
 * Our commits never wait for a standby. Where it can, the server notices within seconds that this process has died,
 * and frees its locks even in the middle of a long query. Dates print as ISO, but a query reads 01/02/03 in the
 * database's own order, as it does for its author.
 */
const SETTINGS = `
  set synchronous_commit = local; reset datestyle; set datestyle = 'ISO';
  select set_config('client_connection_check_interval', '2s', false) where version() ~* 'linux'`;

export interface SourceOptions extends Login {
  lock_timeout: { ms: number };
  /** Without it, the one that the role gets from the server. */
  time_zone?: string;
  /** More statements to set the session up with. */
  settings?: string;
}

/** A connection that reads the source as its users do. Those that it opens are alike, even if the server's settings change. */
export async function openSource(source: SourceOptions, signal?: AbortSignal): Promise<Connection> {
  const lockTimeoutMs = timeoutValue(source.lock_timeout.ms);
  const connection = await Connection.open(source, {
    signal,
    settings: `${SETTINGS}; set lock_timeout = ${lockTimeoutMs}; ${source.settings ?? ""}`,
  });
  return Object.assign(connection, { lockTimeoutMs, timeZone: await setTimeZone(connection, source.time_zone) });
}

export async function withSource<T>(
  { source }: { source: SourceOptions },
  { signal }: Runtime,
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  const connection = await openSource(source, signal);
  try {
    return await work(connection);
  } finally {
    await connection.close();
  }
}

async function setTimeZone(connection: Connection, wanted: string | undefined): Promise<string> {
  try {
    // Setting null restores the value that the session began with.
    const sql = "select set_config('timezone', coalesce($1, set_config('timezone', null, false)), false) as zone";
    const { zone } = await connection.one<{ zone: string }>(sql, [wanted]);
    return /^(Etc\/)?(UTC|UCT|Universal|Zulu)$/.test(zone) ? "UTC" : zone;
  } catch (error) {
    await connection.close();
    if (sqlState(error) !== "22023") throw error;
    throw new Pg2DeltaError("CONFIG_INVALID", `${connection.label} does not know the time zone ${wanted}`, {
      remedy: "Set source.time_zone to a name from pg_timezone_names, such as America/Sao_Paulo or UTC.",
    });
  }
}
