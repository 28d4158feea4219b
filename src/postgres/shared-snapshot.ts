/** https://www.postgresql.org/docs/current/functions-admin.html#FUNCTIONS-SNAPSHOT-SYNCHRONIZATION */

import { Pg2DeltaError } from "../errors.js";
import type { Connection } from "./connection.js";
import { isRecoveryConflict } from "./failures.js";
import { inShortTries, lockStatement } from "./locks.js";
import type { Lsn } from "./lsn.js";
import type { Meter } from "./meter.js";
import { listOpenTransactions, type OpenTransactions } from "./open-transactions.js";
import type { ConnectionPool } from "./pool.js";
import { BEGIN_READING, type MvccSnapshot, type TakenSnapshot, takeSnapshot } from "./snapshot.js";
import type { SourceOptions } from "./source.js";
import { literal, type QualifiedName } from "./sql.js";
import { Watchdog } from "./watchdog.js";

/** The tables that a reader locks, those that it reads, and where its cost is added up. */
export interface Sources {
  lock: QualifiedName[];
  relations: readonly { oid: number }[];
  meter: Meter;
}

/**
 * A snapshot that one connection holds, with no table locked, and that the pool's connections read under. A reader that
 * has entered it keeps it after it is released.
 */
export class SharedSnapshot {
  /** Which transactions it sees. */
  readonly mvcc: MvccSnapshot;
  /** Where the WAL stood just after it was taken. */
  readonly position: Lsn;
  /** What the server's clock said then. */
  readonly clock: string;
  /** By this machine's clock. */
  readonly takenAt = new Date();
  readonly watchdog: Watchdog;
  /** If they were asked for. */
  open: OpenTransactions | undefined;
  /** Set if it is on `source.replica`, which may be the primary itself. `source` leads there, until `signal`. */
  replica: { source: SourceOptions; signal: AbortSignal; standby: boolean } | undefined;
  /** Set if it only stands in for the replica's: why that could not be had. No row is read under it. */
  refusal: Pg2DeltaError | undefined;
  readonly holder: Connection;
  readonly pool: ConnectionPool;
  #exported: Promise<string> | undefined;
  #released = false;

  constructor(
    holder: Connection,
    pool: ConnectionPool,
    { snapshot, position, clock }: TakenSnapshot,
    giveWayMs: number,
  ) {
    this.holder = holder;
    this.pool = pool;
    this.mvcc = snapshot;
    this.clock = clock;
    this.position = position;
    this.watchdog = new Watchdog(holder, giveWayMs);
  }

  /** `holder` stays in this snapshot until `release`. A reader gives way to DDL after `giveWayMs`. */
  static async take(
    holder: Connection,
    pool: ConnectionPool,
    giveWayMs: number,
    listOpen = false,
  ): Promise<SharedSnapshot> {
    const openAt = listOpen ? await listOpenTransactions(holder) : undefined;
    const taken = await takeSnapshot(holder, `${BEGIN_READING};`);
    const shared = new SharedSnapshot(holder, pool, taken, giveWayMs);
    shared.open = openAt?.(taken.snapshot);
    return shared;
  }

  /**
   * Runs `work` under this snapshot with its sources locked. The locks come after the snapshot, so a table may have been
   * truncated or rewritten in between, and then looks empty. `validate` must rule that out: it runs when `work` has
   * ended, well or not, with the locks freed and under a new snapshot.
   */
  async read<T>(
    sources: Sources,
    work: (connection: Connection) => Promise<T>,
    validate: (connection: Connection) => Promise<void>,
  ): Promise<T> {
    if (this.refusal) throw this.refusal;
    this.#assertHeld();
    this.#exported ??= exportSnapshot(this.holder);
    const id = await this.#exported;
    return this.pool.use(async (connection) => {
      let leave = (sql: string): Promise<unknown> => connection.query(`${sql}; select`);
      let conflict: unknown;
      try {
        leave = await this.#enter(connection, id, sources).finally(() => this.#assertHeld());
        return await this.watchdog.watch(connection, () => work(connection));
      } catch (error) {
        if (isRecoveryConflict(error)) conflict = error;
        throw error;
      } finally {
        // One message, so that the new snapshot is taken before DDL that waited for our locks can commit.
        await leave(`rollback; ${BEGIN_READING}`).catch((error) => {
          // A standby may end the session to resolve a conflict, which is then the cause to report.
          throw conflict ?? error;
        });
        await validate(connection).finally(() => connection.query("rollback"));
      }
    });
  }

  /** Stops the statement that a reader is running, if any. */
  async cancel(reader: Connection): Promise<void> {
    await this.holder.query("select pg_cancel_backend($1)", [reader.pid]);
  }

  async release(): Promise<void> {
    if (this.#released) return;
    this.#released = true;
    this.watchdog.stop();
    await this.holder.query("rollback").catch(() => {});
  }

  #assertHeld(): void {
    if (this.#released) throw new Pg2DeltaError("SOURCE_CHANGED", "it must be read again, and its snapshot has ended");
  }

  #enter(connection: Connection, id: string, { lock, relations, meter }: Sources): ReturnType<Meter["start"]> {
    const { lockTimeoutMs } = connection;
    let previousTry = "";
    return inShortTries(lockTimeoutMs, (limit) => {
      const begin = `${previousTry} ${BEGIN_READING}; set transaction snapshot ${literal(id)}`;
      previousTry = "rollback;";
      return meter.start(
        connection,
        relations,
        `${begin}; ${limit}; ${lockStatement(lock)}; set local lock_timeout = ${lockTimeoutMs}`,
      );
    }).catch(async (error) => {
      // If the holder has gone, so has the snapshot, and this says why.
      await this.holder.query("select");
      throw error;
    });
  }
}

/** The id by which other connections enter this one's snapshot, for as long as its transaction lasts. */
export async function exportSnapshot(connection: Connection): Promise<string> {
  return (await connection.one<{ id: string }>("select pg_export_snapshot() as id")).id;
}
