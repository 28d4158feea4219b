import { Pg2DeltaError } from "../errors.js";
import { Connection } from "./connection.js";
import { refuseTransactionPooler } from "./pooler.js";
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
}

/** The connection that holds the locks and the snapshot, and a second one for what that snapshot must not see. */
export class Session {
  readonly main: Connection;
  readonly pid: number;
  readonly lockTimeoutMs: number;
  readonly #connect: () => Promise<Connection>;
  #side: Promise<Connection> | undefined;

  private constructor(main: Connection, pid: number, lockTimeoutMs: number, connect: () => Promise<Connection>) {
    this.main = main;
    this.pid = pid;
    this.lockTimeoutMs = lockTimeoutMs;
    this.#connect = connect;
  }

  static async open(url: string | undefined, { signal, lockTimeoutMs }: SessionOptions): Promise<Session> {
    const timeout = timeoutValue(lockTimeoutMs);
    const settings = `${SETTINGS}; set lock_timeout = ${timeout}`;
    const main = await Connection.open(url, { signal, bare: true });
    try {
      const { pid, version } = await main.one<{ pid: number; version: number }>(
        "select pg_backend_pid() as pid, current_setting('server_version_num')::int as version",
      );
      if (version < 140000) {
        throw new Pg2DeltaError("SERVER_UNSUITABLE", `Postgres ${Math.floor(version / 10000)} is too old`, {
          remedy: "Upgrade the server to 14 or later.",
        });
      }
      // Before any SET, which a pooler would pass on to its other clients.
      if (pid !== main.announcedPid) await refuseTransactionPooler(main, pid, url, signal);
      await main.applySettings(settings);
      return new Session(main, pid, timeout, () => Connection.open(url, { signal, settings }));
    } catch (error) {
      await main.close();
      throw error;
    }
  }

  /** Opened on first use, since a run with nothing to do needs none; opened again if it was cut. */
  async side(): Promise<Connection> {
    const known = this.#side;
    const open = await known?.catch(() => undefined);
    if (open && !open.failure) return open;
    if (this.#side === known) this.#side = this.#connect();
    return this.#side as Promise<Connection>;
  }

  /** Stops the statement that the main connection is running, if any. */
  async cancel(): Promise<void> {
    await (await this.side()).query("select pg_cancel_backend($1)", [this.pid]);
  }

  async close(): Promise<void> {
    const side = await this.#side?.catch(() => undefined);
    await Promise.all([this.main.close(), side?.close()]);
  }
}
