import type { Add } from "./actions.js";
import type { Snapshot } from "./snapshot.js";

/** The table's rows according to its log. A file without statistics counts as empty. */
export function liveRows({ files }: Snapshot): number {
  return files.reduce((sum, add) => sum + liveRowsIn(add), 0);
}

/** Parsing all of each file's statistics would be slow for a wide table. */
function liveRowsIn({ stats, deletionVector }: Add): number {
  return Number(/"numRecords":\s*(\d+)/.exec(stats ?? "")?.[1] ?? 0) - (deletionVector?.cardinality ?? 0);
}
