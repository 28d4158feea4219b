/** Runs a turn's tasks side by side. In a watch, one that outlasts the turn's patience goes on as a job. */

import { forEachLimited } from "../concurrency.js";
import { partitionsChanged } from "../query/migrations.js";
import { numbersAsText } from "../query/numbers-as-text.js";
import { addComments } from "../tables/comments.js";
import { mapTables, succeeded, TableFailure } from "../tables/failure.js";
import { isNewlyAnalysed } from "../tables/prepare.js";
import { decide, isIdle } from "../write/decide.js";
import { handOver } from "./advance.js";
import { Patience } from "./background.js";
import { maintainTask } from "./maintenance.js";
import type { Observation, ObservedTable } from "./observe.js";
import type { Table } from "./table.js";
import type { EndedTask, Share, SyncedTable, Turn } from "./task.js";
import { failedTask, runTask, skipTask } from "./task.js";

/** A task with so few keys or rows mostly waits for the storage, and needs a connection only briefly. */
const FEW = 1000;
const LIGHT_TASKS = 10;

/** Returns the tasks that ended. The tables of the others have a job, or stay due. */
export async function runTasks(turn: Turn): Promise<Map<Table, EndedTask>> {
  const { context, seen, tables, tableOf, patienceMs, stopwatch } = turn;
  const { pool, runtime } = context;
  stopwatch.enter();
  for (const table of succeeded(seen.tables))
    for (const warning of warningsOf(table)) runtime.logger?.warn(`table ${table.config.name}: ${warning}`);

  const done = new Map<Table, EndedTask>();
  const busy: ObservedTable[] = [];
  const sorted = await mapTables<ObservedTable, ObservedTable | SyncedTable>(
    context,
    await addComments(context, seen.tables),
    (table) => (isIdle(table, seen.snapshot.mvcc) ? skipTask(context, seen, table) : table),
  );
  for (const table of sorted) {
    if (table instanceof TableFailure) done.set(tableOf(table), failedTask(context, table));
    else if ("report" in table) done.set(tableOf(table), table);
    else busy.push(table);
  }
  if (busy.length === 0) return done;
  if (!seen.snapshot.refusal) seen.snapshot.pool.warmUp();

  // One connection stays free of jobs, for the turns.
  const mayLeave = Number.isFinite(patienceMs) && pool.size > 1;
  const readingJobs = (): number => tables.jobs.filter(({ kind }) => kind === "write").length;
  const lanes = Math.max(0, pool.size - 1 - readingJobs());
  const slow = mayLeave ? busy.filter((table) => patienceMs === 0 || !isLight(table, seen)) : [];
  // There may be fewer lanes than tables, so the one that has waited longest goes first.
  slow.sort((a, b) => (a.saved?.lastSuccess ?? "").localeCompare(b.saved?.lastSuccess ?? ""));
  const awaited = busy.filter((table) => !slow.includes(table));
  const most = awaited.every((table) => isLight(table, seen)) ? Math.max(LIGHT_TASKS, pool.size) : pool.size;
  const [width, slowWidth] = [Math.min(awaited.length, most), Math.min(slow.length, lanes)];
  const memoryShare = 1 / Math.max(1, tables.jobs.length + slowWidth + Math.min(1, width));

  const patience = new Patience(patienceMs);
  const runLane = async (): Promise<void> => {
    const share = { memoryShare, connections: Math.floor(lanes / slowWidth) };
    do await runPatiently(turn, slow.shift() as ObservedTable, share, patience, done);
    while (slow.length > 0 && !patience.isOver);
  };
  const results = await Promise.allSettled([
    ...Array.from({ length: slowWidth }, runLane),
    forEachLimited(awaited, width, async (table) => {
      const share = { memoryShare: memoryShare / width, connections: mayLeave ? 1 : Math.floor(pool.size / width) };
      done.set(tableOf(table), await runTask(turn, table, share));
    }),
  ]);
  patience.stop();
  for (const result of results) if (result.status === "rejected") throw result.reason;
  const postponed = readingJobs() >= Math.max(1, pool.size - 1);
  for (const table of slow) Object.assign(tableOf(table), { behind: true, postponed });
  return done;
}

/** Once a task is reading, it holds the snapshot by itself, and the turn can end without it. */
async function runPatiently(
  turn: Turn,
  observed: ObservedTable,
  share: Share,
  patience: Patience,
  done: Map<Table, EndedTask>,
): Promise<void> {
  const { context, seen, tables, tableOf } = turn;
  const table = tableOf(observed);
  let onReading = (): void => {};
  const reading = new Promise<void>((resolve) => {
    onReading = resolve;
  });
  const task = runTask(turn, observed, { ...share, onReading });
  const ended = await Promise.race([task, Promise.all([patience.over, reading]).then(() => undefined)]);
  if (ended) return void done.set(table, ended);

  observed.changes.retain();
  const work = task.then((it) => maintainTask(context, table, it)).finally(() => observed.changes.release());
  const job = tables.start(table, "write", work);
  job.cursor = await handOver(context, seen, observed);
}

function isLight(table: ObservedTable, { snapshot }: Observation): boolean {
  const { phase, analysis, cursor, changes } = table;
  if (phase.kind !== "following" || !cursor) return false;
  if (analysis.origin && analysis.relations.length === 1 && cursor.rows + changes.events <= FEW) return true;
  const isByRow = decide(table, snapshot.mvcc).steps.every((step) => step === "keys" || step === "append");
  return isByRow && changes.keys + changes.inserts.count <= FEW && !partitionsChanged(cursor.analysis, analysis);
}

/** What is said once: when a table's query is analysed, or before its first load. */
function* warningsOf(table: ObservedTable): Generator<string> {
  const { config, analysis, saved, phase } = table;
  if (isNewlyAnalysed(table)) yield* [...(config.model?.warnings ?? []), ...analysis.warnings];
  if (phase.kind === "following") return;
  yield* numbersAsText(config, analysis);
  if (saved && config.keep !== "current") yield "its folder is gone, so it starts again with no past rows";
}
