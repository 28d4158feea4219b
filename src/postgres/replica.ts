/** A streaming standby that bulk reads go to. https://www.postgresql.org/docs/current/hot-standby.html */

import { setTimeout as sleep } from "node:timers/promises";
import { asPg2DeltaError, Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { formatBytes, formatDuration, MINUTE, SECOND } from "../units.js";
import { type Connection, withConnection } from "./connection.js";
import { sqlState } from "./failures.js";
import { type Lsn, parseLsn } from "./lsn.js";
import type { ConnectionPool } from "./pool.js";
import { readServer, type Server, STARTED_AT } from "./server.js";
import { flushWal, takeSnapshot } from "./snapshot.js";

/** A replica that replays nothing for this long is stuck. One that is catching up is waited for. */
const STALL_MS = 5 * MINUTE;
const SAY_AFTER_MS = SECOND;
const POLL_MS = 50;

/** Fails unless `url` is a standby of the primary, or the primary itself, which a provider's reader endpoint can be. */
export function checkReplica(url: string, primary: Server, { signal }: Runtime): Promise<string> {
  return onReplica(url, signal, async (replica) => {
    const { standby } = await assertFollows(replica, primary);
    return `first loads read their ranges at ${replica.label}, ${standby ? "a standby" : "which is the primary itself"}`;
  });
}

/** Waits until the replica shows every commit that the primary shows now, and returns that position. */
export async function awaitReplica(pool: ConnectionPool, primary: Server, url: string, runtime: Runtime): Promise<Lsn> {
  const { flushed } = await pool.use(async (connection) => {
    await flushWal(connection, { use: (work) => work(connection) }, (await takeSnapshot(connection)).position);
    // Replay stops at the end of a record, while the insert position may lie just past a page's header.
    return connection.one<{ flushed: string }>("select pg_current_wal_flush_lsn()::text as flushed");
  });
  await onReplica(url, runtime.signal, async (replica) => {
    if (!(await assertFollows(replica, primary)).standby) return;
    await awaitReplay(replica, parseLsn(flushed), runtime);
    await assertSameTimeline(replica, primary);
  });
  return parseLsn(flushed);
}

/** The servers that a range may be read on: the primary as it was started then, or a standby that has `replayed`. */
export interface ReadableServers {
  primaryStartedAt: string;
  replayed?: Lsn;
}

/** An address can lead to another server at each connection. On a standby, it returns how far that has replayed. */
export async function assertReadable(connection: Connection, servers: ReadableServers): Promise<string | undefined> {
  const { startedAt, replayed } = await connection.one<{ startedAt: string; replayed: string | null }>(`
    select ${STARTED_AT} as "startedAt",
           case when pg_is_in_recovery() then pg_last_wal_replay_lsn() end::text as replayed`);
  if (
    replayed
      ? servers.replayed !== undefined && parseLsn(replayed) >= servers.replayed
      : startedAt === servers.primaryStartedAt
  )
    return replayed ?? undefined;
  throw new Pg2DeltaError(
    "SOURCE_CHANGED",
    `${connection.label} now leads to a server that lags, or was restarted or promoted`,
    {
      remedy: "Run again. If that address balances among several replicas, name one of them.",
    },
  );
}

function onReplica<T>(url: string, signal: Runtime["signal"], work: (replica: Connection) => Promise<T>): Promise<T> {
  return withConnection(url, { signal }, work).catch((error) => {
    throw asPg2DeltaError(error).within("source.replica");
  });
}

async function assertFollows(connection: Connection, primary: Server): Promise<Server> {
  const replica = await readServer(connection);
  const isSameData = replica.systemId === primary.systemId && replica.database === primary.database;
  if (!isSameData || (!replica.standby && replica.startedAt !== primary.startedAt)) {
    throw new Pg2DeltaError("SERVER_UNSUITABLE", `${connection.label} is not a standby of the source's database`, {
      remedy: "Name the same database on a streaming replica of the source, or remove source.replica.",
    });
  }
  if (replica.role === primary.role) return replica;
  throw new Pg2DeltaError("CONFIG_INVALID", `it connects as ${replica.role}, and the source as ${primary.role}`, {
    remedy: "Use one role for both, since a query's result can depend on it.",
  });
}

async function awaitReplay(replica: Connection, position: Lsn, { signal, logger }: Runtime): Promise<void> {
  const began = Date.now();
  let last = { lsn: -1n, at: began };
  for (let said = false; ; await sleep(POLL_MS, undefined, { signal })) {
    const row = await replica.one<{ lsn: string }>("select pg_last_wal_replay_lsn()::text as lsn");
    const lsn = parseLsn(row.lsn);
    if (lsn >= position) return;
    const now = Date.now();
    const lag = formatBytes(Number(position - lsn));
    if (lsn > last.lsn) last = { lsn, at: now };
    if (now - last.at > STALL_MS) {
      throw new Pg2DeltaError("BUSY", `it is ${lag} behind, and has replayed nothing for ${formatDuration(STALL_MS)}`, {
        remedy: "Get it replaying again, or remove source.replica to read from the primary.",
      });
    }
    if (said || now - began < SAY_AFTER_MS) continue;
    said = true;
    logger?.info(`Waiting for the replica, which is ${lag} of WAL behind…`);
  }
}

/** After a failover, a standby of the former primary can pass the same position with other commits. */
async function assertSameTimeline(replica: Connection, primary: Server): Promise<void> {
  const { timeline } = await replica
    .one<{ timeline: number }>(`
      select greatest((pg_control_checkpoint()).timeline_id, (pg_control_recovery()).min_recovery_end_timeline,
                      (select received_tli from pg_stat_wal_receiver)) as timeline`)
    .catch((error) => {
      // Some providers withhold these, and move their replicas to a new primary themselves.
      if (sqlState(error) !== "42501") throw error;
      return primary;
    });
  if (timeline === primary.timeline) return;
  throw new Pg2DeltaError("SERVER_UNSUITABLE", `it is on timeline ${timeline}, and the source on ${primary.timeline}`, {
    remedy: "Make it follow the current primary. If it does, run CHECKPOINT on the primary and then on it.",
  });
}
