/** https://www.postgresql.org/docs/current/functions-admin.html#FUNCTIONS-SNAPSHOT-SYNCHRONIZATION */
import type { Connection } from "./connection.js";
import { inTurns, lockStatement } from "./locks.js";
import type { Lsn } from "./lsn.js";
import type { Session } from "./session.js";
import { BEGIN_READING, type MvccSnapshot, takeSnapshot } from "./snapshot.js";
import { literal, type QualifiedName } from "./sql.js";
import { Watchdog } from "./watchdog.js";

/** A snapshot that the main connection holds, with no table locked, and that the pool's connections read under. */
export class SharedSnapshot {
  readonly session: Session;
  /** Which transactions it sees. */
  readonly mvcc: MvccSnapshot;
  /** Where the WAL stood just after it was taken. */
  readonly position: Lsn;
  /** By this machine's clock. */
  readonly takenAt = new Date();
  readonly watchdog: Watchdog;
  #exported: Promise<{ id: string }> | undefined;

  private constructor(session: Session, mvcc: MvccSnapshot, position: Lsn, giveWayMs: number) {
    this.session = session;
    this.mvcc = mvcc;
    this.position = position;
    this.watchdog = new Watchdog(session.main, giveWayMs);
  }

  /** The main connection stays in this snapshot until `release`. A reader gives way to DDL after `giveWayMs`. */
  static async take(session: Session, giveWayMs: number): Promise<SharedSnapshot> {
    const { snapshot, position } = await takeSnapshot(session.main, `${BEGIN_READING};`);
    return new SharedSnapshot(session, snapshot, position, giveWayMs);
  }

  /**
   * Runs `work` under this snapshot with `tables` locked. The locks come after the snapshot, so a table may have been
   * truncated or rewritten in between, and then looks empty. `validate` must rule that out: it runs when `work` has
   * ended, well or not, with the locks freed and under a new snapshot.
   */
  async read<T>(
    tables: QualifiedName[],
    work: (connection: Connection) => Promise<T>,
    validate: (connection: Connection) => Promise<void>,
  ): Promise<T> {
    const id = await this.export();
    return this.session.pool.use(async (connection) => {
      try {
        await this.#enter(connection, id, tables);
        return await this.watchdog.watch(connection, () => work(connection));
      } finally {
        // One message, so that the new snapshot is taken before DDL that waited for our locks can commit.
        await connection.query(`rollback; ${BEGIN_READING}; select`);
        await validate(connection).finally(() => connection.query("rollback"));
      }
    });
  }

  /** The id by which other connections enter it. */
  async export(): Promise<string> {
    this.#exported ??= this.session.main.one("select pg_export_snapshot() as id");
    return (await this.#exported).id;
  }

  async release(): Promise<void> {
    this.watchdog.stop();
    await this.session.main.query("rollback").catch(() => {});
  }

  async #enter(connection: Connection, id: string, tables: QualifiedName[]): Promise<void> {
    const { lockTimeoutMs } = this.session;
    let previousTurn = "";
    await inTurns(lockTimeoutMs, (limit) => {
      const begin = `${previousTurn} ${BEGIN_READING}; set transaction snapshot ${literal(id)}`;
      previousTurn = "rollback;";
      return connection.query(
        `${begin}; ${limit}; ${lockStatement(tables)}; set local lock_timeout = ${lockTimeoutMs}`,
      );
    });
  }
}
