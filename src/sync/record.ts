/** What the state says of a table that equals the run's snapshot. */
import type { Snapshot } from "../delta/log/snapshot.js";
import { currentRows } from "../delta/schema/keep.js";
import { propertiesDigest } from "../pipeline/definition.js";
import { grownBy } from "../pipeline/growth.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Pass, RecordedLinks, Strategy, TableState } from "../pipeline/state.js";
import { formatLsn } from "../postgres/lsn.js";
import type { Observation, ObservedTable } from "./observe.js";

export interface TableOutcome {
  strategy: Strategy;
  /** Undefined if the table is at the version that the state knows. */
  snapshot: Snapshot | undefined;
  changed: boolean;
  /** The link indexes that show the same snapshot. */
  links: RecordedLinks | undefined;
  /** Written to a table that was there already. */
  addedBytes?: number;
}

const passes = new WeakMap<Observation["snapshot"], Pass>();

/** The same for all the tables of one snapshot. A position alone is not enough: two snapshots can share one. */
function passOf({ snapshot, confirmable }: Observation): Pass {
  const pass = passes.get(snapshot) ?? { lsn: formatLsn(confirmable), time: new Date().toISOString() };
  passes.set(snapshot, pass);
  return pass;
}

/** Puts the table in the state, without saving that, and returns its version. */
export async function recordTable(
  { state, server, config: { on_change } }: Pipeline,
  seen: Observation,
  { config, saved, analysis, definition, coverage, lake, lakeStatus }: ObservedTable,
  outcome: TableOutcome,
): Promise<number> {
  const { snapshot, strategy } = outcome;
  const { delta, rows } = snapshot
    ? { delta: await lake.versionOf(snapshot), rows: currentRows(snapshot) }
    : (saved as TableState);
  // A version that the state missed may be ours, from a run that died before `on_change`.
  const changed = outcome.changed || lakeStatus.drift !== undefined;
  const aheadOfLsn = seen.confirmable < seen.snapshot.position;
  // Idle tables share one time, so that the state can record them together.
  const now = snapshot ? new Date().toISOString() : seen.snapshot.takenAt.toISOString();
  state.record(config.name, {
    lsn: formatLsn(seen.confirmable),
    aheadOfLsn,
    aheadTo: aheadOfLsn ? formatLsn(seen.snapshot.position) : undefined,
    timeline: server.timeline,
    serverStartedAt: server.startedAt,
    capture: coverage.digest,
    awaited: coverage.awaited.filter((xid) => !seen.snapshot.mvcc.sees(xid)),
    delta,
    pass: passOf(seen),
    // A table that was replaced or changed by another writer may no longer have that version.
    previousPass: lakeStatus.exists && !lakeStatus.drift ? saved?.pass : undefined,
    previousVersion: saved?.delta.version === delta.version ? undefined : saved?.delta.version,
    rows,
    links: outcome.links,
    growth: grownBy(saved?.growth, outcome.addedBytes ?? 0),
    properties: propertiesDigest(config, definition.comments),
    mirrors: config.table,
    analysis,
    strategy,
    lastSuccess: now,
    lastChange: changed || !saved ? now : saved.lastChange,
    lastVacuum: saved?.lastVacuum ?? now,
  });
  if (changed && on_change) state.addUndelivered(config.name);
  return delta.version;
}
