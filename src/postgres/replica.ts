/** A streaming standby that every read of rows goes to. https://www.postgresql.org/docs/current/hot-standby.html */

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { asPg2DeltaError, Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { SECOND } from "../units.js";
import type { Connection } from "./connection.js";
import { type Lsn, parseLsn } from "./lsn.js";
import { listOpenTransactions } from "./open-transactions.js";
import { ConnectionPool } from "./pool.js";
import { type Server, STARTED_AT } from "./server.js";
import { SharedSnapshot } from "./shared-snapshot.js";
import { SilenceLimit } from "./silence.js";
import type { TakenSnapshot } from "./snapshot.js";
import { BEGIN_READING, flushWal, type MvccSnapshot, takeSnapshot } from "./snapshot.js";
import { openSource, type SourceOptions } from "./source.js";
import { arrayLiteral } from "./sql.js";
import { assertFollows, awaitReplay, promoted, STALL_MS } from "./standby.js";
import { beginOnStandby, PREPARE_PROBE } from "./standby-snapshot.js";

/** How long a turn that may have nothing to read waits for the replica to answer, and then to catch up. */
const BRIEF_MS = SECOND;
/** An address that balances among replicas leads to a given one within so many connections. */
const MOST_TRIES = 20;
/** A query's result can depend on these, and each server has a postgresql.conf of its own. */
const RESULT_SETTINGS = [
  "search_path",
  "datestyle",
  "lc_monetary",
  "lc_numeric",
  "lc_time",
  "default_text_search_config",
];

interface ReplicaOptions extends SourceOptions {
  replica?: string;
  replica_timeout?: { ms: number };
  connections: number;
  give_way_after: { ms: number };
}

export interface Primary {
  connection: Connection;
  pool: ConnectionPool;
  server: Server;
}

/** Connections to one life of one server. */
interface Link {
  /** Holds each turn's snapshot. */
  holder: Connection;
  pool: ConnectionPool;
  /** Opens another that reads alike. */
  source: SourceOptions;
  /** Fires when the run is interrupted, or the server stops answering. */
  signal: AbortSignal;
}

/** It connects when it is first needed, and again after the server has gone away. */
export class Replica {
  readonly #options: ReplicaOptions;
  readonly #logger: Runtime["logger"];
  readonly #closed = new AbortController();
  readonly #signal: AbortSignal;
  #opening: Promise<Link> | undefined;
  #link: Link | undefined;

  constructor(options: ReplicaOptions, { logger, signal }: Runtime) {
    this.#options = options;
    this.#logger = logger;
    this.#signal = AbortSignal.any([this.#closed.signal, ...(signal ? [signal] : [])]);
    setMaxListeners(0, this.#signal);
  }

  /** Says what it is, if it can serve the primary's reads. */
  describe(primary: Primary): Promise<string> {
    return this.#reach(primary, false, async ({ holder }) => {
      const { standby } = await assertFollows(holder, primary.server);
      if (!standby) return `rows are read at ${holder.label}, which is the primary itself`;
      const { hot_standby_feedback: feedback } = await holder.one("show hot_standby_feedback");
      return `rows are read at ${holder.label}, a standby with hot_standby_feedback ${feedback}`;
    });
  }

  /**
   * A snapshot that sees all that the primary shows now. Its position is the primary's just afterwards, so a peek up to
   * there has every commit that it sees. No transaction stays open on the primary.
   */
  snapshot(primary: Primary, { brief = false, listOpen = false }): Promise<SharedSnapshot> {
    const { connection } = primary;
    return this.#reach(primary, brief, async ({ holder, pool, source, signal }) => {
      const openAt = listOpen ? await listOpenTransactions(connection) : undefined;
      const { shown, flushed } = await flushShown(connection, primary.pool);
      const standby = await this.#catchUp(holder, primary.server, flushed, brief);
      try {
        const mvcc = standby
          ? await beginOnStandby(holder, shown)
          : (await takeSnapshot(holder, `${BEGIN_READING};`)).snapshot;
        if (!mvcc) throw promoted(holder);
        const taken = { ...(await awaitShown(connection, mvcc)), snapshot: mvcc };
        const shared = new SharedSnapshot(holder, pool, taken, this.#options.give_way_after.ms);
        return Object.assign(shared, { replica: { source, signal, standby }, open: openAt?.(mvcc) });
      } catch (error) {
        await holder.query("rollback").catch(() => {});
        throw error;
      }
    });
  }

  /** For reads that need no snapshot in common: waits until it shows every commit that the primary shows now. */
  caughtUp(primary: Primary): Promise<Omit<Link, "holder"> & { replayed: Lsn }> {
    return this.#reach(primary, false, async ({ pool, source, signal }) => {
      const { flushed } = await primary.pool.use((connection) =>
        flushShown(connection, { use: (work) => work(connection) }),
      );
      await pool.use((connection) => this.#catchUp(connection, primary.server, flushed, false));
      return { pool, source, signal, replayed: flushed };
    });
  }

  async trim(keep: number): Promise<void> {
    await this.#link?.pool.trim(keep);
  }

  async close(): Promise<void> {
    await Promise.all([this.#link?.holder.close(), this.trim(0)]);
    this.#closed.abort();
  }

  /** Returns whether it is a standby. */
  async #catchUp(connection: Connection, primary: Server, position: Lsn, brief: boolean): Promise<boolean> {
    const { standby } = await assertFollows(connection, primary);
    const timeoutMs = brief ? BRIEF_MS : this.#options.replica_timeout?.ms;
    const logger = brief ? undefined : this.#logger;
    if (standby) await awaitReplay(connection, primary, position, { timeoutMs, logger, signal: this.#signal });
    return standby;
  }

  async #reach<T>(primary: Primary, brief: boolean, work: (link: Link) => Promise<T>): Promise<T> {
    try {
      if (this.#link && !this.#link.holder.failure) return await work(this.#link);
      this.#opening ??= this.#open(primary.connection).finally(() => {
        this.#opening = undefined;
      });
      const link = await Promise.race([this.#opening, ...(brief ? [sleep(BRIEF_MS, undefined, { ref: false })] : [])]);
      if (link) return await work(link);
      throw new Pg2DeltaError("CONNECTION_FAILED", "it has not answered yet", { remedy: "Run again." });
    } catch (error) {
      this.#signal.throwIfAborted();
      throw primary.connection.failure ?? asPg2DeltaError(error).within("source.replica");
    }
  }

  async #open(primary: Connection): Promise<Link> {
    await Promise.all([this.#link?.holder.close(), this.trim(0)]);
    const { settings } = await primary.one<{ settings: string }>(`
      select string_agg(format('select set_config(%L, %L, false)', name, current_setting(name)), '; ') as settings
      from unnest(${arrayLiteral(RESULT_SETTINGS)}) as name`);
    const source = { ...this.#options, url: this.#options.replica, time_zone: primary.timeZone, settings };
    const limit = new SilenceLimit(this.#options.replica_timeout?.ms ?? STALL_MS, this.#signal);
    const { signal } = limit;
    const holder = await limit.on(openSource({ ...source, settings: `${settings}; ${PREPARE_PROBE}` }, signal));
    void limit.ping(holder);
    const startedAt = await startOf(holder);
    const pool = new ConnectionPool(this.#options.connections - 1, () => openAlongside(holder, startedAt));
    this.#link = { holder, pool, source, signal };
    return this.#link;
  }
}

/** What the primary shows now, and how far a standby must replay to show it too. */
async function flushShown(
  connection: Connection,
  writers: Pick<ConnectionPool, "use">,
): Promise<{ shown: MvccSnapshot; flushed: Lsn }> {
  const { snapshot: shown, position } = await takeSnapshot(connection);
  await flushWal(connection, writers, position);
  // Replay stops at the end of a record, while the insert position may lie just past a page's header.
  const { lsn } = await connection.one<{ lsn: string }>("select pg_current_wal_flush_lsn()::text as lsn");
  return { shown, flushed: parseLsn(lsn) };
}

/**
 * A commit that waits for a synchronous standby shows on a replica first. If the slot passed it, a later read of the
 * primary could undo it for good. Returns where the primary stands once it shows all that `mvcc` sees.
 */
async function awaitShown(primary: Connection, mvcc: MvccSnapshot): Promise<TakenSnapshot> {
  for (const deadline = Date.now() + BRIEF_MS; ; await sleep(5)) {
    const taken = await takeSnapshot(primary);
    if (taken.snapshot.includes(mvcc)) return taken;
    if (Date.now() > deadline) break;
  }
  throw new Pg2DeltaError("SOURCE_CHANGED", "the replica shows a commit that the primary does not show yet", {
    remedy: "Run again once the primary's synchronous standbys answer.",
  });
}

/** Only the server that took a snapshot can share it. */
async function openAlongside(holder: Connection, startedAt: string): Promise<Connection> {
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    if (holder.failure) throw holder.failure;
    const connection = await holder.openAnother();
    if ((await startOf(connection)) === startedAt) return connection;
    await connection.close();
  }
  const error = new Pg2DeltaError("SOURCE_CHANGED", `source.replica: ${holder.label} now leads to another server`, {
    remedy: "Run again. If that address balances among several replicas, name one of them.",
  });
  holder.destroy(error);
  throw error;
}

async function startOf(connection: Connection): Promise<string> {
  return (await connection.one<{ at: string }>(`select ${STARTED_AT} as at`)).at;
}
