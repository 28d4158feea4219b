/**
 * Reads a file's statistics from the log, to skip files that cannot hold a value.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#per-file-statistics
 */

import type { Range, Rank } from "../../columnar/order.js";
import { parseTimestamp } from "../../columnar/text.js";
import { DAY } from "../../units.js";
import type { Add } from "../log/actions.js";
import { physicalName } from "../log/protocol.js";
import type { DataType, StructField } from "../log/schema.js";
import type { Snapshot } from "../log/snapshot.js";
import { FILE_SUFFIX } from "../schema/layout.js";
import { decimalScale } from "../schema/types.js";
import { sameValue, type Value } from "../schema/value.js";
import { partitionValue } from "./scan.js";

export interface Statistics {
  numRecords?: number;
  minValues?: Record<string, unknown>;
  maxValues?: Record<string, unknown>;
  nullCount?: Record<string, unknown>;
  tightBounds?: boolean;
  /** We wrote the file, so its bounds were rounded outwards, if at all. */
  native: boolean;
}

export function parseStatistics({ path, stats }: Add): Statistics {
  const native = path.endsWith(FILE_SUFFIX);
  try {
    return { ...JSON.parse(stats ?? "{}"), native };
  } catch {
    // Some writers put NaN there, which is not JSON. Statistics are optional.
    return { native };
  }
}

export function isInteger(type: DataType): boolean {
  return type === "byte" || type === "short" || type === "integer" || type === "long";
}

/** A range that holds all of a column's values, widened by what its writer may have rounded. Undefined if unknown. */
export function columnRange(
  { minValues, maxValues, native }: Statistics,
  column: string,
  type: DataType,
): Range | undefined {
  const [min, max] = [rankOf(type, minValues?.[column]), rankOf(type, maxValues?.[column])];
  if (min === undefined || max === undefined) return undefined;
  if (typeof min === "string" || typeof max === "string") {
    // The maximum may be a prefix, to which Spark appends U+FFFD, although some characters sort above that.
    return { min, max: native ? max : `${String(max).replace(/\xef\xbf\xbd$/, "")}\xff` };
  }
  if (type === "date" || (native && decimalScale(type) === undefined)) return { min, max };
  // Timestamps are truncated to milliseconds, and numbers have been through a double.
  const unit = isInteger(type) ? 0 : decimalScale(type) === undefined ? 1000 : 1;
  return { min: min - unit - Math.abs(min) * 1e-14, max: max + unit + Math.abs(max) * 1e-14 };
}

/** False only when the log shows that no row of the file has this value. */
export function mayHold(snapshot: Snapshot, add: Add, field: StructField, value: Value): boolean {
  if (snapshot.metadata.partitionColumns.includes(field.name)) {
    return sameValue(partitionValue(snapshot, add, field), value);
  }
  const range = columnRange(parseStatistics(add), physicalName(snapshot, field), field.type);
  const rank = rankOf(field.type, value);
  return !range || rank === undefined || !(rank < range.min || rank > range.max);
}

/** The rank that a cell with this value has: days, microseconds, or a decimal's unscaled units. */
function rankOf(type: DataType, value: unknown): Rank | undefined {
  if (value === null || value === undefined) return undefined;
  if (type === "string") return typeof value === "string" ? Buffer.from(value).toString("latin1") : undefined;
  const scale = isInteger(type) ? 0 : decimalScale(type);
  let rank = scale === undefined ? Number.NaN : Number.parseFloat(String(value)) * 10 ** scale;
  if (type === "date") rank = epochMs(value) / DAY;
  if (type === "timestamp" || type === "timestamp_ntz") rank = epochMs(value) * 1000;
  return Number.isNaN(rank) ? undefined : rank;
}

/** Whole milliseconds of a date or timestamp, with no zone read as UTC. NaN for anything else. */
export function epochMs(value: unknown): number {
  const nanos = parseTimestamp(String(value));
  return nanos === undefined ? Number.NaN : Number(nanos / 1_000_000n - (nanos % 1_000_000n < 0n ? 1n : 0n));
}
