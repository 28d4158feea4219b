// Which months a run checks.
import type { FileConfig } from "../../config/files.js";
import { type Month, monthOf, monthRange, monthsBetween } from "../../io/months.js";

export interface MonthRange {
  /** Check every month from this one. */
  from?: Month;
  /** Check no month after this one. */
  to?: Month;
  /** Check every month, not only the window. */
  all?: boolean;
}

/**
 * The months that a run asks about, oldest first. `checked` says when each month that was loaded under the current settings was last compared.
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
  const months = monthRange(first, last);
  if (all || from || to) return months;
  return months.filter((month) => {
    const when = checked.get(month);
    return !when || monthsBetween(month, monthOf(when)) < window;
  });
}
