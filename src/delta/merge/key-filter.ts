import { type Batch, rowsOf, take } from "../../columnar/batch.js";
import { caseClasses, isInByteOrder } from "../../columnar/case-classes.js";
import { CellIndex } from "../../columnar/cell-index.js";
import { isRanked, type Range, type Rank, rangeOf, ranker } from "../../columnar/order.js";
import type { Layout } from "../schema/layout.js";

/** Up to this many keys are looked for one by one; more are so dense that their range says as much. */
const SPARSE_KEYS = 20_000;

/** Given the range of each key column in a file or a row group, says whether it may hold one of some keys. */
export type KeyFilter = (rangeOfColumn: (index: number) => Range | undefined) => boolean;

/** `keys` holds the layout's columns at `indexes`. */
export function keyFilter({ fields }: Layout, indexes: number[], keys: Batch): KeyFilter {
  const tests = indexes.flatMap((index, place) => {
    const { type } = fields[index];
    const column = keys[place];
    if (!isRanked(type)) return [];
    if (rowsOf(keys) > SPARSE_KEYS) {
      const isCollated = place === 0 && type.kind === "string" && !isInByteOrder(column);
      const parts = isCollated
        ? new CellIndex(caseClasses(column)).groups().map((rows) => take([column], rows)[0])
        : [column];
      const spans = parts.map((part) => rangeOf(type, part) as Range);
      return { index, overlaps: (range: Range) => spans.some(({ min, max }) => !(range.max < min || range.min > max)) };
    }
    const rank = ranker(type, column);
    const ranks = Array.from({ length: column.rows }, (_, row) => rank(row)).sort((a, b) =>
      a < b ? -1 : Number(a > b),
    );
    return { index, overlaps: (range: Range) => holdsAny(ranks, range) };
  });
  return (rangeOfColumn) =>
    tests.every(({ index, overlaps }) => {
      const range = rangeOfColumn(index);
      return !range || overlaps(range);
    });
}

function holdsAny(sorted: Rank[], { min, max }: Range): boolean {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < min) low = middle + 1;
    else high = middle;
  }
  return low < sorted.length && !(sorted[low] > max);
}
