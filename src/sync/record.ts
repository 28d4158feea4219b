/** Steps 6 and 7: what the state should say of each table, and how far the slot may then go. */

import { propertiesDigest } from "../pipeline/definition.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { formatLsn, type Lsn, parseLsn } from "../postgres/lsn.js";
import type { Slot } from "../postgres/slot.js";
import { formatBytes } from "../units.js";
import type { Job } from "./job.js";
import type { Observation } from "./observe.js";
import type { Strategy } from "./report.js";

export async function recordSuccess(job: Job, seen: Observation, lastVacuum: string): Promise<void> {
  const { config, saved, report, table, analysis } = job;
  const { state, server } = job.pipeline;
  const now = new Date().toISOString();
  const delta = await table.mark();
  // A version that the state missed may be ours, from a run that died before `on_change`.
  const changed = job.committed || table.drift !== undefined;
  report.version = delta.version;
  state.tables[config.name] = {
    lsn: formatLsn(seen.confirmable),
    aheadOfLsn: seen.confirmable < seen.position,
    timeline: server.timeline,
    serverStartedAt: server.startedAt,
    capture: job.capture,
    awaited: job.awaited.filter((xid) => !seen.snapshot.sees(xid)),
    delta,
    rows: table.snapshot ? countRows(job) : (saved?.rows ?? 0),
    properties: propertiesDigest(config),
    mirrors: config.table,
    analysis,
    strategy: report.strategy as Strategy,
    lastSuccess: now,
    lastChange: changed || !saved ? now : saved.lastChange,
    lastVacuum,
  };
  if (changed && job.pipeline.config.on_change && !state.undelivered.includes(config.name))
    state.undelivered.push(config.name);
}

function countRows({ table }: Job): number {
  const rows = (table.snapshot?.files ?? []).map(
    ({ stats, deletionVector }) =>
      Number(/"numRecords":\s*(\d+)/.exec(stats ?? "")?.[1] ?? 0) - (deletionVector?.cardinality ?? 0),
  );
  return rows.reduce((sum, count) => sum + count, 0);
}

/**
 * The slot waits for a table that failed, until it retains more than the alert limit: then the server's disk matters
 * more, and the table is marked for a reconcile instead.
 */
export function positionToConfirm(
  { config, runtime, server }: Pipeline,
  seen: Observation,
  slot: Slot,
): Lsn | undefined {
  const followers = seen.jobs.filter((job) => job.followsSlot);
  const overLimit = slot.retainedBytes > config.alerts.retained_wal;
  if (!overLimit && followers.every((job) => job.failure)) return undefined;
  let position = seen.confirmable;
  for (const { failure, saved, config: table } of followers) {
    if (!failure || !saved || saved.owed) continue;
    const needed = parseLsn(saved.lsn);
    // Once the slot had caught up with the table, nothing would show that it came by another history.
    if (needed > slot.confirmed && saved.serverStartedAt !== server.startedAt) {
      saved.owed = "the server restarted while the table was failing, and the slot was behind it";
      continue;
    }
    if (needed < slot.confirmed || needed >= position) continue;
    if (!overLimit) position = needed;
    else {
      saved.owed = `it kept failing, and the slot moved on once it retained ${formatBytes(slot.retainedBytes)} of WAL`;
      runtime.logger?.warn(`the slot no longer waits for table ${table.name}, which will be reconciled once it works`);
    }
  }
  return position;
}
