/** A calendar month, as `2024-04`. Such strings sort by time. */
export type Month = string;

/** Reads `2024-04`; undefined for anything else. */
export function parseMonth(input: string): Month | undefined {
  return /^[12]\d{3}-(0[1-9]|1[0-2])$/.test(input) ? input : undefined;
}

/** In UTC. */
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

/** Both ends included; empty if `last` comes before `first`. */
export function monthRange(first: Month, last: Month): Month[] {
  return Array.from({ length: monthsBetween(first, last) + 1 }, (_, index) => addMonths(first, index));
}
