import { createHash } from "node:crypto";

export const MONTH_NAMES = [
  "Janeiro",
  "Fevereiro",
  "Março",
  "Abril",
  "Maio",
  "Junho",
  "Julho",
  "Agosto",
  "Setembro",
  "Outubro",
  "Novembro",
  "Dezembro",
];

/** Lower case, with no accents, and one space for each run of punctuation or spaces. */
export function fold(text: string): string {
  return text
    .normalize("NFKD")
    .replace(/[\p{M}\p{Cf}]/gu, "")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}+]+/gu, " ")
    .trim();
}

export function clip(text: string | null, length: number): string {
  // Never half of a surrogate pair.
  return text && text.length > length ? `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, "")}…` : (text ?? "");
}

export function oneLine(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}

/** Drops the control characters that XML forbids, NUL among them, and ends lines with LF as XML does. */
export function withoutControls(text: string): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it removes
  return text.replace(/[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]/g, "").replace(/\r\n?/g, "\n");
}

export function sha256(...texts: string[]): string {
  const hash = createHash("sha256");
  for (const text of texts) hash.update(text).update("\0");
  return hash.digest("hex");
}

/** YYYY-MM-DD, if the calendar has that day. */
export function isoDate(year: number, month: number, day: number): string | undefined {
  const date = new Date(Date.UTC(year, month - 1, day));
  const exists = date.getUTCFullYear() === year && date.getUTCMonth() === month - 1 && date.getUTCDate() === day;
  return exists && year <= 9999 ? date.toISOString().slice(0, 10) : undefined;
}

/** Reads YYYY-MM-DD or DD/MM/YYYY. */
export function parseDay(text: string): string | undefined {
  const { year, month, day } =
    /^(?<year>\d{4})-(?<month>\d\d?)-(?<day>\d\d?)$/.exec(text.trim())?.groups ??
    /^(?<day>\d\d?)\/(?<month>\d\d?)\/(?<year>\d{4})$/.exec(text.trim())?.groups ??
    {};
  return isoDate(Number(year), Number(month), Number(day));
}

/** Appends to the list that `map` holds for `key`. */
export function append<Key, Value>(map: Map<Key, Value[]>, key: Key, value: Value): void {
  const list = map.get(key);
  if (list) list.push(value);
  else map.set(key, [value]);
}

/** Remembers what `read` gave for each text. */
export function memoize<T>(read: (text: string) => T): (text: string) => T {
  const known = new Map<string, T>();
  return (text) => {
    if (!known.has(text)) known.set(text, read(text));
    return known.get(text) as T;
  };
}

export function namingEncoding(encoding: string): string {
  return `pass --encoding ${encoding} (to make, ENCODING=${encoding})`;
}
