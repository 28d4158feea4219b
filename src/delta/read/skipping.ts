import type { Add } from "../log/actions.js";
import { physicalName } from "../log/protocol.js";
import type { Snapshot } from "../log/snapshot.js";
import { decimalScale, type StructField } from "../schema/types.js";
import { sameValue, type Value } from "../schema/value.js";
import { partitionValue } from "./scan.js";

/** False only when the log shows that no row of the file has this value. Bounds come from any writer, so loosely. */
export function mayHold(snapshot: Snapshot, add: Add, field: StructField, value: Value): boolean {
  if (snapshot.metadata.partitionColumns.includes(field.name)) {
    return sameValue(partitionValue(snapshot, add, field), value);
  }
  const [min, max] = bounds(add, physicalName(snapshot, field));
  if (value === null || min === undefined || max === undefined) return true;
  const { type } = field;
  if (type === "string" && typeof min === "string" && typeof max === "string") {
    const text = String(value);
    const order = (bound: string): number => Buffer.compare(Buffer.from(text), Buffer.from(bound));
    // The maximum may have been cut short, and Spark then appends a character that is not always high enough.
    return order(min) >= 0 && (order(max) <= 0 || text.startsWith(max.replace(/\uFFFD$/, "")));
  }
  if (type === "date" || type === "timestamp" || type === "timestamp_ntz") {
    // Bounds are cut to milliseconds.
    return !(instant(value) < instant(min) - 1 || instant(value) > instant(max) + 1);
  }
  if (["byte", "short", "integer", "long"].includes(type as string) || decimalScale(type) !== undefined) {
    // Bounds have been through a double, here if not in the writer.
    const slack = Math.abs(Number(value)) * 1e-14;
    return !(Number(value) < Number(min) - slack || Number(value) > Number(max) + slack);
  }
  return true;
}

/** A column's least and greatest value as the statistics spell them; undefined where they do not. */
export function bounds({ stats }: Add, column: string): unknown[] {
  try {
    const { minValues, maxValues } = JSON.parse(stats ?? "{}");
    return [minValues?.[column] ?? undefined, maxValues?.[column] ?? undefined];
  } catch {
    return [];
  }
}

/** Epoch milliseconds, with no zone read as UTC; NaN, which excludes nothing, for anything else. */
export function instant(value: unknown): number {
  const text = String(value).replace(" ", "T");
  if (!/^\d{4}-/.test(text)) return Number.NaN;
  return Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text);
}
