/** Vacuum for a turn that failed. A lake whose disk is full could otherwise never free the space that it needs. */

import type { TableConfig } from "../config/tables.js";
import { loadSnapshot } from "../delta/log/snapshot.js";
import { vacuumRetention } from "../delta/maintenance/retention.js";
import { vacuum } from "../delta/maintenance/vacuum.js";
import { messageOf } from "../errors.js";
import type { Context } from "../tables/context.js";
import { PIPELINE_PROPERTY } from "../tables/definition.js";
import { DAY, formatBytes } from "../units.js";
import type { Table } from "./table.js";

/**
 * With a full disk it vacuums every table at once; otherwise the `failed` ones, when that is due. Vacuum only deletes,
 * so it needs no space. Its own failures are not reported over the run's.
 */
export async function reclaimSpace(
  context: Context,
  tables: Table[],
  failed: string[],
  errors: unknown[],
): Promise<void> {
  const { state, runtime, connection } = context;
  const diskFull = errors.some(isDiskFull);
  let freed = 0;
  for (const { config: table } of tables.filter(({ name, job }) => !job && (diskFull || failed.includes(name)))) {
    // With the main connection went the lock.
    if (runtime.signal?.aborted || connection.failure) return;
    freed += await vacuumTable(context, table, diskFull).catch((error) => {
      runtime.logger?.debug(`table ${table.name} was not vacuumed: ${messageOf(error)}`);
      return 0;
    });
  }
  if (!diskFull) return state.save().catch(() => {});
  runtime.logger?.warn(
    freed > 0
      ? `the lake's storage is full; ${formatBytes(freed)} of expired files were deleted, so the next sync may succeed`
      : "the lake's storage is full, and no file has expired. Add space, or shorten `retain` and sync again",
  );
}

async function vacuumTable(context: Context, { name, retain }: TableConfig, diskFull: boolean): Promise<number> {
  const { config, state, lake, runtime } = context;
  const saved = state.table(name);
  if (!saved || retain === "forever") return 0;
  if (!diskFull && Date.now() - Date.parse(saved.lastVacuum) < Math.min(DAY, retain.ms)) return 0;
  const snapshot = await loadSnapshot(lake.at(name));
  if (snapshot?.metadata.id !== saved.delta.id) return 0;
  if (snapshot.metadata.configuration[PIPELINE_PROPERTY] !== config.source.slot) return 0;
  // A full disk cannot take the commit that would record a shorter `retain`, so the configuration alone decides.
  const request = diskFull ? { asked: retain.ms, force: true } : { configured: retain.ms };
  const retainMs = vacuumRetention(snapshot.metadata, request);
  if (retainMs === "forever") return 0;
  const { bytes } = await vacuum(lake.at(name), snapshot, { retainMs }, runtime);
  state.amend(name, { lastVacuum: new Date().toISOString() });
  return bytes;
}

function isDiskFull(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  const { code = "" } = error as NodeJS.ErrnoException;
  return /^(ENOSPC|EDQUOT)$/.test(code) || /StorageFull|QuotaExceeded/.test(error.name) || isDiskFull(error.cause);
}
