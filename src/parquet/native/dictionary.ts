/**
 * Dictionary encoding of a column whose values repeat. Readers then group and filter by small integers.
 * https://parquet.apache.org/docs/file-format/data-pages/encodings/#DICTIONARY
 */

import { Column, ColumnBuilder } from "../../columnar/column.js";
import { numberCells } from "../../columnar/distinct.js";
import type { ColumnType } from "../../columnar/types.js";
import { decodeRun, encodeRun, isRepeatedRun } from "./rle.js";

/** Fewer rows do not pay for a second page. */
const FEWEST_ROWS = 64;
const FEWEST_USES = 4;
const MOST_ENTRIES = 2 ** 14;

/** Longer cells are slow to hash, and zstd finds their repeats anyway. */
const LONGEST_MEAN_CELL = 256;

/** A column that has barely repeated in this many values is given up. */
const SAMPLE = 512;
const FEWEST_REPEATS_IN_SAMPLE = 16;

export interface Dictionary {
  /** The distinct cells, none of them null. */
  entries: Column;
  /** As a data page holds them: the bit width, then an entry's number for each row that is not null. */
  indexes: Buffer;
}

/** Undefined unless the column is better off with one. */
export function buildDictionary(type: ColumnType, column: Column): Dictionary | undefined {
  if (type.kind === "array" || type.kind === "boolean") return undefined;
  const { rows, data } = column;
  if (rows < FEWEST_ROWS || data.length === 0 || data.length > LONGEST_MEAN_CELL * rows) return undefined;
  if (rows > SAMPLE && !numberCells(column.slice(0, SAMPLE), SAMPLE - FEWEST_REPEATS_IN_SAMPLE)) return undefined;
  const found = numberCells(column, Math.min(MOST_ENTRIES, Math.floor(rows / FEWEST_USES)));
  if (!found || found.numbers.length < FEWEST_USES * found.firsts.length) return undefined;
  const entries = new ColumnBuilder();
  entries.appendRows(column, found.firsts);
  const bitWidth = bitWidthFor(entries.rows);
  const indexes = Buffer.concat([Uint8Array.of(bitWidth), encodeRun(found.numbers, bitWidth)]);
  return { entries: entries.column(), indexes };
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
  const numbers = decodeRun(indexes.subarray(1), new Uint32Array(present), indexes[0]);
  const isConstant = present === rows && numbers[0] < entries.rows && isRepeatedRun(indexes.subarray(1));
  if (isConstant) return Column.repeat(entries.cell(numbers[0]), rows);
  if (largest(numbers) >= entries.rows) throw new Error("an index is beyond its dictionary");
  // A null is taken from one more entry, which is empty.
  const cells = new ColumnBuilder(entries.data.length, entries.rows + 1);
  cells.appendRange(entries, 0, entries.rows);
  if (present < rows) cells.endCell();
  const out = new ColumnBuilder(0, 0);
  out.appendRows(cells.column(), present < rows ? withNulls(numbers, definition, entries.rows) : numbers);
  return out.column();
}

function largest(numbers: Uint32Array): number {
  let most = -1;
  for (let i = 0; i < numbers.length; i++) if (numbers[i] > most) most = numbers[i];
  return most;
}

function withNulls(numbers: Uint32Array, definition: Uint8Array, nullEntry: number): Uint32Array {
  const chosen = new Uint32Array(definition.length);
  for (let row = 0, next = 0; row < chosen.length; row++)
    chosen[row] = definition[row] === 0 ? nullEntry : numbers[next++];
  return chosen;
}
