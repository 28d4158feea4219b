import type { Config } from "../config/schema.js";
import { loadSnapshot } from "../delta/log/snapshot.js";
import { optimize } from "../delta/maintenance/optimize.js";
import type { Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { publishOrWarn } from "../tables/publishing.js";
import { reportOnEach, storedTables } from "./stored-tables.js";

export interface OptimizeLakeOptions extends Runtime {
  /** By default, all. */
  tables?: string[];
  dryRun?: boolean;
}

interface Optimized {
  files_removed: number;
  files_added: number;
  /** Null if it failed, or has not been synced yet. */
  version: number | null;
}

export interface OptimizeReport {
  dry_run: boolean;
  tables: (Optimized & { name: string; error?: Pg2DeltaError })[];
}

/** Compacts small files and drops deleted rows. A table that fails does not stop the others. */
export async function optimizeLake(config: Config, options: OptimizeLakeOptions = {}): Promise<OptimizeReport> {
  const { tables: names, dryRun = false, ...runtime } = options;
  const blank: Optimized = { files_removed: 0, files_added: 0, version: null };
  const tables = await reportOnEach(
    await storedTables(config, names, runtime.signal),
    blank,
    runtime,
    async (table) => {
      const base = await loadSnapshot(table.storage);
      if (!base) return {};
      const done = await optimize(table.storage, base, { ...runtime, dryRun, fileSize: table.config?.file_size });
      if (!dryRun) await publishOrWarn(config, table.name, table.storage, done.snapshot, runtime);
      return { files_removed: done.removed, files_added: done.added, version: done.snapshot.version };
    },
  );
  return { dry_run: dryRun, tables };
}
