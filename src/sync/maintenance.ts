/** Compaction and vacuum. They come after the slot is confirmed, with no source locked, and their failure is a warning. */
import type { Action } from "../delta/log/actions.js";
import { lastCheckpointVersion } from "../delta/log/files.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { messageOf } from "../errors.js";
import { linkRetentionMs } from "../pipeline/link-folder.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { RecordedLinks } from "../pipeline/state.js";
import type { Runtime } from "../runtime.js";
import type { Storage } from "../storage/storage.js";
import { DAY } from "../units.js";
import type { SyncedTable } from "./task.js";

/** A sync is not held up by more compaction than this; the next one goes on. */
const BUDGET_BYTES = 128 * 2 ** 20;

/** Compacts what the run changed, and vacuums when that is due. The report then has the table's newest version. */
export async function maintainTable(pipeline: Pipeline, table: SyncedTable): Promise<SyncedTable> {
  const { state, runtime } = pipeline;
  const { config, lake, report } = table;
  let { snapshot } = table;
  try {
    if (snapshot && report.strategy === "reconcile") await replaceDamagedCheckpoint(lake.storage, snapshot);
    snapshot &&= await compactChanged(lake.storage, snapshot, table.actions, table.definition.fileSize, runtime);
    if (snapshot && snapshot !== table.snapshot) state.amend(config.name, { delta: await lake.versionOf(snapshot) });
    if (table.saved && config.retain !== "forever") {
      const lastVacuum = await vacuumIfDue(lake.storage, table.saved.lastVacuum, config.retain.ms, runtime);
      if (lastVacuum) state.amend(config.name, { lastVacuum });
    }
    await maintainLinks(pipeline, table);
  } catch (error) {
    runtime.signal?.throwIfAborted();
    runtime.logger?.warn(`table ${config.name} is in step, but its maintenance failed: ${messageOf(error)}`);
  }
  return { ...table, snapshot, report: { ...report, version: snapshot?.version ?? report.version } };
}

/** A link index is maintained as its table is, but keeps no history worth the name. */
async function maintainLinks({ state, runtime }: Pipeline, table: SyncedTable): Promise<void> {
  const { config, definition } = table;
  const amend = (id: string, change: Partial<RecordedLinks[string]>): void => {
    const links = state.table(config.name)?.links as RecordedLinks;
    state.amend(config.name, { links: { ...links, [id]: { ...links[id], ...change } } });
  };
  for (const { index, snapshot, actions } of table.committedLinks ?? []) {
    const compacted = await compactChanged(index.lake.storage, snapshot, actions, definition.fileSize, runtime);
    if (compacted !== snapshot) amend(index.id, await index.lake.versionOf(compacted));
  }
  for (const [id, { lastVacuum }] of Object.entries(state.table(config.name)?.links ?? {})) {
    const vacuumed = await vacuumIfDue(table.links.at(id), lastVacuum, linkRetentionMs(config), runtime);
    if (vacuumed) amend(id, { lastVacuum: vacuumed });
  }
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
  runtime: Runtime,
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
