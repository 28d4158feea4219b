import { Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import type { Storage } from "../../storage/storage.js";
import { loadSnapshot, type Snapshot } from "../log/snapshot.js";
import { layoutOf } from "../schema/layout.js";
import { compact } from "./compact.js";

const MOST_CONFLICTS = 3;
/** Each merges a dozen sorted runs or more. */
const MOST_PASSES = 100;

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

/** Leaves each partition in key order, with no small neighbours and no deleted rows. That is usually one commit. */
export async function optimize(
  storage: Storage,
  base: Snapshot,
  options: OptimizeOptions = {},
): Promise<OptimizeResult> {
  const result = { snapshot: base, removed: 0, added: 0 };
  for (let conflicts = 0, passes = 0; conflicts < MOST_CONFLICTS; ) {
    const layout = layoutOf(result.snapshot, options.fileSize);
    const pass = await compact(storage, result.snapshot, layout, { ...options, thorough: true });
    result.snapshot = pass.conflict ? ((await loadSnapshot(storage)) ?? pass.snapshot) : pass.snapshot;
    result.removed += pass.removed;
    result.added += pass.added;
    if (pass.conflict) conflicts++;
    else if (!pass.unfinished || ++passes === MOST_PASSES) return result;
  }
  throw new Pg2DeltaError("COMMIT_CONFLICT", `${storage.location} kept changing while it was being compacted`, {
    remedy: "Run again at a quieter time. A sync compacts the partitions that it changes by itself.",
  });
}
