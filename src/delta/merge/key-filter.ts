import { type Batch, rowsWhere, take } from "../../columnar/batch.js";
import { caseClasses, isInByteOrder } from "../../columnar/case-classes.js";
import { CellIndex } from "../../columnar/cell-index.js";
import type { Column } from "../../columnar/column.js";
import { isRanked, type Range, type Rank, rangeOf, ranker } from "../../columnar/order.js";
import type { ScalarType } from "../../columnar/types.js";
import type { DataFile, RowGroup } from "../read/data-file.js";
import type { Layout } from "../schema/layout.js";

/** Up to this many keys are looked for one by one; more are so dense that their range says as much. */
const SPARSE_KEYS = 20_000;

/** Says whether a file, or one of its row groups, may hold one of some keys. */
export type KeyFilter = (file: DataFile, group?: RowGroup) => boolean;

/** `keys` holds the layout's columns at `indexes`. */
export function keyFilter({ fields }: Layout, indexes: number[], keys: Batch): KeyFilter {
  const tests = indexes.flatMap((index, place): KeyFilter | [] => {
    const { type } = fields[index];
    if (!isRanked(type)) return [];
    const column = keys[place];
    const filled = column.evenWidth > 0 ? undefined : rowsWhere(column.rows, (row) => !column.isNull(row));
    const hasNull = filled !== undefined && filled.length < column.rows;
    const overlaps = rangeTest(type, hasNull ? take([column], filled)[0] : column, place === 0);
    return (file, group) => {
      const range = file.range(index, group);
      return !range || overlaps(range) || (hasNull && file.mayHoldNull(index, group));
    };
  });
  return (file, group) => tests.every((test) => test(file, group));
}

/** Whether a range may hold one of the column's values, which are not null. */
function rangeTest(type: ScalarType, column: Column, leadsKey: boolean): (range: Range) => boolean {
  if (column.rows > SPARSE_KEYS) {
    const isCollated = leadsKey && type.kind === "string" && !isInByteOrder(column);
    const parts = isCollated
      ? new CellIndex(caseClasses(column)).groups().map((rows) => take([column], rows)[0])
      : [column];
    const spans = parts.map((part) => rangeOf(type, part) as Range);
    return (range) => spans.some(({ min, max }) => !(range.max < min || range.min > max));
  }
  const rank = ranker(type, column);
  const ranks = Array.from({ length: column.rows }, (_, row) => rank(row)).sort((a, b) => (a < b ? -1 : Number(a > b)));
  return (range) => holdsAny(ranks, range);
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
