import type { Storage } from "../../storage/storage.js";
import { DAY } from "../../units.js";
import { completeCheckpoints, type LogFile, listLog } from "./files.js";
import { logRetention } from "./properties.js";
import type { Snapshot } from "./snapshot.js";

/** Deletes what precedes the newest expired checkpoint, so that every version within the retention stays readable. */
export async function cleanLog(storage: Storage, snapshot: Snapshot): Promise<void> {
  const retention = logRetention(snapshot.metadata);
  if (retention === "forever") return;
  const cutoff = Math.floor((Date.now() - retention) / DAY) * DAY;
  const files: LogFile[] = [];
  let expired = -1;
  for await (const file of listLog(storage)) {
    if (file.kind === "commit") {
      if (file.modified > cutoff) break;
      expired = file.version;
    }
    files.push(file);
  }
  const kept = completeCheckpoints(files).findLast((checkpoint) => checkpoint.version <= expired);
  if (!kept) return;
  // One at a time and oldest first: an interrupted clean-up leaves no gap, which readers and writers rely on.
  for (const file of files) if (file.version < kept.version) await storage.delete(file.path);
}
