import { type Batch, BatchBuilder, rowsOf, rowsWhere } from "../../columnar/batch.js";
import { isRanked, type Rank, ranker } from "../../columnar/order.js";
import { removeAction } from "../log/paths.js";
import { type DataFile, type RowGroup, rowGroupsOf } from "../read/data-file.js";
import { allIndexes, inKeyOrder, type Layout } from "../schema/layout.js";
import type { Transaction } from "../transaction.js";
import { RowWriter } from "../write/row-writer.js";
import { byMin, sortColumn } from "./sorted-runs.js";

/** This much is sorted at a time. */
export const SORT_BYTES = 32 * 2 ** 20;

/** A file, or one of its row groups, that is yet to be read. */
interface Input {
  file: DataFile;
  group?: RowGroup;
  /** No key in it is lower. */
  min: Rank;
}

/**
 * Replaces files with ones that hold their live rows in key order, in bounded memory. Row groups are read in the order
 * of their lowest keys, so rows below the next group's lowest key can be written. If too many groups overlap for that,
 * every row is still copied, but the order is only partial.
 */
export async function copySorted(
  transaction: Transaction,
  layout: Layout,
  files: DataFile[],
  signal?: AbortSignal,
): Promise<void> {
  const column = sortColumn(layout);
  const type = column === undefined ? undefined : layout.fields[column].type;
  const minOf = (file: DataFile, group?: RowGroup): Rank =>
    (column === undefined ? undefined : file.range(column, group)?.min) ?? Number.NEGATIVE_INFINITY;
  const writer = new RowWriter(transaction, layout);
  const waiting = new BatchBuilder(layout.fields.length);

  const countBelow = (sorted: Batch, limit: Rank): number => {
    if (column === undefined || !type || !isRanked(type)) return 0;
    const rank = ranker(type, sorted[column]);
    let count = 0;
    while (count < rowsOf(sorted) && (sorted[column].isNull(count) || rank(count) < limit)) count++;
    return count;
  };
  const writeBelow = async (limit?: Rank): Promise<void> => {
    const sorted = inKeyOrder(layout, waiting.batch());
    const rows = rowsOf(sorted);
    const below = limit === undefined ? rows : countBelow(sorted, limit);
    const ready = below < rows / 8 ? rows : below;
    waiting.clear();
    waiting.append(sorted.map((cells) => cells.slice(ready, rows)));
    await writer.write(sorted.map((cells) => cells.slice(0, ready)));
  };

  const inputs: Input[] = files.map((file) => ({ file, min: minOf(file) })).sort(byMin);
  for (let input = inputs.shift(); input; input = inputs.shift()) {
    signal?.throwIfAborted();
    const { file, group, min } = input;
    const reader = group ? undefined : await file.open();
    if (reader) {
      for (const each of rowGroupsOf(reader)) {
        inputs.push({ file, group: { start: each.start, rows: each.rows }, min: minOf(file, each) });
      }
      inputs.sort(byMin);
      continue;
    }
    for await (const { start, rows, columns } of file.scan(allIndexes(layout), (it) => it.start === group?.start)) {
      if (waiting.size >= SORT_BYTES) await writeBelow(min);
      waiting.appendRows(
        columns,
        rowsWhere(rows, (row) => !file.deleted.has(start + row)),
      );
    }
  }
  await writeBelow();
  await writer.close();
  for (const { add } of files) transaction.add({ remove: removeAction(add, false) });
}
