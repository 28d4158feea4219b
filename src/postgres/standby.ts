/** Whether a server is a standby of the source, and how far it has replayed. */

import { setTimeout as sleep } from "node:timers/promises";
import { Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { formatBytes, formatDuration, MINUTE, SECOND } from "../units.js";
import type { Connection } from "./connection.js";
import { sqlState } from "./failures.js";
import { type Lsn, parseLsn } from "./lsn.js";
import { readServer, type Server, STARTED_AT } from "./server.js";

/** Without a time-out, a replica that is catching up is waited for, and one that replays nothing for this long is stuck. */
export const STALL_MS = 5 * MINUTE;
const SAY_AFTER_MS = SECOND;
const LONGEST_POLL_MS = 50;

const REPLAYED = "case when pg_is_in_recovery() then pg_last_wal_replay_lsn() end::text";

/** The servers that a range may be read on: the primary as it was started then, or a standby that has `replayed`. */
export interface ReadableServers {
  primaryStartedAt: string;
  replayed?: Lsn;
}

/** An address can lead to another server at each connection. On a standby, it returns how far that has replayed. */
export async function assertReadable(connection: Connection, servers: ReadableServers): Promise<string | undefined> {
  const { startedAt, replayed } = await connection.one<{ startedAt: string; replayed: string | null }>(`
    select ${STARTED_AT} as "startedAt", ${REPLAYED} as replayed`);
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

/** Fails unless it is a standby of the primary, or the primary itself, which a provider's reader endpoint can be. */
export async function assertFollows(connection: Connection, primary: Server): Promise<Server> {
  const replica = await readServer(connection);
  if (replica.systemId !== primary.systemId || replica.database !== primary.database) {
    throw new Pg2DeltaError("SERVER_UNSUITABLE", `${connection.label} is not a standby of the source's database`, {
      remedy: "Name the same database on a streaming replica of the source, or remove source.replica.",
    });
  }
  if (!replica.standby && replica.startedAt !== primary.startedAt) throw promoted(connection);
  if (replica.role === primary.role) return replica;
  throw new Pg2DeltaError("CONFIG_INVALID", `it connects as ${replica.role}, and the source as ${primary.role}`, {
    remedy: "Use one role for both, since a query's result can depend on it.",
  });
}

export function promoted({ label }: Connection): Pg2DeltaError {
  return new Pg2DeltaError("SERVER_UNSUITABLE", `${label} is no longer a standby of the source, as after a promotion`, {
    remedy: "If it is the new primary, name it in source.url. Name a standby in source.replica, or remove that.",
  });
}

export async function awaitReplay(
  replica: Connection,
  primary: Server,
  position: Lsn,
  { timeoutMs, signal, logger }: Runtime & { timeoutMs?: number },
): Promise<void> {
  const began = Date.now();
  let last = { lsn: -1n, at: began };
  let said = false;
  for (let pollMs = 1; ; pollMs = Math.min(2 * pollMs, LONGEST_POLL_MS)) {
    const row = await replica.one<{ lsn: string | null }>(`select ${REPLAYED} as lsn`);
    if (row.lsn === null) throw promoted(replica);
    const lsn = parseLsn(row.lsn);
    if (lsn >= position) return assertSameTimeline(replica, primary);
    const now = Date.now();
    const lag = formatBytes(Number(position - lsn));
    if (lsn > last.lsn) last = { lsn, at: now };
    if (timeoutMs === undefined ? now - last.at > STALL_MS : now - began >= timeoutMs) {
      const how = timeoutMs === undefined ? "has replayed nothing for" : "did not catch up in";
      throw new Pg2DeltaError("BUSY", `it is ${lag} behind, and ${how} ${formatDuration(timeoutMs ?? STALL_MS)}`, {
        remedy: "Get it replaying again, raise source.replica_timeout, or remove source.replica to read the primary.",
      });
    }
    if (!said && now - began >= SAY_AFTER_MS) {
      said = true;
      logger?.info(`Waiting for the replica, which is ${lag} of WAL behind…`);
    }
    await sleep(pollMs, undefined, { signal });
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
