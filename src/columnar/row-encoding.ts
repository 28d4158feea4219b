/** A row as bytes: for each column, a byte that is 0 for null and 1 otherwise, then that column's cell. */
import { Column, copyBytes } from "./column.js";

/** One cell a row. */
export function encodeRows(columns: Column[]): Column {
  const offsets = rowOffsets(columns);
  const encoded = new Column(Buffer.allocUnsafe(offsets[offsets.length - 1]), offsets);
  writeRows(columns, offsets.subarray(0, -1), 0, encoded.view);
  return encoded;
}

/** Where each row starts, and then where the last one ends. */
export function rowOffsets(columns: Column[]): Uint32Array {
  const offsets = new Uint32Array(columns[0].rows + 1);
  const fixed = columns.reduce((size, column) => size + 1 + column.evenWidth, 0);
  fillEvenly(offsets, fixed);
  for (const column of columns) if (column.evenWidth === 0) addLengths(column.offsets, offsets);
  return offsets;
}

/** Writes the rows from `first` on, whose `rowOffsets` are `starts`, from the start of `target`. */
export function writeRows(columns: Column[], starts: Uint32Array, first: number, target: DataView): void {
  const cursors = starts.slice();
  rebase(cursors);
  for (const { view, offsets, evenWidth } of columns) {
    if (evenWidth === 4) scatter4(view, offsets[first], target, cursors);
    else if (evenWidth === 8) scatter8(view, offsets[first], target, cursors);
    else scatter(view, offsets, first, target, cursors);
  }
}

function fillEvenly(offsets: Uint32Array, width: number): void {
  for (let row = 1; row < offsets.length; row++) offsets[row] = row * width;
}

function addLengths(from: Uint32Array, offsets: Uint32Array): void {
  for (let row = 1, base = from[0]; row < offsets.length; row++) offsets[row] += from[row] - base;
}

function rebase(cursors: Uint32Array): void {
  for (let row = 0, base = cursors[0]; row < cursors.length; row++) cursors[row] -= base;
}

function scatter4(view: DataView, from: number, target: DataView, cursors: Uint32Array): void {
  for (let row = 0; row < cursors.length; row++, from += 4) {
    const at = cursors[row];
    target.setUint8(at, 1);
    target.setInt32(at + 1, view.getInt32(from, true), true);
    cursors[row] = at + 5;
  }
}

function scatter8(view: DataView, from: number, target: DataView, cursors: Uint32Array): void {
  for (let row = 0; row < cursors.length; row++, from += 8) {
    const at = cursors[row];
    target.setUint8(at, 1);
    target.setInt32(at + 1, view.getInt32(from, true), true);
    target.setInt32(at + 5, view.getInt32(from + 4, true), true);
    cursors[row] = at + 9;
  }
}

function scatter(view: DataView, offsets: Uint32Array, first: number, target: DataView, cursors: Uint32Array): void {
  for (let row = 0; row < cursors.length; row++) {
    const from = offsets[first + row];
    const length = offsets[first + row + 1] - from;
    const at = cursors[row];
    target.setUint8(at, length === 0 ? 0 : 1);
    copyBytes(view, from, length, target, at + 1);
    cursors[row] = at + 1 + length;
  }
}
