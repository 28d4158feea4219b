/** Compaction and vacuum. They come after the slot is confirmed, with no source locked, and their failure is a warning. */
import { lastCheckpointVersion } from "../delta/log/files.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { messageOf } from "../errors.js";
import type { Pipeline } from "../pipeline/pipeline.js";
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
    snapshot &&= await compactChanged(pipeline, table, snapshot);
    if (snapshot && snapshot !== table.snapshot) state.amend(config.name, { delta: await lake.versionOf(snapshot) });
    await vacuumIfDue(pipeline, table);
  } catch (error) {
    runtime.signal?.throwIfAborted();
    runtime.logger?.warn(`table ${config.name} is in step, but its maintenance failed: ${messageOf(error)}`);
  }
  return { ...table, snapshot, report: { ...report, version: snapshot?.version ?? report.version } };
}

async function compactChanged({ runtime }: Pipeline, table: SyncedTable, snapshot: Snapshot): Promise<Snapshot> {
  const added = table.actions.flatMap(({ add }) => add ?? []);
  if (added.length === 0) return snapshot;
  const [{ compact, partitionId }, { layoutOf }] = await Promise.all([
    import("../delta/maintenance/compact.js"),
    import("../delta/schema/layout.js"),
  ]);
  const partitions = new Set(added.map(({ partitionValues }) => partitionId(partitionValues)));
  const options = { ...runtime, partitions, budgetBytes: BUDGET_BYTES };
  return (await compact(table.lake.storage, snapshot, layoutOf(snapshot, table.definition.fileSize), options)).snapshot;
}

async function vacuumIfDue({ state, runtime }: Pipeline, { config, lake, saved }: SyncedTable): Promise<void> {
  const now = new Date();
  if (config.retain === "forever" || !saved) return;
  if (now.getTime() - Date.parse(saved.lastVacuum) < Math.min(DAY, config.retain.ms)) return;
  const [{ vacuum }, { vacuumRetention }, { loadSnapshot }] = await Promise.all([
    import("../delta/maintenance/vacuum.js"),
    import("../delta/maintenance/retention.js"),
    import("../delta/log/snapshot.js"),
  ]);
  const latest = await loadSnapshot(lake.storage);
  const retainMs = latest ? vacuumRetention(latest.metadata, { configured: config.retain.ms }) : "forever";
  if (latest && retainMs !== "forever") await vacuum(lake.storage, latest, { retainMs }, runtime);
  state.amend(config.name, { lastVacuum: now.toISOString() });
}

/** We read past a checkpoint that is damaged or gone, but other engines refuse the table until there is a new one. */
async function replaceDamagedCheckpoint(storage: Storage, snapshot: Snapshot): Promise<void> {
  const hinted = await lastCheckpointVersion(storage);
  if (hinted === undefined || hinted <= (snapshot.checkpoint?.version ?? -1)) return;
  const { writeCheckpoint } = await import("../delta/log/checkpoint-writer.js");
  await writeCheckpoint(storage, snapshot);
}
