import type { Column } from "./column.js";
import { type ColumnType, type Physical, physicalOf, type ScalarType } from "./types.js";

const TOP_BIT = 1 << 31;

/** Orders two cells of one column that are not null. */
type Comparator = (left: number, right: number) => number;

function comparator(type: ColumnType, { bytes, view, offsets }: Column): Comparator {
  const compareBytes = (a: number, aEnd: number, b: number, bEnd: number): number => {
    for (; a < aEnd && b < bEnd; a++, b++) if (bytes[a] !== bytes[b]) return bytes[a] - bytes[b];
    return aEnd - a - (bEnd - b);
  };
  switch (type.kind === "array" ? "BYTE_ARRAY" : physicalOf(type)) {
    case "BOOLEAN":
      return (a, b) => bytes[offsets[a]] - bytes[offsets[b]];
    case "INT32":
      return (a, b) => view.getInt32(offsets[a], true) - view.getInt32(offsets[b], true);
    case "INT64":
      return (a, b) =>
        view.getInt32(offsets[a] + 4, true) - view.getInt32(offsets[b] + 4, true) ||
        view.getUint32(offsets[a], true) - view.getUint32(offsets[b], true);
    case "FLOAT":
      return (a, b) => view.getFloat32(offsets[a], true) - view.getFloat32(offsets[b], true);
    case "DOUBLE":
      return (a, b) => view.getFloat64(offsets[a], true) - view.getFloat64(offsets[b], true);
    case "BYTE_ARRAY":
      return (a, b) => compareBytes(offsets[a] + 4, offsets[a + 1], offsets[b] + 4, offsets[b + 1]);
    case "FIXED_LEN_BYTE_ARRAY":
      return (a, b) =>
        view.getInt8(offsets[a]) - view.getInt8(offsets[b]) ||
        compareBytes(offsets[a], offsets[a + 1], offsets[b], offsets[b + 1]);
  }
}

/** The rows that hold the least and the greatest value. */
interface Extremes {
  min: number;
  max: number;
}

/** Undefined if all are null. */
export function extremes(type: ColumnType, column: Column): Extremes | undefined {
  const { offsets, rows, view } = column;
  let first = 0;
  while (first < rows && column.isNull(first)) first++;
  if (first === rows) return undefined;
  // Most of the work is on the commonest layouts, so those get loops of their own.
  const physical = type.kind === "array" ? undefined : physicalOf(type);
  if (physical === "INT32") return int32Extremes(view, offsets, first);
  if (physical === "INT64") return int64Extremes(view, offsets, first);
  if (physical === "BYTE_ARRAY") return bytesExtremes(view, offsets, first);
  if (physical === "BOOLEAN") return booleanExtremes(column, first);
  const compare = comparator(type, column);
  let [min, max] = [first, first];
  for (let row = first + 1; row < rows; row++) {
    if (offsets[row] === offsets[row + 1]) continue;
    if (compare(row, max) > 0) max = row;
    else if (compare(row, min) < 0) min = row;
  }
  return { min, max };
}

function int32Extremes(view: DataView, offsets: Uint32Array, first: number): Extremes {
  const found = { min: first, max: first };
  let low = view.getInt32(offsets[first], true);
  for (let row = first + 1, high = low; row < offsets.length - 1; row++) {
    if (offsets[row] === offsets[row + 1]) continue;
    const value = view.getInt32(offsets[row], true);
    if (value > high) found.max = row;
    if (value < low) found.min = row;
    high = Math.max(high, value);
    low = Math.min(low, value);
  }
  return found;
}

/** Each value is a signed high word, and a low word that is signed here by flipping its top bit. */
function int64Extremes(view: DataView, offsets: Uint32Array, first: number): Extremes {
  const found = { min: first, max: first };
  let minHigh = view.getInt32(offsets[first] + 4, true);
  let minLow = view.getInt32(offsets[first], true) ^ TOP_BIT;
  for (let row = first + 1, maxHigh = minHigh, maxLow = minLow; row < offsets.length - 1; row++) {
    if (offsets[row] === offsets[row + 1]) continue;
    const high = view.getInt32(offsets[row] + 4, true);
    const low = view.getInt32(offsets[row], true) ^ TOP_BIT;
    if (high > maxHigh || (high === maxHigh && low > maxLow)) {
      found.max = row;
      maxHigh = high;
      maxLow = low;
    } else if (high < minHigh || (high === minHigh && low < minLow)) {
      found.min = row;
      minHigh = high;
      minLow = low;
    }
  }
  return found;
}

function bytesExtremes(view: DataView, offsets: Uint32Array, first: number): Extremes {
  const found = { min: first, max: first };
  for (let row = first + 1; row < offsets.length - 1; row++) {
    if (offsets[row] === offsets[row + 1]) continue;
    if (compareByteArrays(view, offsets[row], offsets[found.max]) > 0) found.max = row;
    else if (compareByteArrays(view, offsets[row], offsets[found.min]) < 0) found.min = row;
  }
  return found;
}

/** Of the cells that start at `a` and `b` with their lengths. */
function compareByteArrays(view: DataView, a: number, b: number): number {
  const aLength = view.getInt32(a, true);
  const bLength = view.getInt32(b, true);
  const end = 4 + Math.min(aLength, bLength);
  let at = 4;
  while (at + 4 <= end && view.getInt32(a + at, true) === view.getInt32(b + at, true)) at += 4;
  while (at < end && view.getUint8(a + at) === view.getUint8(b + at)) at++;
  return at < end ? view.getUint8(a + at) - view.getUint8(b + at) : aLength - bLength;
}

function booleanExtremes(column: Column, first: number): Extremes {
  const { bytes, offsets, data } = column;
  const value = bytes[offsets[first]];
  let other = first;
  if (data.includes(1 - value)) while (column.isNull(other) || bytes[offsets[other]] === value) other++;
  return value === 0 ? { min: first, max: other } : { min: other, max: first };
}

/** The row numbers in the order of the given columns, nulls first. */
export function sortedRows(types: ColumnType[], columns: Column[], rows: number): Uint32Array {
  const comparators = columns.map((column, index) => comparator(types[index], column));
  // A plain array, because its sort is quick on the long sorted runs that compaction brings together.
  const order = Array.from({ length: rows }, (_, row) => row).sort((a, b) => {
    for (let i = 0; i < columns.length; i++) {
      const [aNull, bNull] = [columns[i].isNull(a), columns[i].isNull(b)];
      const difference = aNull || bNull ? Number(bNull) - Number(aNull) : comparators[i](a, b);
      if (difference) return difference;
    }
    return 0;
  });
  return Uint32Array.from(order);
}

/**
 * A value that `<` can compare, for ruling files and row groups out. Large integers are rounded, which keeps their
 * order but may make two equal, so a rank can only say "perhaps". Bytes become a Latin-1 string.
 */
export type Rank = number | string;

export interface Range {
  min: Rank;
  max: Rank;
}

const RANKS: Record<Physical, (value: Buffer, start: number, end: number) => Rank> = {
  BOOLEAN: (value, start) => value[start],
  INT32: (value, start) => value.readInt32LE(start),
  INT64: (value, start) => value.readInt32LE(start + 4) * 2 ** 32 + value.readUInt32LE(start),
  FLOAT: (value, start) => value.readFloatLE(start),
  DOUBLE: (value, start) => value.readDoubleLE(start),
  BYTE_ARRAY: (value, start, end) => value.toString("latin1", start, end),
  FIXED_LEN_BYTE_ARRAY: (value, start) => Number(readInt128(value, start)),
};

/** Whether ranks of this type can be trusted to rule anything out. NaN has no place among floats. */
export function isRanked(type: ColumnType): type is ScalarType {
  return type.kind !== "array" && type.kind !== "float" && type.kind !== "double";
}

/** The rank of a value as statistics hold it: a cell without its length. */
export function rankOfBound(type: ScalarType, bound: Buffer): Rank {
  return RANKS[physicalOf(type)](bound, 0, bound.length);
}

export function ranker(type: ScalarType, { bytes, offsets }: Column): (row: number) => Rank {
  const rank = RANKS[physicalOf(type)];
  const header = physicalOf(type) === "BYTE_ARRAY" ? 4 : 0;
  return (row) => rank(bytes, offsets[row] + header, offsets[row + 1]);
}

export function rangeOf(type: ScalarType, column: Column): Range | undefined {
  const rows = extremes(type, column);
  const rank = ranker(type, column);
  return rows && { min: rank(rows.min), max: rank(rows.max) };
}

export function readInt128(bytes: Buffer, at: number): bigint {
  return (bytes.readBigInt64BE(at) << 64n) | bytes.readBigUInt64BE(at + 8);
}
