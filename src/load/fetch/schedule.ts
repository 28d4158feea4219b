// Which files a run checks. A file is known by the first month that it covers, whatever the series' period.
import { type FileConfig, type Period, periodOf } from "../../config/files.js";
import { type Month, monthOf, monthRange, monthsBetween } from "../../io/months.js";

export interface MonthRange {
  /** Check every file from this month, or year. */
  from?: Month;
  /** Check no file after this month, or year. */
  to?: Month;
  /** Check every file, not only the window. */
  all?: boolean;
}

/** The month under which a single file is kept. Fixed, so that no change of settings loads it a second time. */
export const UNDATED: Month = "1970-01";

/** The first month of the file that covers `month`. */
export function firstMonthOf(period: Period, month: Month): Month {
  return period === "month" ? month : period === "year" ? `${month.slice(0, 4)}-01` : UNDATED;
}

/** How many months `instant` is past the last month that a file covers. A single file is always current. */
export function monthsPast(period: Period, file: Month, instant: Date): number {
  if (period === "single") return 0;
  return monthsBetween(period === "year" ? `${file.slice(0, 4)}-12` : file, monthOf(instant));
}

export function fillPattern(pattern: string, month: Month): string {
  const [yyyy, mm] = month.split("-");
  const parts: Record<string, string> = { yyyy, yy: yyyy.slice(2), mm, m: String(Number(mm)) };
  return pattern.replace(/\{(yyyy|yy|mm|m)\}/g, (_, part) => parts[part]);
}

/**
 * The files that a run asks about, oldest first. `checked` says when each was last compared, if it was loaded under
 * the current settings. A file is done once it has been checked after leaving the window, so a pause between runs
 * loses no revision.
 */
export function dueMonths(
  series: FileConfig,
  { from, to, all }: MonthRange,
  checked: Map<Month, Date>,
  now: Date,
): Month[] {
  const { since, until, window } = series;
  const period = periodOf(series);
  if (period === "single" || !since) return [UNDATED];
  const [earliest = since] = [...checked.keys()].sort();
  const first = from ?? (all && earliest < since ? earliest : since);
  const last = to ?? (until && until < monthOf(now) ? until : monthOf(now));
  const months = [...new Set(monthRange(first, last).map((month) => firstMonthOf(period, month)))];
  if (all || from || to) return months;
  return months.filter((month) => {
    const when = checked.get(month);
    return !when || monthsPast(period, month, when) < window;
  });
}
