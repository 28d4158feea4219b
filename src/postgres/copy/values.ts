/** Postgres's binary forms into cells. No value becomes a JavaScript number unless it fits one exactly. */
import { type ColumnBuilder, copyBytes } from "../../columnar/column.js";
import { type ColumnType, type ScalarType, widthOf } from "../../columnar/types.js";
import { writeInteger } from "../../columnar/values.js";

export interface Wire {
  bytes: Buffer;
  view: DataView;
}

/** Why a value could not be kept as it is, mildest first. */
const MISFITS = [
  "infinite",
  "rounded",
  "lower bound",
  "out of range",
  "NaN",
  "infinite number",
  "empty",
  "too large",
  "multi-dimensional",
] as const;

export type Misfit = (typeof MISFITS)[number];

/** Adds the value to the open cell; adding nothing makes it null. */
export type ValueDecoder = (wire: Wire, at: number, length: number, out: ColumnBuilder) => Misfit | undefined;

/** Postgres counts from 2000, Delta from 1970. */
export const EPOCH_DAYS = 10_957;
export const EPOCH_HIGH = 220_417;
export const EPOCH_LOW = 993_517_568;
/** Below this high word, within some 1,300 years of 2000, a timestamp needs no bigint and no range check. */
export const ORDINARY_HIGH = 1e7;

export const FIRST_DAY = -719_162;
export const LAST_DAY = 2_932_896;
const DAY_MICROS = 86_400_000_000n;
const FIRST_INSTANT = BigInt(FIRST_DAY) * DAY_MICROS;
const LAST_INSTANT = BigInt(LAST_DAY + 1) * DAY_MICROS - 1n;

const POWERS_OF_TEN = Array.from({ length: 16 }, (_, power) => Number(`1e${power}`));

export function valueDecoder(type: ColumnType, { partition = false } = {}): ValueDecoder {
  switch (type.kind) {
    case "boolean":
      return boolean;
    case "short":
      return ({ view }, at, _, out) => int32(view.getInt16(at), out);
    case "integer":
    case "float":
      return ({ view }, at, _, out) => int32(view.getInt32(at), out);
    case "long":
    case "double":
      return ({ view }, at, _, out) => int64(view.getInt32(at), view.getInt32(at + 4), out);
    case "string":
    case "binary":
      // The log cannot tell an empty partition value from null.
      return partition ? (wire, at, length, out) => (length === 0 ? "empty" : bytes(wire, at, length, out)) : bytes;
    case "date":
      return date;
    case "timestamp":
    case "timestamp_ntz":
      return timestamp;
    case "decimal":
      return decimal(widthOf(type), type.precision, type.scale);
    case "array":
      return array(type.element);
  }
}

function int32(value: number, out: ColumnBuilder): undefined {
  const at = out.reserve(4);
  out.view.setInt32(at, value, true);
}

function int64(high: number, low: number, out: ColumnBuilder): undefined {
  const at = out.reserve(8);
  out.view.setInt32(at, low, true);
  out.view.setInt32(at + 4, high, true);
}

function boolean(wire: Wire, at: number, _: number, out: ColumnBuilder): undefined {
  const to = out.reserve(1);
  out.bytes[to] = wire.bytes[at];
}

function bytes(wire: Wire, at: number, length: number, out: ColumnBuilder): undefined {
  const to = out.reserve(4 + length);
  out.view.setUint32(to, length, true);
  copyBytes(wire.view, at, length, out.view, to + 4);
}

function date({ view }: Wire, at: number, _: number, out: ColumnBuilder): Misfit | undefined {
  const raw = view.getInt32(at);
  const day = raw + EPOCH_DAYS;
  if (day >= FIRST_DAY && day <= LAST_DAY) return int32(day, out);
  if (raw !== 2 ** 31 - 1 && raw !== -(2 ** 31)) return "out of range";
  int32(raw > 0 ? LAST_DAY : FIRST_DAY, out);
  return "infinite";
}

function timestamp({ view }: Wire, at: number, _: number, out: ColumnBuilder): Misfit | undefined {
  const high = view.getInt32(at);
  if (high > -ORDINARY_HIGH && high < ORDINARY_HIGH) {
    const low = view.getUint32(at + 4) + EPOCH_LOW;
    return int64(high + EPOCH_HIGH + (low >= 2 ** 32 ? 1 : 0), low, out);
  }
  const raw = view.getBigInt64(at);
  const infinite = raw === 2n ** 63n - 1n || raw === -(2n ** 63n);
  const instant = infinite ? (raw > 0 ? LAST_INSTANT : FIRST_INSTANT) : raw + BigInt(EPOCH_DAYS) * DAY_MICROS;
  if (instant < FIRST_INSTANT || instant > LAST_INSTANT) return "out of range";
  writeInteger(8, instant, out);
  return infinite ? "infinite" : undefined;
}

/** A numeric is a count, a weight, a sign and a scale, then digits in base 10,000. It rounds as Postgres does. */
function decimal(width: number, precision: number, scale: number): ValueDecoder {
  const limit = 10n ** BigInt(precision);
  const smallLimit = Number(limit);
  return ({ view }, at, _, out) => {
    const count = view.getUint16(at);
    const sign = view.getUint16(at + 4);
    if (sign >= 0xc000) return sign === 0xc000 ? "NaN" : "infinite number";
    const small = smallUnits(view, at, scale);
    if (Math.abs(small) < smallLimit) return smallDecimal(width, small, out);
    const shift = 4 * (view.getInt16(at + 2) + 1 - count) + scale;
    let digits = 0n;
    for (let i = 0; i < count; i++) digits = digits * 10_000n + BigInt(view.getUint16(at + 8 + 2 * i));
    const factor = 10n ** BigInt(Math.abs(shift));
    const units = shift < 0 ? (digits + factor / 2n) / factor : digits * factor;
    if (units >= limit) return "too large";
    writeInteger(width, sign === 0 ? units : -units, out);
    return shift < 0 && digits % factor !== 0n ? "rounded" : undefined;
  };
}

/** The numeric at `at` times ten to the `scale`, if that is an integer of up to 15 digits; else NaN. */
export function smallUnits(view: DataView, at: number, scale: number): number {
  const count = view.getUint16(at);
  const sign = view.getUint16(at + 4);
  const shift = 4 * (view.getInt16(at + 2) + 1 - count) + scale;
  if (sign >= 0xc000 || count > 3 || 4 * count + shift > 15 || shift < -15) return Number.NaN;
  let units = 0;
  for (let i = 0; i < count; i++) units = units * 10_000 + view.getUint16(at + 8 + 2 * i);
  units = shift < 0 ? units / POWERS_OF_TEN[-shift] : units * POWERS_OF_TEN[shift];
  if (Math.floor(units) !== units) return Number.NaN;
  return sign === 0 ? units : -units;
}

function smallDecimal(width: number, units: number, out: ColumnBuilder): undefined {
  if (width === 4) return int32(units, out);
  const high = Math.floor(units / 2 ** 32);
  if (width === 8) return int64(high, units, out);
  // Sixteen bytes are big-endian.
  const at = out.reserve(16);
  out.view.setInt32(at, high >> 31);
  out.view.setInt32(at + 4, high >> 31);
  out.view.setInt32(at + 8, high);
  out.view.setInt32(at + 12, units);
}

/** An array is its dimensions, flags and element type, a size and lower bound for each dimension, then its fields. */
function array(element: ScalarType): ValueDecoder {
  const decode = valueDecoder(element);
  return (wire, start, _, out) => {
    const dimensions = wire.view.getInt32(start);
    if (dimensions > 1) return "multi-dimensional";
    const count = dimensions === 0 ? 0 : wire.view.getInt32(start + 12);
    int32(count, out);
    let misfit: Misfit | undefined = count > 0 && wire.view.getInt32(start + 16) !== 1 ? "lower bound" : undefined;
    for (let i = 0, at = start + 20; i < count; i++) {
      const length = wire.view.getInt32(at);
      const flag = out.reserve(1);
      const found = length >= 0 ? decode(wire, at + 4, length, out) : undefined;
      // One misfit stands for the array, and a milder one must not hide another.
      if (found && (!misfit || MISFITS.indexOf(found) > MISFITS.indexOf(misfit))) misfit = found;
      out.bytes[flag] = out.length > flag + 1 ? 1 : 0;
      at += 4 + Math.max(0, length);
    }
    return misfit;
  };
}
