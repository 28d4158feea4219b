/** Publishing, compaction and vacuum. They come after the slot is confirmed, with no source locked, and never fail a run. */

import type { Action } from "../delta/log/actions.js";
import { lastCheckpointVersion } from "../delta/log/files.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import type { PublishOptions } from "../delta/maintenance/publish.js";
import { lacksPartitionColumns } from "../delta/schema/field-ids.js";
import { messageOf } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { linkRetentionMs, linksRoot } from "../state/link-folder.js";
import { filesOfBacklogs, removeBacklogFiles } from "../state/spans.js";
import type { RecordedLinks, TableState } from "../state/state.js";
import { removeFiles } from "../storage/remove.js";
import type { Storage } from "../storage/storage.js";
import type { Context } from "../tables/context.js";
import { isNewlyAnalysed } from "../tables/prepare.js";
import { publishing } from "../tables/publishing.js";
import { DAY } from "../units.js";
import { Background, Patience } from "./background.js";
import { isPublishDue, publishTable } from "./publish.js";
import type { Outcome, Table } from "./table.js";
import type { EndedTask, SyncedTable, Turn } from "./task.js";
import { outcomeOfTask } from "./task.js";

/** A sync is not held up by more compaction than this; the next one goes on. */
const BUDGET_BYTES = 128 * 2 ** 20;

/** Publishing mostly waits for the storage. */
const PUBLISHED_AT_ONCE = 16;

/**
 * Maintains the tables that a turn synced, one at a time, and tidies the state's folder. If the turn's patience runs out,
 * the table at hand goes on as a job, and the rest wait for a later turn. `backlogFiles` are those from before the turn.
 */
export async function maintain(
  turn: Turn,
  done: Map<Table, EndedTask>,
  backlogFiles: Set<string>,
): Promise<Map<Table, Outcome>> {
  const { context, tables, patienceMs } = turn;
  const outcomes = new Map(Array.from(done, ([table, task]) => [table, outcomeOfTask(task)]));
  const synced = [...done].flatMap(([table, task]) => ("error" in task ? [] : [{ table, task }]));
  const patience = new Patience(patienceMs);
  try {
    await publishAll(turn, done, patience);
    for (const { table, task } of synced) {
      if (table.job) continue;
      const work = maintainTask(context, table, task);
      const outcome = await Promise.race([work, patience.over]);
      if (outcome) outcomes.set(table, outcome);
      else {
        tables.start(table, "maintenance", work, context.state.table(table.name));
        break;
      }
    }
  } finally {
    patience.stop();
  }
  await tidy(
    context,
    synced.map(({ task }) => task),
    backlogFiles,
  );
  return outcomes;
}

/** Before any compaction, which may take long. Those that outlast the turn's patience go on as jobs. */
async function publishAll({ context, tables }: Turn, done: Map<Table, EndedTask>, patience: Patience): Promise<void> {
  const lanes: Background<void>[] = [];
  const started = [...done]
    .filter(([table]) => isPublishDue(context, table))
    .map(([table, task], place) => {
      const publish = (): Promise<void> => publishTable(context, table, "error" in task ? undefined : task);
      const work = new Background(lanes[place % PUBLISHED_AT_ONCE]?.value().then(publish) ?? publish());
      lanes[place % PUBLISHED_AT_ONCE] = work;
      return { table, task, work };
    });
  await Promise.race([Promise.all(started.map(({ work }) => work.ended)), patience.over]);
  context.runtime.signal?.throwIfAborted();
  // Still one compaction at a time.
  let maintained: Promise<unknown> = Promise.resolve();
  for (const { table, task, work } of started.filter((it) => !it.work.result)) {
    const rest = work.value().then(() => {
      const outcome = maintained.then(() =>
        "error" in task ? { report: task.report } : maintainTask(context, table, task),
      );
      maintained = outcome;
      return outcome;
    });
    tables.start(table, "maintenance", rest, context.state.table(table.name));
  }
}

/** The report then has the table's newest version, and the table its log. */
export async function maintainTask(context: Context, table: Table, task: EndedTask): Promise<Outcome> {
  if ("error" in task) return task;
  const { state, runtime } = context;
  if (isPublishDue(context, table)) await publishTable(context, table, task);
  const { snapshot, report } = await maintainTable(context, task, table.mayVacuum);
  const after = state.table(table.name) as TableState;
  if (snapshot) table.log = { snapshot, commit: after.delta.commit };
  // If this is lost, the next turn finds a version that the state does not know, and copes as after a crash.
  await state.save().catch((error) => runtime.logger?.warn(messageOf(error)));
  if (isPublishDue(context, table)) await publishTable(context, table, { ...task, snapshot });
  return { report };
}

/** Removes what no table needs any more. A crash may have left some of it, which is sought when a table was vacuumed. */
async function tidy(context: Context, synced: SyncedTable[], backlogFiles: Set<string>): Promise<void> {
  const { config, lake, state, runtime } = context;
  const { slot } = config.source;
  const attempt = (what: string, work: Promise<void>): Promise<void> =>
    work.catch((error) => runtime.logger?.warn(`${what} were not removed: ${messageOf(error)}`));
  const wasVacuumed = synced.some(
    ({ config, saved }) => saved && saved.lastVacuum !== state.table(config.name)?.lastVacuum,
  );
  if (wasVacuumed) {
    const resumable = config.tables
      .filter((table) => !synced.some((it) => it.config === table))
      .map(({ name }) => name);
    const { removeLoads } = await import("../state/manifest.js");
    await attempt("the files of abandoned first loads", removeLoads(lake, slot, resumable));
  }
  const named = filesOfBacklogs(state);
  if (wasVacuumed || [...backlogFiles].some((file) => !named.has(file)))
    await attempt("the files of merged backlogs", removeBacklogFiles(lake, slot, named));
  await attempt(
    "unused link indexes",
    removeUnusedLinks(context, synced).then(() => state.save()),
  );
}

/** Compacts what the task changed, and vacuums when that is due. */
async function maintainTable(context: Context, table: SyncedTable, mayVacuum: boolean): Promise<SyncedTable> {
  const { state, runtime } = context;
  const { config, lake, report } = table;
  let { snapshot } = table;
  try {
    if (snapshot && report.strategy === "reconcile") await replaceDamagedCheckpoint(lake.storage, snapshot);
    snapshot &&= await withPartitionColumns(lake.storage, snapshot, table.definition.fileSize, runtime);
    snapshot &&= await compactChanged(lake.storage, snapshot, table.actions, table.definition.fileSize, runtime);
    if (snapshot && snapshot !== table.snapshot) state.amend(config.name, { delta: await lake.versionOf(snapshot) });
    if (mayVacuum && table.saved && config.retain !== "forever") {
      const options = publishing(context.config, config.name, runtime);
      const lastVacuum = await vacuumIfDue(lake.storage, table.saved.lastVacuum, config.retain.ms, options);
      if (lastVacuum) state.amend(config.name, { lastVacuum });
    }
    await maintainLinks(context, table, mayVacuum);
  } catch (error) {
    runtime.signal?.throwIfAborted();
    runtime.logger?.warn(`table ${config.name} is in step, but its maintenance failed: ${messageOf(error)}`);
  }
  return { ...table, snapshot, report: { ...report, version: snapshot?.version ?? report.version } };
}

/** A link index is maintained as its table is, but keeps no history worth the name. */
async function maintainLinks({ state, runtime }: Context, table: SyncedTable, mayVacuum: boolean): Promise<void> {
  const { config, definition } = table;
  const amend = (id: string, change: Partial<RecordedLinks[string]>): void => {
    const links = state.table(config.name)?.links as RecordedLinks;
    state.amend(config.name, { links: { ...links, [id]: { ...links[id], ...change } } });
  };
  for (const { index, snapshot, actions } of table.committedLinks ?? []) {
    const compacted = await compactChanged(index.lake.storage, snapshot, actions, definition.fileSize, runtime);
    if (compacted !== snapshot) amend(index.id, await index.lake.versionOf(compacted));
  }
  if (!mayVacuum) return;
  for (const [id, { lastVacuum }] of Object.entries(state.table(config.name)?.links ?? {})) {
    const vacuumed = await vacuumIfDue(table.links.at(id), lastVacuum, linkRetentionMs(config), runtime);
    if (vacuumed) amend(id, { lastVacuum: vacuumed });
  }
}

/**
 * Removes the link indexes of entries that left the configuration, and of synced tables that have none on record. A
 * table that failed or took no part keeps its own. Those that the state does not know are sought after a new analysis.
 */
async function removeUnusedLinks({ config, lake, state }: Context, synced: SyncedTable[]): Promise<void> {
  // A run with no file does not know the entries.
  if (config.resume) return;
  const entries = new Set(config.tables.map(({ name }) => name));
  const removed = state.names.filter((name) => !entries.has(name) && state.table(name)?.links);
  if (removed.length === 0 && !synced.some(isNewlyAnalysed)) return;
  const linkless = synced.map((table) => table.config.name).filter((name) => !state.table(name)?.links);
  const root = lake.at(linksRoot(config.source.slot));
  for (const name of await root.folders())
    if (!entries.has(name) || linkless.includes(name)) await removeFiles(root.at(name));
  for (const name of removed) state.amend(name, { links: undefined });
}

/** Another engine's compaction leaves them out of its files. */
async function withPartitionColumns(
  storage: Storage,
  snapshot: Snapshot,
  fileSize: number,
  runtime: Runtime,
): Promise<Snapshot> {
  if (!snapshot.files.some(({ path }) => lacksPartitionColumns(snapshot.metadata, path))) return snapshot;
  return (await import("../delta/maintenance/heal.js")).heal(storage, snapshot, fileSize, runtime);
}

async function compactChanged(
  storage: Storage,
  snapshot: Snapshot,
  actions: readonly Action[],
  fileSize: number,
  runtime: Runtime,
): Promise<Snapshot> {
  const added = actions.flatMap(({ add }) => add ?? []);
  if (added.length === 0) return snapshot;
  const [{ compact, partitionId }, { layoutOf }] = await Promise.all([
    import("../delta/maintenance/compact.js"),
    import("../delta/schema/layout.js"),
  ]);
  const partitions = new Set(added.map(({ partitionValues }) => partitionId(partitionValues)));
  const options = { ...runtime, partitions, budgetBytes: BUDGET_BYTES };
  return (await compact(storage, snapshot, layoutOf(snapshot, fileSize), options)).snapshot;
}

/** Returns the time of the vacuum, if one was due. */
async function vacuumIfDue(
  storage: Storage,
  last: string,
  configured: number,
  runtime: PublishOptions,
): Promise<string | undefined> {
  const now = new Date();
  if (now.getTime() - Date.parse(last) < Math.min(DAY, configured)) return undefined;
  const [{ vacuum }, { vacuumRetention }, { loadSnapshot }] = await Promise.all([
    import("../delta/maintenance/vacuum.js"),
    import("../delta/maintenance/retention.js"),
    import("../delta/log/snapshot.js"),
  ]);
  const latest = await loadSnapshot(storage);
  const retainMs = latest ? vacuumRetention(latest.metadata, { configured }) : "forever";
  if (latest && retainMs !== "forever") await vacuum(storage, latest, { retainMs }, runtime);
  return now.toISOString();
}

/** We read past a checkpoint that is damaged or gone, but other engines refuse the table until there is a new one. */
async function replaceDamagedCheckpoint(storage: Storage, snapshot: Snapshot): Promise<void> {
  const hinted = await lastCheckpointVersion(storage);
  if (hinted === undefined || hinted <= (snapshot.checkpoint?.version ?? -1)) return;
  const { writeCheckpoint } = await import("../delta/log/checkpoint-writer.js");
  await writeCheckpoint(storage, snapshot);
}
