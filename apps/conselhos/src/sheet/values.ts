import { DAY } from "pg2delta/kit";
import { fold, isoDate, MONTH_NAMES, oneLine } from "../text.js";
import { type Cell, textOf } from "./grid.js";

const FIRST_YEAR = 1930;
const MONTHS = [
  MONTH_NAMES.map(fold),
  "january february march april may june july august september october november december".split(" "),
];
const TIME = /(?:,?\s+|T)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]m|z|[+-]\d\d:?\d\d)?$/i;
const NUMERIC_DATE = /^(\d\d?)\s*[/.-]\s*(\d\d?)\s*[/.-]\s*(\d{4}|\d\d)$/;

export type DateOrder = "dmy" | "mdy" | "ymd" | "ydm";

const PARTS = { d: /^(dd?|dia|day)$/, m: /^(mm?|mes|month)$/, y: /^(a|aa|aaaa|ano|y|yy|yyyy|year)$/ };

/** The order that a header states, as `DATA (MÊS/DIA/ANO)` and `Data (mm/dd)` do. */
export function statedOrder(header: string): DateOrder | undefined {
  const letters = fold(header)
    .replace(/(?<=^| )(dd|mm|aaaa|yyyy|aa|yy)(dd|mm)(aaaa|yyyy|aa|yy|dd|mm)\b/, "$1 $2 $3")
    .replace(/ (e|de) /g, " ")
    .split(" ")
    .map((word) => Object.entries(PARTS).find(([, pattern]) => pattern.test(word))?.[0] ?? "-");
  const order = /dmy|mdy|ymd|ydm|dm|md/.exec(letters.join(""))?.[0];
  return order?.padEnd(3, "y") as DateOrder | undefined;
}

/** The day of an Excel serial. */
function serialToDate(serial: number): string | undefined {
  const date = new Date(Date.UTC(1899, 11, 30) + Math.floor(serial + 1e-8) * DAY);
  return isoDate(date.getUTCFullYear(), date.getUTCMonth() + 1, date.getUTCDate());
}

/** Reads a date cell, a serial, or text: in `order`, else day first, year first, or with the month in words. */
export function readDate(cell: Cell | undefined, order?: DateOrder): string | undefined {
  const date = typeof cell === "object" ? cell.date : parseDate(bare(cell), order);
  // Beyond these, it is a typo, or a year or an act's number mistaken for a serial.
  const year = Number(date?.slice(0, 4));
  return year >= FIRST_YEAR && year <= new Date().getUTCFullYear() + 1 ? date : undefined;
}

/** What a date typed in figures says about their order: `either` when both readings are days, and differ. */
export function apparentOrder(cell: Cell | undefined): "day" | "month" | "either" | undefined {
  const [, first, second, year] = (NUMERIC_DATE.exec(bare(cell)) ?? []).map(Number);
  const [dayFirst, monthFirst] = [isoDate(fullYear(year), second, first), isoDate(fullYear(year), first, second)];
  if (dayFirst === monthFirst) return undefined;
  return dayFirst && monthFirst ? "either" : dayFirst ? "day" : "month";
}

/** An identifier or a reference. Excel makes `1/2005` the first of January 2005, and saves that as `jan/05`. */
export function readReference(cell: Cell | undefined): { text: string; doubtful?: boolean } {
  const text = oneLine(textOf(cell));
  const [, word = "", year] = /^(\p{L}{3})\.?[/-](\d\d|\d{4})$/u.exec(text) ?? [];
  if (monthNumber(word)) return { text: `${monthNumber(word)}/${fullYear(Number(year))}` };
  const date = typeof cell === "object" ? cell.date : /^01\/\d\d\/\d{4}$/.test(text) ? parseDate(text) : undefined;
  if (!date) return { text };
  if (date.endsWith("-01")) return { text: `${Number(date.slice(5, 7))}/${date.slice(0, 4)}` };
  return { text: date.split("-").reverse().join("/"), doubtful: true };
}

/** The same identifier whether it was saved as text or as a number: `12`, `12,0` and `12.0` agree. */
export function readId(cell: Cell | undefined): string {
  const text = plainDigits(readReference(cell).text);
  return /^\d+[.,]\d+$/.test(text) ? text.replace(",", ".").replace(/\.0{1,2}$/, "") : text;
}

function bare(cell: Cell | undefined): string {
  return plainDigits(oneLine(textOf(cell))).replace(TIME, "");
}

function plainDigits(text: string): string {
  return text.replace(/\p{Nd}/gu, (digit) => digit.normalize("NFKC"));
}

function parseDate(text: string, order: DateOrder = "dmy"): string | undefined {
  const parts = text.split(/\s*[/.-]\s*/);
  const [y, m, d] = [..."ymd"].map((letter) => parts[order.indexOf(letter)]);
  if (parts.length === 3 && /^(\d{4}|\d\d) \d\d? \d\d?$/.test(`${y} ${m} ${d}`)) {
    return isoDate(fullYear(Number(y)), Number(m), Number(d));
  }
  if (/^\d{5}([.,]\d+)?$/.test(text)) return serialToDate(Number(text.replace(",", ".")));
  // Under a header with the year first, nothing tells the order of a date that has it last.
  if (NUMERIC_DATE.test(text)) return undefined;
  const iso = (/^(\d{4})[/.-](\d\d?)[/.-](\d\d?)$/.exec(text) ?? /^(\d{4})(\d\d)(\d\d)$/.exec(text))?.map(Number);
  if (iso) return isoDate(iso[1], iso[2], iso[3]);
  const words = fold(text.replace(/(?<=\d)[º°o]/, "")).replace(/\bde /g, "");
  const { day, month, year } =
    /(?:^|[a-z] )(?<day>\d\d?) (?<month>[a-z]+) (?<year>\d{4}|\d\d)$/.exec(words)?.groups ??
    /(?:^| )(?<month>[a-z]+) (?<day>\d\d?) (?<year>\d{4})$/.exec(words)?.groups ??
    {};
  return month ? isoDate(fullYear(Number(year)), monthNumber(month), Number(day)) : undefined;
}

/** 1 to 12, or 0. */
function monthNumber(word: string): number {
  const start = fold(word);
  return start.length < 3
    ? 0
    : Math.max(...MONTHS.map((names) => names.findIndex((name) => name.startsWith(start)) + 1));
}

function fullYear(year: number): number {
  if (year >= 100) return year;
  return 2000 + year > new Date().getUTCFullYear() + 1 ? 1900 + year : 2000 + year;
}
