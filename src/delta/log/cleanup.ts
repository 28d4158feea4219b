import type { Storage } from "../../storage/storage.js";
import { DAY, SECOND } from "../../units.js";
import { completeCheckpoints, type LogFile, listLog } from "./files.js";
import { checkpointInterval, logRetention } from "./properties.js";
import type { Snapshot } from "./snapshot.js";

/** A day of a busy watch expires at once. It goes in slices, one after each checkpoint, so that no commit waits long. */
const SLICE = { files: 20_000, ms: SECOND };

/** A disk can only list a whole folder, so from this version on a process does that once for each cutoff. */
const LONG_LOG = 1000;

/** By table, the cutoff that this process has cleaned a long log to. A stale entry only delays clean-up by a day. */
const cleanedTo = new Map<string, number>();

/** Deletes what precedes the newest expired checkpoint, so that every version within the retention stays readable. */
export async function cleanLog(storage: Storage, snapshot: Snapshot): Promise<void> {
  const { metadata, version, checkpoint } = snapshot;
  const retention = logRetention(metadata);
  if (retention === "forever") return;
  const cutoff = Math.floor((Date.now() - retention) / DAY) * DAY;
  if (cleanedTo.get(storage.location) === cutoff) return;
  const { obsolete, isAll } = await obsoleteFiles(storage, cutoff);
  // More than the log grows by between two checkpoints, however slow the storage.
  const fewest = 4 * checkpointInterval(metadata, checkpoint?.tombstones ?? 0);
  const deadline = performance.now() + SLICE.ms;
  // One at a time and oldest first: an interrupted clean-up leaves no gap, which readers and writers rely on.
  for (const [deleted, file] of obsolete.entries()) {
    if (deleted >= fewest && performance.now() > deadline) return;
    await storage.delete(file.path);
  }
  if (isAll && version >= LONG_LOG) cleanedTo.set(storage.location, cutoff);
}

/** Oldest first. */
async function obsoleteFiles(storage: Storage, cutoff: number): Promise<{ obsolete: LogFile[]; isAll: boolean }> {
  const files: LogFile[] = [];
  let expired = -1;
  const obsolete = (): LogFile[] => {
    const kept = completeCheckpoints(files).findLast((checkpoint) => checkpoint.version <= expired);
    return files.filter((file) => kept && file.version < kept.version);
  };
  for await (const file of listLog(storage)) {
    if (file.kind === "commit") {
      if (file.modified > cutoff) break;
      expired = file.version;
    }
    files.push(file);
    if (files.length % SLICE.files === 0 && obsolete().length > 0) return { obsolete: obsolete(), isAll: false };
  }
  return { obsolete: obsolete(), isAll: true };
}
