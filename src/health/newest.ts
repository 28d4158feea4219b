/** The newest value of a lake table's column, reading as few files as the log allows. */

import { safeColumnName } from "../columnar/names.js";
import type { Add } from "../delta/log/actions.js";
import { physicalName } from "../delta/log/protocol.js";
import type { StructField } from "../delta/log/schema.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { fieldNamed, partitionValue, scanFile } from "../delta/read/scan.js";
import { columnRange, epochMs, parseStatistics } from "../delta/read/statistics.js";
import { closingColumn, holdings, keepOf } from "../delta/schema/keep.js";
import { FILE_SUFFIX } from "../delta/schema/layout.js";
import { typeName } from "../delta/schema/types.js";
import { Pg2DeltaError } from "../errors.js";
import type { Storage } from "../storage/storage.js";
import { DAY } from "../units.js";

/** Epoch milliseconds, on either side of a horizon. The answer holds for any horizon between the two. */
export interface Newest {
  /** The greatest value up to the horizon. */
  newest: number | null;
  /** No value lies between the horizon and this; null if none lies beyond it at all. */
  next: number | null;
}

interface Span {
  add: Add;
  min: number;
  max: number;
  /** Whether a live row is known to hold `max`. */
  attained: boolean;
}

export async function findNewest(
  storage: Storage,
  snapshot: Snapshot,
  column: string,
  horizon: number,
): Promise<Newest> {
  const field = timeField(snapshot, column);
  let [newest, next] = [-Infinity, Infinity];
  const see = (value: number): void => {
    if (value > horizon) next = Math.min(next, value);
    else if (value > newest) newest = value;
  };
  // Past rows do not count, unless it is their end that is asked for.
  const closing = closingColumn(keepOf(snapshot.metadata));
  const closedAt = closing === field.name ? undefined : closing;
  const spans = snapshot.files
    .filter((add) => holdings(add, closedAt) !== "past")
    .flatMap((add) => spanOf(snapshot, add, field) ?? []);
  for (const { add, min, max, attained } of spans.sort((a, b) => b.max - a.max || 0)) {
    if (max <= newest) break;
    if (min > horizon) see(min);
    else if (attained && max <= horizon && holdings(add, closedAt) === "current") see(max);
    else {
      for await (const { columns } of scanFile(storage, snapshot, add, [field.name, ...(closedAt ? [closedAt] : [])])) {
        const [values, closed] = columns;
        for (const [row, value] of values.entries()) if (value !== null && !closed?.[row]) see(epochMs(value));
      }
    }
  }
  return { newest: Number.isFinite(newest) ? newest : null, next: Number.isFinite(next) ? next : null };
}

function timeField(snapshot: Snapshot, column: string): StructField {
  const field = fieldNamed(snapshot, safeColumnName(column));
  if (["date", "timestamp", "timestamp_ntz"].includes(typeName(field.type))) return field;
  throw new Pg2DeltaError("CONFIG_INVALID", `freshness.column ${column} has the type ${typeName(field.type)}`, {
    remedy: "Name a date or timestamp column, or leave the setting out.",
  });
}

/** Undefined for a file that has only nulls. Statistics round timestamps, count deleted rows, and may be absent. */
function spanOf(snapshot: Snapshot, add: Add, field: StructField): Span | undefined {
  const intact = !add.deletionVector;
  if (snapshot.metadata.partitionColumns.includes(field.name)) {
    const value = epochMs(partitionValue(snapshot, add, field));
    return Number.isNaN(value) ? undefined : { add, min: value, max: value, attained: intact };
  }
  const statistics = parseStatistics(add);
  const range = columnRange(statistics, physicalName(snapshot, field), field.type);
  const isDate = field.type === "date";
  const [min, max] = [range?.min, range?.max].map((rank) => (isDate ? Number(rank) * DAY : Number(rank) / 1000));
  if (!(min <= max)) return { add, min: -Infinity, max: Infinity, attained: false };
  // In our files, only timestamps and text are ever widened.
  const tight = statistics.tightBounds !== false || add.path.endsWith(FILE_SUFFIX);
  return { add, min: Math.floor(min), max, attained: isDate && intact && tight };
}
