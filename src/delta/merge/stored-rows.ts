/** The lake's rows that source rows were matched with, for when it matters how the two differ. */
import { type Batch, BatchBuilder, take } from "../../columnar/batch.js";
import { Bitmap } from "../../columnar/bitmap.js";
import type { Column } from "../../columnar/column.js";
import type { ColumnType } from "../../columnar/types.js";
import type { DataFile, RowGroup } from "../read/data-file.js";
import type { MergeLayout } from "../schema/definition.js";
import { allIndexes, type Layout } from "../schema/layout.js";
import type { Matches, Target } from "./target.js";

/** As a share of a float sum, how far adding millions of terms in another order may be expected to move it. */
const ROUNDING = { double: 1e-12, float: 1e-5 };

export async function* rowsAt(
  file: DataFile,
  layout: Layout,
  positions: Bitmap,
): AsyncGenerator<{ batch: Batch; at: number[] }> {
  const within = ({ start, rows }: RowGroup): number[] => positions.between(start, start + rows);
  for await (const group of file.scan(allIndexes(layout), (it) => within(it).length > 0)) {
    const at = within(group);
    const rows = Uint32Array.from(at, (position) => position - group.start);
    yield { batch: take(group.columns, rows), at };
  }
}

/** Those that `rows` of a round were matched with, in that order. */
export async function storedRows(
  target: Target,
  layout: Layout,
  { files, positions }: Matches,
  rows: Uint32Array,
): Promise<Batch> {
  const byFile = new Map<number, Map<number, number>>();
  for (const [place, row] of rows.entries()) {
    byFile.set(files[row], (byFile.get(files[row]) ?? new Map()).set(positions[row], place));
  }
  const found = new BatchBuilder(layout.fields.length);
  const order = new Uint32Array(rows.length);
  for (const [number, places] of byFile) {
    const wanted = new Bitmap();
    for (const position of places.keys()) wanted.add(position);
    for await (const { batch, at } of rowsAt(target.files[number], layout, wanted)) {
      for (const [row, position] of at.entries()) order[places.get(position) as number] = found.rows + row;
      found.append(batch);
    }
  }
  return take(found.batch(), order);
}

/** The data columns in which two rows differ. In `floatSums`, it takes more than rounding. */
export function differingColumns(
  { fields, dataColumns }: MergeLayout,
  floatSums: number[],
  [ours, ourRow]: [Batch, number],
  [theirs, theirRow]: [Batch, number],
): number[] {
  const found: number[] = [];
  for (let index = 0; index < dataColumns; index++) {
    if (ours[index].sameCell(ourRow, theirs[index], theirRow)) continue;
    const { type } = fields[index];
    if (!floatSums.includes(index) || !isClose(type, [ours[index], ourRow], [theirs[index], theirRow]))
      found.push(index);
  }
  return found;
}

function isClose({ kind }: ColumnType, ...cells: [Column, number][]): boolean {
  if ((kind !== "double" && kind !== "float") || cells.some(([column, row]) => column.isNull(row))) return false;
  const [a, b] = cells.map(([column, row]) => column.cell(row)[kind === "double" ? "readDoubleLE" : "readFloatLE"]());
  return Math.abs(a - b) <= ROUNDING[kind] * Math.min(Math.abs(a), Math.abs(b));
}
