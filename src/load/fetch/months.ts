import type { FileConfig } from "../../config/files.js";

/** A calendar month, as `2024-04`. Such strings sort by time. */
export type Month = string;

export interface MonthRange {
  /** Check every month from this one. */
  from?: Month;
  /** Check no month after this one. */
  to?: Month;
  /** Check every month, not only the window. */
  all?: boolean;
}

export function monthOf(instant: Date): Month {
  return instant.toISOString().slice(0, 7);
}

export function firstDay(month: Month): string {
  return `${month}-01`;
}

function ordinal(month: Month): number {
  return Number(month.slice(0, 4)) * 12 + Number(month.slice(5)) - 1;
}

export function monthsBetween(earlier: Month, later: Month): number {
  return ordinal(later) - ordinal(earlier);
}

export function addMonths(month: Month, count: number): Month {
  return monthOf(new Date(Date.UTC(0, ordinal(month) + count - 1900 * 12)));
}

export function fillPattern(pattern: string, month: Month): string {
  const [yyyy, mm] = month.split("-");
  const parts: Record<string, string> = { yyyy, yy: yyyy.slice(2), mm, m: String(Number(mm)) };
  return pattern.replace(/\{(yyyy|yy|mm|m)\}/g, (_, part) => parts[part]);
}

/**
 * The months that a run asks about, oldest first. `checked` says when each soundly loaded month was last compared.
 * A month is settled once it has been checked after leaving the window, so a pause between runs loses no revision.
 */
export function dueMonths(
  { since, until, window }: FileConfig,
  { from, to, all }: MonthRange,
  checked: Map<Month, Date>,
  now: Date,
): Month[] {
  const [earliest = since] = [...checked.keys()].sort();
  const first = from ?? (all && earliest < since ? earliest : since);
  const last = to ?? (until && until < monthOf(now) ? until : monthOf(now));
  const months = Array.from({ length: monthsBetween(first, last) + 1 }, (_, index) => addMonths(first, index));
  if (all || from || to) return months;
  return months.filter((month) => {
    const when = checked.get(month);
    return !when || monthsBetween(month, monthOf(when)) < window;
  });
}
