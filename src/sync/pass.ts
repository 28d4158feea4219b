/** One pass of a run: every table is brought to one snapshot, and the slot follows them. */
import type { Capture } from "../capture/capture.js";
import { messageOf, type Pg2DeltaError } from "../errors.js";
import { addComments } from "../pipeline/comments.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { followsSlot, isNewlyAnalysed } from "../pipeline/prepare.js";
import { failed, mapTables, type OrFailure, succeeded, TableFailure } from "../pipeline/table-failure.js";
import { type Lsn, parseLsn } from "../postgres/lsn.js";
import { confirm, type Slot } from "../postgres/slot.js";
import { numbersAsText } from "../query/numbers-as-text.js";
import { confirmation } from "./confirm.js";
import { maintainTable } from "./maintenance.js";
import { type Observation, type ObservedTable, type ObserveOptions, type Omissions, observe } from "./observe.js";
import { emptyReport, type TableReport } from "./report.js";
import { chooseStrategy, type FullRequest, isIdle } from "./strategy.js";
import { reportOf, runTask, type SyncedTable, skipTask } from "./task.js";

/** A task with few keys mostly waits for the storage, and needs a connection only briefly, so more run at once. */
const FEW_KEYS = 1000;
const LIGHT_TASKS = 10;

export interface PassOptions extends Omissions {
  adopt?: boolean;
  requestFor(table: string): FullRequest;
}

export interface PassResult {
  tables: { report: TableReport; error?: Pg2DeltaError }[];
  capture: Capture | undefined;
  /** The position that the tables which succeeded reflect. */
  position: Lsn;
}

/** The order is the guarantee: a table's files, then its commit, then its state, and only then the slot. */
export async function runPass(pipeline: Pipeline, options: PassOptions): Promise<PassResult> {
  const stage: ObserveOptions["stage"] = async (tables, capture) =>
    (await import("./ranges/stage.js")).stageLoads(pipeline, tables, capture);
  const { seen, outcomes } = await observe(pipeline, { ...options, create: true, stage }, async (seen) => ({
    seen,
    outcomes: await runTasks(pipeline, seen, options),
  }));
  await confirmSlot(pipeline, seen, outcomes, options.resting);

  pipeline.clock.enter("commit");
  const maintained = await mapTables(pipeline, outcomes, (table) => maintainTable(pipeline, table));
  await removeAbandonedLoads(pipeline, maintained);
  // If this is lost, the next run finds a compaction that the state does not know, which changed no row.
  await pipeline.state.save().catch((error) => pipeline.runtime.logger?.warn(messageOf(error)));
  const tables = maintained.map((table, index) =>
    table instanceof TableFailure
      ? { report: failureReport(pipeline, seen, seen.tables[index], table, options), error: table.error }
      : { report: table.report },
  );
  return { tables, capture: seen.capture, position: seen.confirmable };
}

/** Runs the tasks side by side. They take turns at the pool's connections, and share one memory budget. */
async function runTasks(
  pipeline: Pipeline,
  seen: Observation,
  { requestFor }: PassOptions,
): Promise<OrFailure<SyncedTable>[]> {
  const { session, clock, runtime } = pipeline;
  clock.enter();
  for (const table of succeeded(seen.tables))
    for (const warning of warningsOf(table)) runtime.logger?.warn(`table ${table.config.name}: ${warning}`);

  const commented = await addComments(pipeline, seen.tables);
  const tables = await mapTables<ObservedTable, ObservedTable | SyncedTable>(pipeline, commented, (table) =>
    isIdle(table, seen.snapshot.mvcc, requestFor(table.config.name)) ? skipTask(pipeline, seen, table) : table,
  );
  const busy = succeeded(tables).filter((table) => !("report" in table));
  const isLight = (table: ObservedTable): boolean =>
    table.changes.keys <= FEW_KEYS &&
    chooseStrategy(table, seen.snapshot.mvcc, requestFor(table.config.name)).strategy === "incremental";
  const most = busy.every(isLight) ? Math.max(LIGHT_TASKS, session.pool.size) : session.pool.size;
  const width = Math.max(1, Math.min(busy.length, most));
  if (busy.length > 0) session.pool.warmUp();
  const task = (table: ObservedTable | SyncedTable): SyncedTable | Promise<SyncedTable> =>
    "report" in table
      ? table
      : runTask(pipeline, seen, table, { request: requestFor(table.config.name), memoryShare: 1 / width });
  return mapTables(pipeline, tables, task, width);
}

/** Confirms also when nothing changed, so that the WAL of other tables and databases is released. */
async function confirmSlot(
  pipeline: Pipeline,
  seen: Observation,
  tables: OrFailure<SyncedTable>[],
  resting = new Set<string>(),
): Promise<void> {
  const { session, server, state, clock } = pipeline;
  clock.enter("commit");
  const slot = seen.capture?.slot;
  const position = slot && (await positionToConfirm(pipeline, slot, seen.confirmable, tables, resting));
  await state.save();
  clock.enter("confirm");
  if (slot && position !== undefined) await confirm(session.main, slot.name, position, server);
}

/** Also records the tables that the slot leaves behind. */
async function positionToConfirm(
  { config, server, state, runtime, lake }: Pipeline,
  slot: Slot,
  confirmable: Lsn,
  tables: OrFailure<SyncedTable>[],
  resting: Set<string>,
): Promise<Lsn | undefined> {
  const followers = tables.filter(followsSlot);
  const failing = new Map(failed(followers).map(({ config: { name } }) => [name, state.table(name)]));
  // The slot waits for a first load that can resume, as it does for a table.
  const loads = failing.size > 0 ? await (await import("../pipeline/manifest.js")).readLoads(lake, slot.name) : [];
  for (const [name, load] of loads)
    if (failing.has(name) && parseLsn(load.state.lsn) >= slot.confirmed) failing.set(name, load.state);
  const { position, owed } = confirmation({
    slot,
    confirmable,
    anySucceeded: succeeded(followers).length > 0,
    failing,
    resting: new Map(Array.from(resting, (name) => [name, state.table(name)])),
    serverStartedAt: server.startedAt,
    retainedLimit: config.alerts.retained_wal,
  });
  for (const { name, reason, overLimit } of owed) {
    if (state.table(name)) state.amend(name, { owed: reason });
    if (overLimit)
      runtime.logger?.warn(`the slot no longer waits for table ${name}, which will be reconciled once it works`);
  }
  return position;
}

/** When a table was vacuumed, removes the staged files of all but the failed tables, whose loads may yet resume. */
async function removeAbandonedLoads(
  { config, lake, state, runtime }: Pipeline,
  tables: OrFailure<SyncedTable>[],
): Promise<void> {
  const wasVacuumed = ({ config, saved, staged }: SyncedTable): boolean =>
    saved !== undefined && !staged && saved.lastVacuum !== state.table(config.name)?.lastVacuum;
  if (!succeeded(tables).some(wasVacuumed)) return;
  const resumable = failed(tables).map((table) => table.config.name);
  await (await import("../pipeline/manifest.js"))
    .removeLoads(lake, config.source.slot, resumable)
    .catch((error) => runtime.logger?.warn(`the files of abandoned first loads were not removed: ${messageOf(error)}`));
}

function failureReport(
  { state }: Pipeline,
  { snapshot }: Observation,
  observed: OrFailure<ObservedTable>,
  { config: { name }, error }: TableFailure,
  { requestFor }: PassOptions,
): TableReport {
  const version = state.table(name)?.delta.version ?? null;
  const report =
    observed instanceof TableFailure
      ? emptyReport(name, version)
      : reportOf(observed, chooseStrategy(observed, snapshot.mvcc, requestFor(name)), version);
  return { ...report, error: error.toJSON() };
}

/** What is said once: when a table's query is analysed, or before its first load. */
function* warningsOf(table: ObservedTable): Generator<string> {
  const { config, analysis, saved, lakeStatus } = table;
  if (isNewlyAnalysed(table)) yield* analysis.warnings;
  if (lakeStatus.exists) return;
  yield* numbersAsText(config, analysis);
  if (saved && config.keep !== "current") yield "its folder is gone, so it starts again with no past rows";
}
