import { Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import type { Storage } from "../../storage/storage.js";
import { loadSnapshot, type Snapshot } from "../log/snapshot.js";
import { layoutOf } from "../schema/layout.js";
import { compact } from "./compact.js";

const MOST_CONFLICTS = 3;

export interface OptimizeOptions extends Runtime {
  /** The size in bytes at which a file is closed; those under a quarter of it count as small. */
  fileSize?: number;
  /** Count the files that would be rewritten, and write nothing. */
  dryRun?: boolean;
}

export interface OptimizeResult {
  snapshot: Snapshot;
  removed: number;
  added: number;
}

/** Joins every partition's small files, and rewrites every file that has a deletion vector. */
export async function optimize(
  storage: Storage,
  base: Snapshot,
  options: OptimizeOptions = {},
): Promise<OptimizeResult> {
  let snapshot = base;
  for (let attempt = 1; attempt <= MOST_CONFLICTS; attempt++) {
    const layout = layoutOf(snapshot, options.fileSize);
    const { conflict, ...result } = await compact(storage, snapshot, layout, { ...options, minFiles: 2, deadShare: 0 });
    if (!conflict) return result;
    snapshot = (await loadSnapshot(storage)) ?? snapshot;
  }
  throw new Pg2DeltaError("COMMIT_CONFLICT", `${storage.location} kept changing while it was being compacted`, {
    remedy: "Run again at a quieter time. A sync compacts the partitions that it changes by itself.",
  });
}
