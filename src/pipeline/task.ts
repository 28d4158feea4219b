/** One table's task: decide, write, commit and record. It has its own connection, and locks only its own sources. */

import type { TableConfig } from "../config/tables.js";
import type { Action } from "../delta/log/actions.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { turnover } from "../delta/log/turnover.js";
import { messageOf } from "../errors.js";
import type { Doubt } from "../query/reason.js";
import type { Loss } from "../state/state.js";
import type { Stopwatch } from "../stopwatch.js";
import type { Context } from "../tables/context.js";
import { mapTables, TableFailure } from "../tables/failure.js";
import type { Decision } from "../write/decide.js";
import { decide, describeDecision, isUnfollowed, strategyOf } from "../write/decide.js";
import type { WriteOptions, WrittenTable } from "../write/execute.js";
import type { CommittedLink } from "../write/links.js";
import { afterReading } from "./cost.js";
import type { Observation, ObservedTable } from "./observe.js";
import { recordTable } from "./record.js";
import type { TableReport } from "./report.js";
import { costReport, emptyReport } from "./report.js";
import type { Outcome, Table } from "./table.js";
import type { Tables } from "./tables.js";

/** Through indexes, Postgres reads each row that crosses an edge a few times. So many more rows mean a scan. */
const READS_PER_ROW = 4;
const MOST_NEEDLESS_ROWS = 10_000;

/** What the steps of a turn work with. */
export interface Turn {
  context: Context;
  seen: Observation;
  tables: Tables;
  tableOf(found: { config: TableConfig }): Table;
  patienceMs: number;
  stopwatch: Stopwatch;
}

/** A table that equals the snapshot, and is recorded so. */
export interface SyncedTable extends ObservedTable {
  readonly report: TableReport;
  /** Its newest version; undefined if the turn had no need of its log. */
  readonly snapshot: Snapshot | undefined;
  /** What the task committed to it. */
  readonly actions: readonly Action[];
  readonly committedLinks?: CommittedLink[];
}

export type EndedTask = SyncedTable | Required<Outcome>;

/** A task's part of what the pipeline has. */
export type Share = Pick<WriteOptions, "memoryShare" | "connections" | "onReading">;

export function outcomeOfTask(task: EndedTask): Outcome {
  return "error" in task ? task : { report: task.report };
}

export function failedTask(
  { state }: Context,
  { config: { name }, error }: TableFailure,
  plan?: TableReport,
): EndedTask {
  return {
    report: {
      ...emptyReport(name, null),
      ...plan,
      version: state.table(name)?.delta.version ?? null,
      error: error.toJSON(),
    },
    error,
  };
}

/** For a table that `isIdle`. Its record is saved with the next task's, or before the slot is confirmed. */
export async function skipTask(context: Context, seen: Observation, table: ObservedTable): Promise<SyncedTable> {
  const snapshot = table.lake.isLoaded ? (await table.lake.load()).snapshot : undefined;
  const outcome = {
    strategy: "incremental",
    snapshot,
    changed: false,

    links: table.saved?.links,
  } as const;
  const version = await recordTable(context, seen, table, outcome);
  return { ...table, snapshot, actions: [], report: reportOf(table, { steps: ["keys"] }, version) };
}

export async function runTask(
  { context, seen, tableOf, stopwatch }: Turn,
  observed: ObservedTable,
  share: Share,
): Promise<EndedTask> {
  const timer = stopwatch.fork("merge");
  // A job cannot enter its snapshot a second time, so the next turn makes the next attempt.
  const onDoubt = (doubt: Doubt): void => {
    tableOf(observed).doubt = doubt;
  };
  const onHeld = (held: Loss): Promise<void> => {
    if (observed.saved) context.state.amend(observed.config.name, { held });
    return context.state.save();
  };
  const options = { ...share, snapshot: seen.snapshot, stopwatch: timer, onDoubt, onHeld };
  const [result] = await mapTables(context, [observed], () => syncTable(context, seen, observed, options)).finally(() =>
    timer.enter(),
  );
  if (!(result instanceof TableFailure)) return result;
  return failedTask(context, result, reportOf(observed, decide(observed, seen.snapshot.mvcc), null));
}

async function syncTable(
  context: Context,
  seen: Observation,
  observed: ObservedTable,
  options: WriteOptions,
): Promise<SyncedTable> {
  const { runtime, state } = context;
  // Only now is the log replayed, and the code that reads and writes Parquet loaded.
  const [{ withLog }, { writeTable, commitTable, costOfVersion }] = await Promise.all([
    import("../write/plan.js"),
    import("../write/write.js"),
  ]);
  const clock = !observed.isScheduled && observed.analysis.moving && observed.saved?.scansEdges && observed.saved.clock;
  const table = { ...(await withLog(observed)), clock: clock || undefined };
  const written = await writeTable(context, table, seen.confirmable, options);

  options.stopwatch.enter("commit");
  const { decision, counts, fetched, transaction } = written;
  const { base } = transaction;
  const { links, committedLinks, ...committed } = await commitTable(context, table, written, seen.confirmable);
  for (const warning of written.warnings) runtime.logger?.warn(warning);
  const { cost, warning } = afterReading(table.saved?.cost, {
    steps: decision.steps,
    cost: costOfVersion(table),
    size: table.meter.size,
    isFirst: table.phase.kind !== "following",
    isRedefined: table.saved?.analysis.definition !== table.analysis.definition,
    events: table.changes.events,
    changedRows: counts.inserted + counts.updated + counts.deleted,
  });
  if (warning) runtime.logger?.warn(`table ${table.config.name}: ${warning}`);
  const { actions } = transaction;
  const version = await recordTable(context, seen, table, {
    ...committed,
    links,
    strategy: strategyOf(table, decision),
    addedBytes: base && bytesOf(actions),
    late: written.late,
    moved: clock ? undefined : { scansEdges: scannedEdges(table, written) },
    cost,
  });
  await (table.phase.kind === "new" ? state.saveIfWorthIt(Math.max(fetched, cost.last.rows)) : state.save());
  if (table.phase.kind === "loading") await removeLoad(context, table.config.name);

  const report = {
    ...reportOf(table, decision, version),
    ...counts,
    fetched,
    bytes_written: bytesOf(actions),
    dead_bytes: turnover(base, committed.snapshot).removed,
  };
  return { ...table, snapshot: committed.snapshot, actions, committedLinks, report };
}

function scannedEdges(
  { analysis, meter }: ObservedTable,
  { decision, fetched, counts }: WrittenTable,
): true | undefined {
  const needless = meter.cost.rows - READS_PER_ROW * (fetched + counts.deleted);
  return (analysis.moving && !decision.steps.includes("all") && needless > MOST_NEEDLESS_ROWS) || undefined;
}

/** What a failure leaves here goes with the next vacuum. */
async function removeLoad({ lake, config, runtime }: Context, name: string): Promise<void> {
  const { ManifestStore } = await import("../state/manifest.js");
  await new ManifestStore(lake, config.source.slot, name).remove().catch((error) => {
    runtime.logger?.warn(`table ${name} is loaded, but its unused staged files were not removed: ${messageOf(error)}`);
  });
}

/** A report with no counts of the lake's rows. */
function reportOf(table: ObservedTable, decision: Decision, version: number | null): TableReport {
  const unfollowed = isUnfollowed(table) || undefined;
  return {
    ...emptyReport(table.config.name, version),
    ...describeDecision(table, decision),
    ...costReport(table.meter),
    unfollowed,
  };
}

function bytesOf(actions: readonly Action[]): number {
  return actions.reduce((sum, { add, cdc }) => sum + (add?.deletionVector?.sizeInBytes ?? (add ?? cdc)?.size ?? 0), 0);
}
