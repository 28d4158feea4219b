/**
 * Maintenance changes no rows: compaction joins small files, and vacuum deletes the files that no version needs.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#add-file-and-remove-file
 */

import { BatchBuilder, rowsWhere } from "../../columnar/batch.js";
import { Bitmap } from "../../columnar/bitmap.js";
import type { Runtime } from "../../runtime.js";
import type { Storage } from "../../storage/storage.js";
import type { PartitionValues } from "../log/actions.js";
import { removeAction } from "../log/paths.js";
import { assertWritable } from "../log/protocol.js";
import type { Snapshot } from "../log/snapshot.js";
import { DataFile } from "../read/data-file.js";
import { holdings } from "../schema/keep.js";
import { allIndexes, indexesOf, inKeyOrder, type Layout, ROW_GROUP_BYTES, VECTOR_ROWS } from "../schema/layout.js";
import { Transaction } from "../transaction.js";
import { LARGEST_EXPANSION } from "../write/file-sequence.js";
import { rewrite } from "../write/rewrite.js";
import { RowWriter } from "../write/row-writer.js";

/** The files that are sorted together must fit in this much memory. */
const BIN_BYTES = 32 * 2 ** 20;

/** A guess for files whose footers we do not read. */
const FOREIGN_EXPANSION = 8;

export interface CompactOptions extends Runtime {
  /** A partition is compacted once it has this many small files. */
  minFiles: number;
  /** A file is rewritten once its deletion vector hides more than this share of it. */
  deadShare: number;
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
  removed: number;
  added: number;
}

export function partitionId(values: PartitionValues): string {
  return JSON.stringify(Object.entries(values).sort());
}

/** Joins small files in key order and drops deleted rows, in one commit that changes no data. */
export async function compact(
  storage: Storage,
  snapshot: Snapshot,
  layout: Layout,
  options: CompactOptions,
): Promise<Compaction> {
  assertWritable(snapshot);
  const transaction = new Transaction(storage, snapshot, { dataChange: false });
  const untouched = { snapshot, conflict: false, removed: 0, added: 0 };
  let budget = options.budgetBytes ?? Number.POSITIVE_INFINITY;
  await transaction.write(async () => {
    for await (const bin of bins(storage, snapshot, layout, options)) {
      options.signal?.throwIfAborted();
      if (options.dryRun) untouched.removed += bin.length;
      else if (bin.length === 1) await rewrite(transaction, layout, bin[0], { dropped: new Bitmap() });
      else await join(transaction, layout, bin);
      budget -= bin.reduce((sum, file) => sum + sizeInMemory(file), 0);
      if (budget <= 0) break;
    }
  });
  if (transaction.actions.length === 0) return untouched;

  const added = transaction.actions.filter((action) => action.add).length;
  const removed = transaction.actions.length - added;
  const operationMetrics = { numAddedFiles: String(added), numRemovedFiles: String(removed) };
  const committed = await transaction.tryCommit({ operation: "OPTIMIZE", operationMetrics }, options);
  return committed ? { snapshot: committed, conflict: false, removed, added } : { ...untouched, conflict: true };
}

/** Sets of open files to join. A set of one is a file to rewrite without its deleted rows. */
async function* bins(
  storage: Storage,
  snapshot: Snapshot,
  layout: Layout,
  options: CompactOptions,
): AsyncGenerator<DataFile[]> {
  const partitions = new Map<string, DataFile[]>();
  for (const add of snapshot.files) {
    const partition = partitionId(add.partitionValues);
    if (options.partitions?.has(partition) === false) continue;
    const id = partition + holdings(add, layout.closedAt);
    if (!partitions.has(id)) partitions.set(id, []);
    partitions.get(id)?.push(new DataFile({ storage, snapshot, layout }, add));
  }
  const isMostlyDeleted = ({ add, statistics }: DataFile): boolean =>
    (add.deletionVector?.cardinality ?? 0) > options.deadShare * (statistics.numRecords ?? 0);
  for (const files of partitions.values()) {
    const small = await smallFiles(files, layout, options.minFiles);
    const joined = pack(small).filter((bin) => bin.length > 1);
    yield* joined;
    for (const file of files.filter(
      (it) => it.add.deletionVector && isMostlyDeleted(it) && !joined.flat().includes(it),
    )) {
      await file.open();
      yield [file];
    }
  }
}

/** In key order, so that neighbours are joined; none unless there are enough. */
async function smallFiles(files: DataFile[], layout: Layout, minFiles: number): Promise<DataFile[]> {
  const [rows, bytes] = layout.deletionVectors ? [VECTOR_ROWS / 4, ROW_GROUP_BYTES / 4] : [Infinity, BIN_BYTES / 2];
  const candidates = files.filter(
    ({ add, statistics }) => add.size < Math.min(bytes, layout.fileSize / 4) && (statistics.numRecords ?? 0) < rows,
  );
  if (candidates.length < minFiles) return [];
  for (const file of candidates) await file.open();
  // A file that was closed as full would only be written the same again.
  const most = Math.min(bytes, (LARGEST_EXPANSION * layout.fileSize) / 4);
  const small = candidates.filter((file) => sizeInMemory(file) < most);
  const [first] = indexesOf(layout, layout.key);
  const least = (file: DataFile): number | string => (first === undefined ? 0 : (file.range(first)?.min ?? 0));
  return small.length < minFiles ? [] : small.sort((a, b) => Number(least(a) > least(b)) - Number(least(a) < least(b)));
}

function pack(files: DataFile[]): DataFile[][] {
  const packed: DataFile[][] = [];
  let room = 0;
  for (const file of files) {
    if (sizeInMemory(file) >= room) {
      packed.push([]);
      room = BIN_BYTES;
    }
    packed[packed.length - 1].push(file);
    room -= sizeInMemory(file);
  }
  return packed;
}

function sizeInMemory({ shape, add }: DataFile): number {
  return shape?.decodedSize ?? FOREIGN_EXPANSION * add.size;
}

async function join(transaction: Transaction, layout: Layout, files: DataFile[]): Promise<void> {
  const all = new BatchBuilder(layout.fields.length);
  for (const file of files) {
    for await (const { start, rows, columns } of file.scan(allIndexes(layout))) {
      all.appendRows(
        columns,
        rowsWhere(rows, (row) => !file.deleted.has(start + row)),
      );
    }
    transaction.add({ remove: removeAction(file.add, false) });
  }
  const writer = new RowWriter(transaction, layout);
  await writer.write(inKeyOrder(layout, all.batch()));
  await writer.close();
}
