/**
 * Single values, from the text that Delta's log has to what manifests have: a partition's value as Avro holds it, and a
 * bound as bytes. https://iceberg.apache.org/spec/#binary-single-value-serialization
 */
import { NANOS_PER_DAY, parseDecimal, parseTimestamp } from "../../columnar/text.js";
import type { ScalarType } from "../../columnar/types.js";
import { parseValue } from "../schema/value.js";

/** Dates count days, and timestamps microseconds. A decimal is its unscaled value, in bytes of a fixed size. */
export type AvroValue = boolean | number | bigint | string | Buffer;

/** Undefined if the text is not of that type. */
export function avroValue(type: ScalarType, text: string): AvroValue | undefined {
  switch (type.kind) {
    case "decimal": {
      const units = parseDecimal(text, type.scale);
      return units === undefined ? undefined : twosComplement(units, decimalBytes(type.precision));
    }
    case "date":
    case "timestamp":
    case "timestamp_ntz": {
      const nanos = parseTimestamp(text);
      if (nanos === undefined) return undefined;
      return type.kind === "date" ? Number(nanos / NANOS_PER_DAY) : nanos / 1000n;
    }
    case "binary":
      return Buffer.from(text);
    default:
      return parseValue(type.kind, text) as AvroValue | undefined;
  }
}

/** The fewest that hold every value of this many digits. */
export function decimalBytes(precision: number): number {
  return Math.ceil(((10n ** BigInt(precision) - 1n).toString(2).length + 1) / 8);
}

export function boundBytes({ kind }: ScalarType, value: AvroValue, side: "lower" | "upper"): Buffer {
  if (kind === "decimal") return withoutSignExtension(value as Buffer);
  if (typeof value === "string" || typeof value === "object") return Buffer.from(value);
  if (typeof value === "boolean") return Buffer.of(Number(value));
  const bytes = Buffer.alloc(typeof value === "bigint" || kind === "double" ? 8 : 4);
  // Iceberg orders -0 below 0, and the log does not tell them apart.
  const float = value === 0 ? (side === "lower" ? -0 : 0) : Number(value);
  if (typeof value === "bigint") bytes.writeBigInt64LE(value);
  else if (kind === "double") bytes.writeDoubleLE(float);
  else if (kind === "float") bytes.writeFloatLE(float);
  else bytes.writeInt32LE(value);
  return bytes;
}

/** Orders two values of one type, neither of them NaN. */
export function compareValues({ kind }: ScalarType, a: AvroValue, b: AvroValue): number {
  if (typeof a !== "string" && typeof a !== "object") return a < b ? -1 : Number(a > b);
  const [left, right] = [Buffer.from(a), Buffer.from(b as typeof a)];
  return (kind === "decimal" && left.readInt8() - right.readInt8()) || Buffer.compare(left, right);
}

function twosComplement(units: bigint, size: number): Buffer {
  const hex = BigInt.asUintN(8 * size, units).toString(16);
  return Buffer.from(hex.padStart(2 * size, "0"), "hex");
}

function withoutSignExtension(bytes: Buffer): Buffer {
  let start = 0;
  while (start + 1 < bytes.length && bytes.readInt8(start) === bytes.readInt8(start + 1) >> 7) start++;
  return bytes.subarray(start);
}
