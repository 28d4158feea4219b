import { lastCheckpointVersion } from "../delta/log/files.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { messageOf } from "../errors.js";
import { DAY } from "../units.js";
import type { Job } from "./job.js";

const SMALL_FILES = 8;
const DEAD_SHARE = 0.5;
/** A sync is not held up by more compaction than this; the next one goes on. */
const BUDGET_BYTES = 128 * 2 ** 20;

/** Compacts what the run changed and vacuums when that is due. Returns when the table was last vacuumed. */
export async function keepUp(job: Job): Promise<string> {
  const { config, table, saved, touched, pipeline } = job;
  const now = new Date();
  let lastVacuum = saved?.lastVacuum ?? now.toISOString();
  try {
    if (job.report.strategy === "reconcile") await mendCheckpoint(job);
    if (touched.size > 0) {
      const [{ compact }, { layoutFor }] = await Promise.all([
        import("../delta/maintenance/compact.js"),
        import("../delta/schema/definition.js"),
      ]);
      const options = { minFiles: SMALL_FILES, deadShare: DEAD_SHARE, partitions: touched, budgetBytes: BUDGET_BYTES };
      const layout = layoutFor(job.definition);
      const { snapshot } = await compact(table.storage, table.snapshot as Snapshot, layout, {
        ...pipeline.runtime,
        ...options,
      });
      table.snapshot = snapshot;
    }
    if (config.retain !== "forever" && now.getTime() - Date.parse(lastVacuum) >= Math.min(DAY, config.retain.ms)) {
      const [{ vacuum }, { loadSnapshot }] = await Promise.all([
        import("../delta/maintenance/vacuum.js"),
        import("../delta/log/snapshot.js"),
      ]);
      const latest = await loadSnapshot(table.storage);
      if (latest) await vacuum(table.storage, latest, { retainMs: config.retain.ms }, pipeline.runtime);
      lastVacuum = now.toISOString();
    }
  } catch (error) {
    pipeline.runtime.signal?.throwIfAborted();
    pipeline.runtime.logger?.warn(`table ${config.name} is in step, but its upkeep failed: ${messageOf(error)}`);
  }
  return lastVacuum;
}

/** We pass over a checkpoint that is damaged or gone, but other engines refuse the table until there is a new one. */
async function mendCheckpoint({ table: { storage, snapshot } }: Job): Promise<void> {
  const hinted = await lastCheckpointVersion(storage);
  if (!snapshot || hinted === undefined || hinted <= (snapshot.checkpoint?.version ?? -1)) return;
  const { writeCheckpoint } = await import("../delta/log/checkpoint-writer.js");
  await writeCheckpoint(storage, snapshot);
}
