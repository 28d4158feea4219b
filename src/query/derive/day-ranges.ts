/**
 * No index can hold the day of a `timestamptz`, which depends on the time zone. But an instant lies near its day, so a
 * plain index on the instant serves a match with the day, given a range that is sure to be wide enough.
 */

import type { Column, Term } from "../tree/terms.js";
import { constantOf } from "./templates.js";

const DAYS_IN: Record<string, number | undefined> = {
  minute: 1,
  hour: 1,
  day: 1,
  week: 7,
  month: 31,
  quarter: 92,
  year: 366,
};

/** The column lies from `before` days before the term's value to `after` days after it. */
export interface DayRange {
  column: Column;
  before: number;
  after: number;
}

/** Undefined unless the term rounds a date or time down, or moves it to another zone. */
export function dayRangeOf(term: Term): DayRange | undefined {
  const range = rangeOf(term);
  // Two times of different types are compared in the session's zone, where a day may have 25 hours.
  return range && term.kind !== "column" ? { ...range, before: range.before + 1, after: range.after + 1 } : undefined;
}

function rangeOf(term: Term): DayRange | undefined {
  if (term.type.schema !== "pg_catalog" || !/^(date|timestamp(tz)?)$/.test(term.type.name)) return undefined;
  if (term.kind === "column") return { column: term, before: 0, after: 0 };
  if (term.kind !== "operation" || term.form !== "call" || term.name?.schema !== "pg_catalog") return undefined;
  const [first, second, third] = term.args;
  const wider = (inner: Term, before: number, after: number | undefined): DayRange | undefined => {
    const range = rangeOf(inner);
    return range && after !== undefined
      ? { ...range, before: range.before + before, after: range.after + after }
      : undefined;
  };
  if (!second)
    return term.name.name === term.type.name ? wider(first, 0, Number(term.type.name === "date")) : undefined;
  const word = third ? "" : (constantOf(first) ?? "");
  if (term.name.name === "date_trunc") return wider(second, 0, DAYS_IN[word.toLowerCase()]);
  // No two named zones are two days apart.
  return term.name.name === "timezone" && /^[a-z_/]+$/i.test(word) ? wider(second, 2, 2) : undefined;
}

/** The condition that `column`, as SQL, lies in the range around `value`. */
export function inDayRange({ before, after }: DayRange, column: string, value: string): string {
  return `${column} between ${value} - interval '${Number(before)} days' and ${value} + interval '${Number(after)} days'`;
}
