/**
 * Dictionary encoding of a column whose values repeat. Readers then group and filter by small integers.
 * https://parquet.apache.org/docs/file-format/data-pages/encodings/#DICTIONARY
 */
import { hashCell } from "../../columnar/cell-index.js";
import { Column, ColumnBuilder } from "../../columnar/column.js";
import type { ColumnType } from "../../columnar/types.js";
import { decodeRun, encodeRun, isRepeatedRun, repeatedRun } from "./rle.js";

/** Fewer rows do not pay for a second page. */
const FEWEST_ROWS = 64;
const FEWEST_USES = 4;
const MOST_ENTRIES = 2 ** 14;

/** Longer cells are slow to hash, and zstd finds their repeats anyway. */
const LONGEST_MEAN_CELL = 256;

/** A column that has barely repeated in this many values is given up. */
const SAMPLE = 512;
const FEWEST_REPEATS_IN_SAMPLE = 16;

/** After this many repeats, the end of a run is found without hashing. An edited column is mostly runs. */
const LONG_RUN = 3;

export interface Dictionary {
  /** The distinct cells, none of them null. */
  entries: Column;
  /** As a data page holds them: the bit width, then an entry's number for each row that is not null. */
  indexes: Buffer;
}

/** An entry's number plus one, or zero for a free slot. Reused, as most attempts end within the sample. */
const table = new Uint16Array(2 * MOST_ENTRIES);

/** Undefined unless the column is better off with one. */
export function buildDictionary(type: ColumnType, column: Column): Dictionary | undefined {
  if (type.kind === "array" || type.kind === "boolean") return undefined;
  const { rows, data } = column;
  if (rows < FEWEST_ROWS || data.length === 0 || data.length > LONGEST_MEAN_CELL * rows) return undefined;
  if (runEnd(column, 0) === rows) {
    return { entries: column.slice(0, 1), indexes: Buffer.concat([Uint8Array.of(1), repeatedRun(0, rows)]) };
  }
  const found = findEntries(column);
  if (!found || found.indexes.length < FEWEST_USES * found.firsts.length) return undefined;
  const entries = new ColumnBuilder();
  entries.appendRows(column, Uint32Array.from(found.firsts));
  const bitWidth = bitWidthFor(entries.rows);
  const indexes = Buffer.concat([Uint8Array.of(bitWidth), encodeRun(found.indexes, bitWidth)]);
  return { entries: entries.column(), indexes };
}

/** The first row of each distinct cell, and which of them each row that is not null equals. */
function findEntries(column: Column): { firsts: number[]; indexes: Uint16Array } | undefined {
  const { rows, offsets } = column;
  const most = Math.min(MOST_ENTRIES, rows / FEWEST_USES);
  const mask = 2 ** Math.ceil(Math.log2(2 * most)) - 1;
  const slots = table.fill(0, 0, mask + 1);
  const firsts: number[] = [];
  const indexes = new Uint16Array(rows);
  let count = 0;
  for (let row = 0, repeats = 0; row < rows; row++) {
    if (offsets[row] === offsets[row + 1]) continue;
    let slot = hashCell(column, row) & mask;
    while (slots[slot] !== 0 && !column.sameCell(firsts[slots[slot] - 1], column, row)) slot = (slot + 1) & mask;
    if (slots[slot] === 0) {
      if (firsts.length >= most || (count >= SAMPLE && count - firsts.length < FEWEST_REPEATS_IN_SAMPLE))
        return undefined;
      slots[slot] = firsts.push(row);
    }
    repeats = count > 0 && indexes[count - 1] === slots[slot] - 1 ? repeats + 1 : 0;
    indexes[count++] = slots[slot] - 1;
    if (repeats < LONG_RUN) continue;
    const more = runEnd(column, row) - row - 1;
    indexes.fill(slots[slot] - 1, count, count + more);
    count += more;
    row += more;
    repeats = 0;
  }
  return { firsts, indexes: indexes.subarray(0, count) };
}

/** A row up to which the cells equal the one at `start`. Among numbers with no null, it is the first that differs. */
function runEnd({ view, offsets, evenWidth: width, rows }: Column, start: number): number {
  if (width === 0 || width % 4 !== 0) return start + 1;
  // Cells are all equal while their bytes equal themselves shifted by one cell.
  const end = offsets[rows];
  let at = offsets[start + 1];
  while (at < end && view.getInt32(at, true) === view.getInt32(at - width, true)) at += 4;
  return start + Math.floor((at - offsets[start]) / width);
}

/** Up to a byte, a width that divides it: zstd codes whole bytes, and so squeezes out the spare bits. */
function bitWidthFor(entries: number): number {
  const bits = Math.max(1, Math.ceil(Math.log2(entries)));
  return bits > 8 ? bits : 2 ** Math.ceil(Math.log2(bits));
}

/** The column, from its definition levels and its dictionary. */
export function expand({ entries, indexes }: Dictionary, definition: Uint8Array): Column {
  const rows = definition.length;
  const present = definition.includes(0) ? definition.reduce((sum, level) => sum + level, 0) : rows;
  if (indexes[0] !== bitWidthFor(entries.rows)) throw new Error("a page's indexes do not match its dictionary");
  const numbers = decodeRun(indexes.subarray(1), new Uint16Array(present), indexes[0]);
  const isConstant = present === rows && numbers[0] < entries.rows && isRepeatedRun(indexes.subarray(1));
  if (isConstant) return Column.repeat(entries.cell(numbers[0]), rows);
  if (largest(numbers) >= entries.rows) throw new Error("an index is beyond its dictionary");
  // A null is taken from one more entry, which is empty.
  const cells = new ColumnBuilder(entries.data.length, entries.rows + 1);
  cells.appendRange(entries, 0, entries.rows);
  if (present < rows) cells.endCell();
  const out = new ColumnBuilder(0, 0);
  out.appendRows(
    cells.column(),
    present < rows ? withNulls(numbers, definition, entries.rows) : new Uint32Array(numbers),
  );
  return out.column();
}

function largest(numbers: Uint16Array): number {
  let most = -1;
  for (let i = 0; i < numbers.length; i++) if (numbers[i] > most) most = numbers[i];
  return most;
}

function withNulls(numbers: Uint16Array, definition: Uint8Array, nullEntry: number): Uint32Array {
  const chosen = new Uint32Array(definition.length);
  for (let row = 0, next = 0; row < chosen.length; row++)
    chosen[row] = definition[row] === 0 ? nullEntry : numbers[next++];
  return chosen;
}
