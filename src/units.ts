const BYTES: Record<string, number> = { b: 1, kb: 2 ** 10, mb: 2 ** 20, gb: 2 ** 30, tb: 2 ** 40 };

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const MILLISECONDS = {
  millisecond: 1,
  second: SECOND,
  minute: MINUTE,
  hour: HOUR,
  day: DAY,
  week: 7 * DAY,
  month: 30 * DAY,
  quarter: 90 * DAY,
  year: 365 * DAY,
} as const;

export type TimeUnit = keyof typeof MILLISECONDS;

const ABBREVIATIONS: Record<string, TimeUnit> = {
  ms: "millisecond",
  s: "second",
  sec: "second",
  m: "minute",
  min: "minute",
  h: "hour",
  d: "day",
  w: "week",
  mo: "month",
  y: "year",
};

/** A length of time as the user wrote it. In `ms` a month is 30 days; `count` and `unit` serve calendar arithmetic. */
export interface Duration {
  count: number;
  unit: TimeUnit;
  ms: number;
}

/** What to write in place of `6M`, which is months in some tools and minutes in others; undefined for other text. */
export function ambiguityOf(text: string): string | undefined {
  const [match, count = "1"] = /^(\d+(?:\.\d+)?)?\s*M$/.exec(text.trim()) ?? [];
  return match && `"${text}" is ambiguous; write "${count} months" or "${count} minutes"`;
}

/** Reads `7d`, `2 months` or `day`; undefined for anything else. */
export function parseDuration(text: string): Duration | undefined {
  if (ambiguityOf(text)) return undefined;
  const [, digits = "1", word] = /^(\d+(?:\.\d+)?)?\s*([a-z]+)$/.exec(text.trim().toLowerCase()) ?? [];
  if (!word) return undefined;
  const unit = Object.hasOwn(ABBREVIATIONS, word) ? ABBREVIATIONS[word] : (word.replace(/s$/, "") as TimeUnit);
  if (!Object.hasOwn(MILLISECONDS, unit)) return undefined;
  return { count: Number(digits), unit, ms: Number(digits) * MILLISECONDS[unit] };
}

/** Reads `1GB` or `512 kB`, in powers of 1024 as Postgres does; undefined for anything else. */
export function parseBytes(text: string): number | undefined {
  const [, digits, unit = "b"] = /^(\d+(?:\.\d+)?)\s*([kmgt]?b)?$/.exec(text.trim().toLowerCase()) ?? [];
  return digits === undefined ? undefined : Math.round(Number(digits) * BYTES[unit]);
}

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function formatDuration(ms: number): string {
  if (ms < SECOND) return `${Math.round(ms)} ms`;
  if (ms < 2 * MINUTE) return `${Number((ms / SECOND).toFixed(1))} s`;
  if (ms < 2 * HOUR) return `${Math.round(ms / MINUTE)} min`;
  if (ms < 2 * DAY) return `${Math.round(ms / HOUR)} h`;
  return `${Math.round(ms / DAY)} days`;
}

/** `1,234`. Intl would do, but loading it costs a short run a tenth of its time. */
export function formatCount(count: number): string {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** `1 row`, `2 rows`. */
export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** `a, b, c`, or `a, b and 1,200 more`. */
export function listSome(names: string[], most = 10): string {
  const more = names.length - most;
  return names.slice(0, most).join(", ") + (more > 0 ? ` and ${formatCount(more)} more` : "");
}
