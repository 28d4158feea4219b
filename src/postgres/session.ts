import { Connection } from "./connection.js";
import { ConnectionPool } from "./pool.js";
import { timeoutValue } from "./sql.js";

/**
 * Our commits never wait for a standby. Where it can, the server notices within seconds that this process has died,
 * and frees its locks even in the middle of a long query. Dates print as ISO, but a query reads 01/02/03 in the
 * database's own order, as it does for its author.
 */
const SETTINGS = `
  set synchronous_commit = local; reset datestyle; set datestyle = 'ISO';
  select set_config('client_connection_check_interval', '2s', false) where version() ~* 'linux'`;

export interface SessionOptions {
  signal?: AbortSignal;
  lockTimeoutMs: number;
  /** The most to open, the main one included. */
  connections: number;
}

/** A run's connections: the main one holds the advisory locks and the snapshot, and the pool's read the tables. */
export class Session {
  readonly main: Connection;
  readonly pool: ConnectionPool;
  readonly lockTimeoutMs: number;

  private constructor(main: Connection, connections: number, lockTimeoutMs: number) {
    this.main = main;
    this.pool = new ConnectionPool(connections - 1, () => main.openAnother());
    this.lockTimeoutMs = lockTimeoutMs;
  }

  static async open(url: string | undefined, { signal, lockTimeoutMs, connections }: SessionOptions): Promise<Session> {
    const timeout = timeoutValue(lockTimeoutMs);
    const main = await Connection.open(url, { signal, settings: `${SETTINGS}; set lock_timeout = ${timeout}` });
    return new Session(main, connections, timeout);
  }

  /** Stops the statement that one of the pool's connections is running, if any. */
  async cancel(connection: Connection): Promise<void> {
    await this.main.query("select pg_cancel_backend($1)", [connection.pid]);
  }

  async close(): Promise<void> {
    await Promise.all([this.main.close(), this.pool.trim(0)]);
  }
}
