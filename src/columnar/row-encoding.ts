/** A row as bytes: for each column, a byte that is 0 for null and 1 otherwise, then that column's cell. */
import { Column, copyBytes } from "./column.js";

/** One cell a row. */
export function encodeRows(columns: Column[]): Column {
  const offsets = new Uint32Array(columns[0].rows + 1);
  fillEvenly(
    offsets,
    columns.reduce((size, column) => size + 1 + column.evenWidth, 0),
  );
  for (const column of columns) if (column.evenWidth === 0) addLengths(column.offsets, offsets);
  const encoded = new Column(Buffer.allocUnsafe(offsets[offsets.length - 1]), offsets);
  const cursors = offsets.slice(0, -1);
  for (const column of columns) scatter(column.view, column.offsets, encoded.view, cursors);
  return encoded;
}

function fillEvenly(offsets: Uint32Array, width: number): void {
  for (let row = 1; row < offsets.length; row++) offsets[row] = row * width;
}

function addLengths(from: Uint32Array, offsets: Uint32Array): void {
  for (let row = 1, base = from[0]; row < offsets.length; row++) offsets[row] += from[row] - base;
}

function scatter(view: DataView, offsets: Uint32Array, target: DataView, cursors: Uint32Array): void {
  for (let row = 0; row < cursors.length; row++) {
    const from = offsets[row];
    const length = offsets[row + 1] - from;
    const at = cursors[row];
    target.setUint8(at, length === 0 ? 0 : 1);
    copyBytes(view, from, length, target, at + 1);
    cursors[row] = at + 1 + length;
  }
}
