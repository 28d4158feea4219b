/** What the state says of a table that equals the turn's snapshot. */

import type { Snapshot } from "../delta/log/snapshot.js";
import { wasEverIceberg } from "../delta/schema/field-ids.js";
import { currentRows } from "../delta/schema/keep.js";
import { formatLsn } from "../postgres/lsn.js";
import { spacedPassesOf } from "../state/cuts.js";
import { grownBy } from "../state/growth.js";
import type { Cursor, LateBounds, RecordedCost, RecordedLinks, Strategy, TableState } from "../state/state.js";
import type { Context } from "../tables/context.js";
import { propertiesDigest } from "../tables/definition.js";
import type { Observation, ObservedTable } from "./observe.js";

export interface TableOutcome {
  strategy: Strategy;
  /** Undefined if the table is at the version that the state knows. */
  snapshot: Snapshot | undefined;
  changed: boolean;
  /** Set if it looked for the rows that crossed an edge of a moving filter. If not, it keeps its clock. */
  moved?: Pick<TableState, "scansEdges">;
  /** The link indexes that show the same snapshot. */
  links: RecordedLinks | undefined;
  /** Written to a table that was there already. */
  addedBytes?: number;
  late?: LateBounds;
  cost?: RecordedCost;
}

/** Where a table stands in the slot once it equals the snapshot. */
export function cursorAt(
  { server }: Context,
  { snapshot, confirmable, pass }: Observation,
  { analysis, coverage }: ObservedTable,
): Omit<Cursor, "rows"> {
  const awaited = coverage.awaited.filter((xid) => !snapshot.mvcc.sees(xid));
  return {
    lsn: pass.lsn,
    ahead: confirmable < snapshot.position ? formatLsn(snapshot.position) : undefined,
    pass,
    fence: analysis.appends && snapshot.mvcc.text,
    clock: analysis.moving && snapshot.clock,
    timeline: server.timeline,
    serverStartedAt: server.startedAt,
    capture: coverage.digest,
    stamps: coverage.stamps,
    awaited,
    awaitedFor: awaited.length > 0 ? coverage.awaitedFor : undefined,
    analysis,
  };
}

/** Puts the table in the state, without saving that, and returns its version. */
export async function recordTable(
  context: Context,
  seen: Observation,
  table: ObservedTable,
  outcome: TableOutcome,
): Promise<number> {
  const { state } = context;
  const { config, saved, definition, lake, phase } = table;
  const { drift, fence } = phase.kind === "following" ? phase : {};
  const { snapshot, strategy } = outcome;
  const { delta, rows } = snapshot
    ? { delta: await lake.versionOf(snapshot), rows: currentRows(snapshot) }
    : (saved as TableState);
  // A version that the state missed may be ours, from a run that died before `on_change`.
  const changed = outcome.changed || drift !== undefined || fence !== undefined;
  // Idle tables share one time, so that the state can record them together.
  const now = snapshot ? new Date().toISOString() : seen.snapshot.takenAt.toISOString();
  // A table that was replaced or changed by another writer may no longer have its earlier versions.
  const before = phase.kind === "following" && !drift ? saved : undefined;
  const retainMs = config.retain === "forever" ? Number.POSITIVE_INFINITY : config.retain.ms;
  const mayBePublished = config.iceberg || (drift && snapshot && wasEverIceberg(snapshot.metadata));
  state.record(config.name, {
    ...cursorAt(context, seen, table),
    ...(outcome.moved ?? { clock: saved?.clock, scansEdges: saved?.scansEdges }),
    late: outcome.late,
    delta,
    published: saved?.published ?? (mayBePublished ? {} : undefined),
    announced: context.config.catalog.glue && !table.request.full ? saved?.announced : undefined,
    previousPass: before?.pass,
    spacedPasses: before && spacedPassesOf(before, delta.version, retainMs),
    previousVersion: saved?.delta.version === delta.version ? undefined : saved?.delta.version,
    rows,
    links: outcome.links,
    growth: grownBy(saved?.growth, outcome.addedBytes ?? 0),
    cost: outcome.cost ?? saved?.cost,
    properties: propertiesDigest(config, definition.comments),
    mirrors: config.table,
    strategy,
    lastSuccess: now,
    lastChange: changed || !saved ? now : saved.lastChange,
    lastVacuum: saved?.lastVacuum ?? now,
  });
  if (changed && context.config.on_change) state.addUndelivered(config.name);
  return delta.version;
}
