/** Single cells to and from JavaScript values. This is the slow way in and out: messages, partitions, foreign files. */
import { Column, ColumnBuilder } from "./column.js";
import { readInt128 } from "./order.js";
import { dateText, decimalText, NANOS_PER_DAY, parseDecimal, parseTimestamp, timestampText } from "./text.js";
import { type ColumnType, columnTypeText, type Field, physicalOf, type ScalarType, widthOf } from "./types.js";

/** Exact: a long is a bigint; decimals, dates and timestamps are text. */
export type CellValue = null | boolean | number | bigint | string | Uint8Array | CellValue[];

export function valueAt(type: ColumnType, column: Column, row: number): CellValue {
  if (column.isNull(row)) return null;
  const cell = column.cell(row);
  if (type.kind !== "array") return readScalar(type, cell, 0);
  const width = widthOf(type.element);
  let at = 4;
  return Array.from({ length: cell.readUInt32LE(0) }, () => {
    if (cell[at++] === 0) return null;
    const value = readScalar(type.element, cell, at);
    at += width || 4 + cell.readUInt32LE(at);
    return value;
  });
}

/** The value as Postgres would accept it. */
export function textAt(type: ColumnType, column: Column, row: number): string | null {
  return column.isNull(row) ? null : asText(valueAt(type, column, row));
}

/** `id = 7`, or `(a, b) = (1, x)`, for messages. */
export function describeKey(fields: Field[], columns: Column[], row: number): string {
  const names = fields.map(({ name }) => name).join(", ");
  const values = fields.map(({ type }, index) => textAt(type, columns[index], row)?.slice(0, 200) ?? "null").join(", ");
  return fields.length === 1 ? `${names} = ${values}` : `(${names}) = (${values})`;
}

export function asText(value: CellValue): string {
  if (value instanceof Uint8Array) return `\\x${Buffer.from(value).toString("hex")}`;
  if (!Array.isArray(value)) return Object.is(value, -0) ? "-0" : String(value);
  return `{${value.map((item) => (item === null ? "NULL" : `"${asText(item).replace(/["\\]/g, "\\$&")}"`)).join(",")}}`;
}

export function readScalar(type: ScalarType, bytes: Buffer, at: number): CellValue {
  switch (type.kind) {
    case "boolean":
      return bytes[at] === 1;
    case "short":
    case "integer":
      return bytes.readInt32LE(at);
    case "long":
      return bytes.readBigInt64LE(at);
    case "float":
      return bytes.readFloatLE(at);
    case "double":
      return bytes.readDoubleLE(at);
    case "string":
      return bytes.toString("utf8", at + 4, at + 4 + bytes.readUInt32LE(at));
    case "binary":
      return bytes.subarray(at + 4, at + 4 + bytes.readUInt32LE(at));
    case "date":
      return dateText(bytes.readInt32LE(at));
    case "timestamp":
      return `${timestampText(bytes.readBigInt64LE(at) * 1000n)}Z`;
    case "timestamp_ntz":
      return timestampText(bytes.readBigInt64LE(at) * 1000n);
    case "decimal": {
      const width = widthOf(type);
      const units =
        width === 4 ? bytes.readInt32LE(at) : width === 8 ? bytes.readBigInt64LE(at) : readInt128(bytes, at);
      return decimalText(BigInt(units), type.scale);
    }
  }
}

/** Throws a `TypeError` for a value that the type cannot hold exactly. */
export function columnOf(type: ColumnType, values: readonly unknown[]): Column {
  const builder = new ColumnBuilder(64, values.length);
  for (const value of values) {
    if (value !== null && value !== undefined) writeValue(type, value, builder);
    builder.endCell();
  }
  return builder.column();
}

export function constant(type: ColumnType, value: unknown, rows: number): Column {
  return Column.repeat(columnOf(type, [value]).cell(0), rows);
}

function writeValue(type: ColumnType, value: unknown, out: ColumnBuilder): void {
  if (type.kind !== "array") {
    writeScalar(type, value, out);
    return;
  }
  if (!Array.isArray(value)) throw misfit(type, value);
  const at = out.reserve(4);
  out.view.setUint32(at, value.length, true);
  for (const item of value) {
    const flag = out.reserve(1);
    out.bytes[flag] = item === null ? 0 : 1;
    if (item !== null) writeScalar(type.element, item, out);
  }
}

function writeScalar(type: ScalarType, value: unknown, out: ColumnBuilder): void {
  const physical = physicalOf(type);
  if (physical === "BYTE_ARRAY") {
    if (type.kind === "string" ? typeof value !== "string" : !(value instanceof Uint8Array)) throw misfit(type, value);
    // Half of a surrogate pair has no UTF-8.
    if (typeof value === "string" && /\p{Surrogate}/u.test(value)) throw misfit(type, value);
    const bytes = typeof value === "string" ? Buffer.from(value) : (value as Uint8Array);
    const at = out.reserve(4 + bytes.length);
    out.view.setUint32(at, bytes.length, true);
    out.bytes.set(bytes, at + 4);
  } else if (physical === "BOOLEAN" || physical === "FLOAT" || physical === "DOUBLE") {
    if (typeof value !== (physical === "BOOLEAN" ? "boolean" : "number")) throw misfit(type, value);
    if (physical === "FLOAT" && Number.isFinite(value) && !Number.isFinite(Math.fround(value as number)))
      throw misfit(type, value);
    const at = out.reserve(widthOf(type));
    if (physical === "BOOLEAN") out.bytes[at] = Number(value);
    else if (physical === "FLOAT") out.view.setFloat32(at, Number(value), true);
    else out.view.setFloat64(at, Number(value), true);
  } else if ((type.kind === "long" || type.kind === "integer") && typeof value === "number" && value === (value | 0)) {
    // The usual keys, of which there may be very many, need no bigint.
    const at = out.reserve(widthOf(type));
    out.view.setInt32(at, value, true);
    if (type.kind === "long") out.view.setInt32(at + 4, value >> 31, true);
  } else {
    const integer = integerOf(type, value);
    const bits = type.kind === "short" ? 16 : 8 * widthOf(type);
    if (integer === undefined || BigInt.asIntN(bits, integer) !== integer) throw misfit(type, value);
    writeInteger(widthOf(type), integer, out);
  }
}

/** Four and eight bytes are little-endian; sixteen, for wide decimals, are big-endian. */
export function writeInteger(width: number, value: bigint, out: ColumnBuilder): void {
  const at = out.reserve(width);
  if (width === 4) out.view.setInt32(at, Number(value), true);
  else if (width === 8) out.view.setBigInt64(at, value, true);
  else {
    out.view.setBigInt64(at, value >> 64n);
    out.view.setBigUint64(at + 8, BigInt.asUintN(64, value));
  }
}

function integerOf(type: ScalarType, value: unknown): bigint | undefined {
  if (type.kind === "short" || type.kind === "integer" || type.kind === "long")
    return typeof value === "bigint" || Number.isSafeInteger(value) ? BigInt(value as number) : undefined;
  const text = value instanceof Date ? value.toISOString() : String(value);
  if (type.kind === "decimal") {
    const units = parseDecimal(text, type.scale);
    return units !== undefined && (units < 0 ? -units : units) < 10n ** BigInt(type.precision) ? units : undefined;
  }
  const nanos = parseTimestamp(text);
  const unit = type.kind === "date" ? NANOS_PER_DAY : 1000n;
  return nanos !== undefined && nanos % unit === 0n ? nanos / unit : undefined;
}

function misfit(type: ColumnType, value: unknown): TypeError {
  return new TypeError(`${String(value).slice(0, 60)} (${typeof value}) does not fit ${columnTypeText(type)}`);
}
