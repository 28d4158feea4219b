/**
 * Maintenance changes no rows: compaction joins small files and restores key order, and vacuum deletes the files that no version needs.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#add-file-and-remove-file
 */

import { Bitmap } from "../../columnar/bitmap.js";
import type { Runtime } from "../../runtime.js";
import type { Storage } from "../../storage/storage.js";
import type { PartitionValues } from "../log/actions.js";
import { assertWritable } from "../log/protocol.js";
import type { Snapshot } from "../log/snapshot.js";
import { DataFile } from "../read/data-file.js";
import { OpenFooters } from "../read/open-footers.js";
import { holdings } from "../schema/keep.js";
import type { Layout } from "../schema/layout.js";
import { Transaction } from "../transaction.js";
import { rewrite } from "../write/rewrite.js";
import { allBins, dueBins, sizeInMemory } from "./bins.js";
import { copySorted } from "./sorted-copy.js";

export interface CompactOptions extends Runtime {
  /** Do all that can be done, instead of only what is due after a sync. */
  thorough?: boolean;
  /** Only these partitions, by `partitionId`. */
  partitions?: Set<string>;
  /** No further bin is begun after reading this much. */
  budgetBytes?: number;
  dryRun?: boolean;
}

export interface Compaction {
  /** The table afterwards. */
  snapshot: Snapshot;
  /** Another writer changed the table first, and nothing was done. */
  conflict: boolean;
  /** Another pass would do more. */
  unfinished: boolean;
  removed: number;
  added: number;
}

export function partitionId(values: PartitionValues): string {
  return JSON.stringify(Object.entries(values).sort());
}

/** Joins small files, merges overlapping ones and drops deleted rows, in one commit that changes no data. */
export async function compact(
  storage: Storage,
  snapshot: Snapshot,
  layout: Layout,
  options: CompactOptions,
): Promise<Compaction> {
  assertWritable(snapshot);
  const transaction = new Transaction(storage, snapshot, { dataChange: false });
  const untouched = { snapshot, conflict: false, unfinished: false, removed: 0, added: 0 };
  let unfinished = false;
  let budget = options.budgetBytes ?? Number.POSITIVE_INFINITY;
  await transaction.write(async () => {
    for (const files of partitionsOf(storage, snapshot, layout, options.partitions)) {
      const chosen = await (options.thorough ? allBins : dueBins)(files, layout);
      unfinished ||= chosen.unfinished ?? false;
      for (const bin of chosen.bins) {
        options.signal?.throwIfAborted();
        if (options.dryRun) untouched.removed += bin.length;
        else if (bin.length === 1) await rewrite(transaction, layout, bin[0], { dropped: new Bitmap() });
        else await copySorted(transaction, layout, bin, options.signal);
        budget -= bin.reduce((sum, file) => sum + sizeInMemory(file), 0);
        if (budget <= 0) return;
      }
    }
  });
  if (transaction.actions.length === 0) return untouched;

  const added = transaction.actions.filter((action) => action.add).length;
  const removed = transaction.actions.length - added;
  const operationMetrics = { numAddedFiles: String(added), numRemovedFiles: String(removed) };
  const committed = await transaction.tryCommit({ operation: "OPTIMIZE", operationMetrics }, options);
  return committed
    ? { snapshot: committed, conflict: false, unfinished, removed, added }
    : { ...untouched, conflict: true };
}

function partitionsOf(storage: Storage, snapshot: Snapshot, layout: Layout, only?: Set<string>): Iterable<DataFile[]> {
  const table = { storage, snapshot, layout, footers: new OpenFooters() };
  const partitions = new Map<string, DataFile[]>();
  for (const add of snapshot.files) {
    const partition = partitionId(add.partitionValues);
    if (only?.has(partition) === false) continue;
    const id = partition + holdings(add, layout.closedAt);
    if (!partitions.has(id)) partitions.set(id, []);
    partitions.get(id)?.push(new DataFile(table, add));
  }
  return partitions.values();
}
