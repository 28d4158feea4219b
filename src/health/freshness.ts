import type { TableConfig } from "../config/tables.js";
import { DAY, type Duration, HOUR, MINUTE, SECOND, type TimeUnit } from "../units.js";
import type { Activity, Freshness } from "./report.js";

export type FreshnessRule = NonNullable<TableConfig["freshness"]>;

/** By the unit of `every`. */
const TOLERANCES: Record<TimeUnit, number> = {
  millisecond: MINUTE,
  second: MINUTE,
  minute: 5 * MINUTE,
  hour: HOUR,
  day: DAY,
  week: 2 * DAY,
  month: 7 * DAY,
  quarter: 30 * DAY,
  year: 90 * DAY,
};

/** The greatest age that is not stale, in milliseconds. */
export function staleAfter({ every, tolerance }: FreshnessRule): number {
  return every.ms + (tolerance?.ms ?? TOLERANCES[every.unit]);
}

/** A table that has never had data has no age, and is stale. */
export function freshnessAt(rule: FreshnessRule, ageMs: number | null): Freshness {
  if (ageMs === null || ageMs > staleAfter(rule)) return "stale";
  return ageMs > rule.every.ms ? "watch" : "fresh";
}

/** The latest value of `freshness.column` that counts. Clocks and time zones differ a little; later is a typo. */
export function horizonAt(now: number, every: Duration): number {
  return now + Math.min(every.ms, DAY);
}

export function judge(
  rule: FreshnessRule | undefined,
  { newest, last_success }: Pick<Activity, "newest" | "last_success">,
  now: number,
): Pick<Activity, "freshness" | "age_seconds"> {
  const start = rule?.column ? newest : last_success;
  const age = start === null ? null : Math.max(0, now - Date.parse(start));
  return {
    freshness: rule ? freshnessAt(rule, age) : null,
    age_seconds: age === null ? null : Math.floor(age / SECOND),
  };
}
