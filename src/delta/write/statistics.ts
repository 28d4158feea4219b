/** Makes a file's statistics for the log from its footer. */
import { type Rank, rankOfBound } from "../../columnar/order.js";
import { decimalText } from "../../columnar/text.js";
import { physicalOf, type ScalarType } from "../../columnar/types.js";
import { readScalar } from "../../columnar/values.js";
import { type Bounds, mayBeTruncated } from "../../parquet/native/bounds.js";
import type { Footer } from "../../parquet/native/footer.js";
import { INDEXED_COLUMNS } from "../log/statistics-columns.js";

/** Some readers take a decimal's bound through a double, which holds this many digits. */
const DOUBLE_DIGITS = 15;

/** Of the first columns and `key`. Built as text, since a long or a decimal may not fit a JavaScript number. */
export function encodeStatistics({ fields, rowGroups }: Footer, key: string[], partitionBy: string[] = []): string {
  const [mins, maxes, nulls]: string[][] = [[], [], []];
  let tight = true;
  const described = [...fields.entries()].filter(([, { name }]) => !partitionBy.includes(name));
  for (const [place, [index, { name, type }]] of described.entries()) {
    if (type.kind === "array" || (place >= INDEXED_COLUMNS && !key.includes(name))) continue;
    const chunks = rowGroups.map((group) => group.chunks[index]);
    const member = `${JSON.stringify(name)}:`;
    nulls.push(member + chunks.reduce((sum, chunk) => sum + chunk.nulls, 0));
    const bounds = chunks.filter((chunk) => chunk.nulls < chunk.values).map((chunk) => chunk.bounds);
    if (bounds.length === 0 || bounds.includes(undefined)) continue;
    const { min, max } = enclosing(type, bounds as Bounds[]);
    const [low, high] = [boundJson(type, min, "min"), boundJson(type, max, "max")];
    if (low === undefined || high === undefined) continue;
    mins.push(member + low);
    maxes.push(member + high);
    tight &&= isExact(type, min) && isExact(type, max);
  }
  const rows = rowGroups.reduce((sum, group) => sum + group.rows, 0);
  const stats = `{"numRecords":${rows},"minValues":{${mins}},"maxValues":{${maxes}},"nullCount":{${nulls}}}`;
  return tight ? stats : withWideBounds(stats);
}

/** The same statistics, marked as bounds that no row need reach: they were rounded, or a deletion vector hides rows. */
export function withWideBounds(stats: string): string {
  return stats.endsWith('"tightBounds":false}') ? stats : `${stats.slice(0, -1)},"tightBounds":false}`;
}

/** Whether the log gets the very value that a row holds. */
function isExact(type: ScalarType, bound: Buffer): boolean {
  if (type.kind === "string") return !mayBeTruncated(bound);
  if (type.kind === "decimal") return decimalBound(type, bound, "min") === decimalBound(type, bound, "max");
  return !type.kind.startsWith("timestamp") || bound.readBigInt64LE() % 1000n === 0n;
}

function enclosing(type: ScalarType, all: Bounds[]): Bounds {
  const exact = (bound: Buffer): Rank | bigint =>
    physicalOf(type) === "INT64" ? bound.readBigInt64LE() : rankOfBound(type, bound);
  return all.reduce((a, b) => ({
    min: exact(b.min) < exact(a.min) ? b.min : a.min,
    max: exact(b.max) > exact(a.max) ? b.max : a.max,
  }));
}

function boundJson(type: ScalarType, bound: Buffer, side: "min" | "max"): string | undefined {
  switch (type.kind) {
    case "boolean":
    case "binary":
      return undefined;
    case "string":
      return JSON.stringify(bound.toString());
    case "float":
    case "double":
      // Trino fails to write a checkpoint if a float looks like an integer.
      return String(readScalar(type, bound, 0)).replace(/^-?\d+$/, "$&.0");
    case "decimal":
      return decimalBound(type, bound, side);
    case "date":
    case "timestamp":
    case "timestamp_ntz": {
      const text = type.kind === "date" ? String(readScalar(type, bound, 0)) : millisecondBound(bound, side);
      return /^\d{4}-/.test(text) ? `"${type.kind === "timestamp_ntz" ? text.slice(0, -1) : text}"` : undefined;
    }
    default:
      return String(readScalar(type, bound, 0));
  }
}

/** Rounded outwards to the digits of a double; undefined if its whole part has more, or it then overflows the type. */
function decimalBound(type: ScalarType & { kind: "decimal" }, bound: Buffer, side: "min" | "max"): string | undefined {
  const digitsOf = (value: bigint): number => String(value).replace("-", "").length;
  const units = BigInt(String(readScalar(type, bound, 0)).replace(".", ""));
  const excess = Math.max(0, digitsOf(units) - DOUBLE_DIGITS);
  const step = 10n ** BigInt(excess);
  const floor = units - (((units % step) + step) % step);
  const rounded = side === "min" || floor === units ? floor : floor + step;
  return excess > type.scale || digitsOf(rounded) > type.precision ? undefined : decimalText(rounded, type.scale);
}

/** Rounded outwards: not every reader allows for a maximum that was cut to milliseconds. */
function millisecondBound(bound: Buffer, side: "min" | "max"): string {
  const micros = bound.readBigInt64LE() + (side === "max" ? 999n : 0n);
  return new Date(Number(micros / 1000n - (micros % 1000n < 0n ? 1n : 0n))).toISOString();
}
