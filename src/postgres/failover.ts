/**
 * From Postgres 17 a standby can keep a copy of a failover slot, which goes on from there once it is promoted.
 * https://www.postgresql.org/docs/current/logicaldecoding-explanation.html#LOGICALDECODING-REPLICATION-SLOTS-SYNCHRONIZATION
 */
import { setTimeout as sleep } from "node:timers/promises";
import { Pg2DeltaError } from "../errors.js";
import type { Connection } from "./connection.js";
import { formatLsn, type Lsn, parseLsn } from "./lsn.js";
import type { Slot } from "./slot.js";

/** For each earlier timeline, the stretch of its WAL that this server has. */
export type TimelineHistory = Map<number, { from: Lsn; to: Lsn }>;

/** SQL has no function for it, short of reading the server's files. */
export async function readTimelineHistory(connection: Connection, timeline: number): Promise<TimelineHistory> {
  const [{ content }] = await connection.replicationCommand<{ content: string }>(`TIMELINE_HISTORY ${timeline}`);
  const history: TimelineHistory = new Map();
  let from = 0n;
  for (const [, parent, fork] of content.matchAll(/^(\d+)\t(\S+)/gm)) {
    history.set(Number(parent), { from, to: parseLsn(fork) });
    from = parseLsn(fork);
  }
  return history;
}

/** Reading a failover slot waits for the standbys in `synchronized_standby_slots`, with no end and no word of why. */
export async function awaitStandbys(connection: Connection, slot: Slot, position: Lsn): Promise<void> {
  for (const deadline = Date.now() + connection.lockTimeoutMs; ; await sleep(10)) {
    const [behind] = await connection.query<{ name: string }>(
      `select name from regexp_split_to_table(lower(current_setting('synchronized_standby_slots')), '[\\s,"]+') as name
       where name <> '' and not exists (select from pg_replication_slots where slot_name = name and restart_lsn >= $1)`,
      [formatLsn(position)],
    );
    if (!behind) return;
    if (Date.now() < deadline) continue;
    const message = `the standby of the slot ${behind.name} is down or behind, and the slot ${slot.name} waits for it`;
    throw new Pg2DeltaError("BUSY", message, {
      remedy:
        "Let it catch up, or take it out of synchronized_standby_slots. To wait for no standby, connect with " +
        `replication=database and run: ALTER_REPLICATION_SLOT "${slot.name}" (FAILOVER false)`,
    });
  }
}
