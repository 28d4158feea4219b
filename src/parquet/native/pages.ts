/** A column to and from the body of one version 1 data page. */
import { Column, ColumnBuilder, copyBytes, evenOffsets, viewOf } from "../../columnar/column.js";
import { type ColumnType, type ScalarType, scalarOf, widthOf } from "../../columnar/types.js";
import { type Dictionary, expand } from "./dictionary.js";
import { decodeLevels, encodeRun, packBits, repeatedRun, unpackBits, withLength } from "./rle.js";

export interface Page {
  /** The body, end to end. It may share the column's memory. */
  pieces: Uint8Array[];
  /** Rows, or for an array its elements plus its null and empty arrays. */
  values: number;
  nulls: number;
}

const NULL_LIST = 0;
const EMPTY_LIST = 1;
const NULL_ELEMENT = 2;
const ELEMENT = 3;

export function encodePage(type: ColumnType, column: Column, dictionary?: Dictionary): Page {
  const { levels, data, values, present } =
    type.kind === "array" ? shredList(type.element, column) : shred(widthOf(type), column);
  const encoded = dictionary?.indexes ?? (scalarOf(type).kind === "boolean" ? packBits(data, 1) : data);
  return { pieces: [...levels.map(withLength), encoded], values, nulls: values - present };
}

/** A dictionary page holds its entries in PLAIN encoding, with no levels. */
export function decodeEntries(type: ColumnType, body: Buffer, count: number): Column {
  const entries = assemble(widthOf(scalarOf(type)), new Uint8Array(count).fill(1), body);
  if (entries.data.length !== body.length) throw new Error("a dictionary is longer than its entries");
  return entries;
}

/** `entries` are those of the chunk's dictionary, if it has one. */
export function decodePage(type: ColumnType, body: Buffer, values: number, entries?: Column): Column {
  const plain = (data: Buffer): Uint8Array =>
    scalarOf(type).kind === "boolean" ? unpackBits(data, new Uint8Array(values), 1) : data;
  if (type.kind !== "array") {
    const { levels, rest } = decodeLevels(body, values, 1);
    return entries ? expand({ entries, indexes: rest }, levels) : assemble(widthOf(type), levels, plain(rest));
  }
  const repetition = decodeLevels(body, values, 1);
  const definition = decodeLevels(repetition.rest, values, 2);
  return assembleList(widthOf(type.element), repetition.levels, definition.levels, plain(definition.rest));
}

interface Shredded {
  levels: Buffer[];
  data: Buffer;
  values: number;
  present: number;
}

function shred(width: number, { offsets, rows, data }: Column): Shredded {
  if (data.length === width * rows && width > 0)
    return { levels: [repeatedRun(1, rows)], data, values: rows, present: rows };
  const definition = new Uint8Array(rows);
  let present = 0;
  for (let row = 0; row < rows; row++) {
    if (offsets[row] === offsets[row + 1]) continue;
    definition[row] = 1;
    present++;
  }
  return { levels: [encodeRun(definition, 1)], data, values: rows, present };
}

function shredList(element: ScalarType, column: Column): Shredded {
  const { offsets, view, rows } = column;
  const width = widthOf(element);
  const countAt = (row: number): number => (column.isNull(row) ? 0 : view.getUint32(offsets[row], true));
  let values = 0;
  for (let row = 0; row < rows; row++) values += Math.max(1, countAt(row));
  const repetition = new Uint8Array(values);
  const definition = new Uint8Array(values);
  const data = new ColumnBuilder(column.data.length);
  let present = 0;
  for (let row = 0, slot = 0; row < rows; row++) {
    const count = countAt(row);
    if (count === 0) definition[slot++] = column.isNull(row) ? NULL_LIST : EMPTY_LIST;
    for (let i = 0, at = offsets[row] + 4; i < count; i++, slot++) {
      repetition[slot] = i === 0 ? 0 : 1;
      definition[slot] = view.getUint8(at++) === 0 ? NULL_ELEMENT : ELEMENT;
      if (definition[slot] === NULL_ELEMENT) continue;
      const length = width || 4 + view.getUint32(at, true);
      const to = data.reserve(length);
      copyBytes(view, at, length, data.view, to);
      at += length;
      present++;
    }
  }
  const levels = [encodeRun(repetition, 1), encodeRun(definition, 2)];
  return { levels, data: data.bytes.subarray(0, data.length), values, present };
}

function assemble(width: number, definition: Uint8Array, data: Uint8Array): Column {
  const rows = definition.length;
  const isEven = width > 0 && data.length === width * rows && !definition.includes(0);
  return isEven
    ? new Column(data, evenOffsets(width, rows), width)
    : new Column(data, findCells(width, definition, data));
}

function findCells(width: number, definition: Uint8Array, data: Uint8Array): Uint32Array {
  const view = viewOf(data);
  const offsets = new Uint32Array(definition.length + 1);
  let at = 0;
  for (let row = 0; row < definition.length; row++) {
    if (definition[row] !== 0) at += width || 4 + view.getUint32(at, true);
    offsets[row + 1] = at;
  }
  if (at > data.length) throw new Error("a page is shorter than its values");
  return offsets;
}

function assembleList(width: number, repetition: Uint8Array, definition: Uint8Array, data: Uint8Array): Column {
  const elements = assemble(
    width,
    definition.map((level) => (level === ELEMENT ? 1 : 0)),
    data,
  );
  const out = new ColumnBuilder(data.length + 5 * definition.length);
  for (let slot = 0; slot < definition.length; out.endCell()) {
    let end = slot + 1;
    while (repetition[end] === 1) end++;
    if (definition[slot] !== NULL_LIST) {
      const at = out.reserve(4);
      out.view.setUint32(at, definition[slot] === EMPTY_LIST ? 0 : end - slot, true);
    }
    for (; slot < end; slot++) {
      if (definition[slot] < NULL_ELEMENT) continue;
      const length = elements.offsets[slot + 1] - elements.offsets[slot];
      const at = out.reserve(1 + length);
      out.bytes[at] = length === 0 ? 0 : 1;
      copyBytes(elements.view, elements.offsets[slot], length, out.view, at + 1);
    }
  }
  return out.column();
}
