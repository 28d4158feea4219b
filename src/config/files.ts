import * as z from "zod/mini";
import { type Month, parseMonth } from "../io/months.js";
import { parseEncoding } from "../io/text.js";
import { parseDuration } from "../units.js";
import { bytes, columns, described, freshness, httpUrl, optional, parsed, text, withDefault } from "./values.js";

const MONTHS_IN: Record<string, number> = { month: 1, quarter: 3, year: 12 };

function parseMonthCount(input: string): number | undefined {
  const { count = 0, unit = "" } = parseDuration(input) ?? {};
  const months = count * (MONTHS_IN[unit] ?? 0);
  return Number.isInteger(months) && months > 0 ? months : undefined;
}

function wholeNumber(least: number): z.ZodMiniType<number, string | number> {
  const parse = (input: string): number | undefined =>
    /^\d+$/.test(input) && Number(input) >= least ? Number(input) : undefined;
  return parsed(parse, `a whole number, ${least} or more`);
}

/** A month, or a year: its first month at the start of a range, and its last at the end. */
export function parseBound(input: string, end: "first" | "last"): Month | undefined {
  return parseMonth(/^\d{4}$/.test(input) ? `${input}-${end === "first" ? "01" : "12"}` : input);
}

function bound(end: "first" | "last"): z.ZodMiniType<Month, string | number> {
  return parsed((input) => parseBound(input, end), "a month such as 2024-04, or a year");
}

/** What one file of a series covers. */
export type Period = "month" | "year" | "single";

type Names = { url?: string; member?: string };

/** The placeholders in the names decide. */
export function periodOf({ url, member }: Names): Period {
  const names = `${url} ${member}`;
  return /\{mm?\}/.test(names) ? "month" : /\{yy(yy)?\}/.test(names) ? "year" : "single";
}

/** A mistyped placeholder would make a monthly series a single file. */
function hasKnownPlaceholders(series: Names): boolean {
  const names = `${series.url} ${series.member}`;
  return periodOf(series) === "month" ? /\{yy(yy)?\}/.test(names) : !/\{(?!yy(yy)?\})\w+\}/.test(names);
}

const address = text.check(
  z.refine(
    (url) => !/^\w+:\/\//.test(url) || httpUrl(url) !== undefined,
    "expected an http:// or https:// URL, or a path",
  ),
);

const delimiter = parsed(
  (input) => (input === "tab" ? "\t" : /^[^"\r\n]$/.test(input) ? input : undefined),
  "one character, or tab",
);

// Lazy, since building it would cost every sync some milliseconds.
export const fileSchema = z.lazy(() =>
  z
    .strictObject({
      url: described(
        address,
        "A URL or path: with {yyyy} and {mm} for monthly files, {yyyy} for yearly ones, or neither.",
      ),
      member: optional(text, "The file to load from a ZIP that holds several. It may hold *, {yyyy} and {mm}."),
      unpack_limit: withDefault(bytes, "4GB", "The most that a file in a ZIP or gzip archive may unpack to."),
      since: optional(bound("first"), "The first month or year, such as 2024-04. A single file needs none."),
      until: optional(bound("last"), "The last month or year, for a series that has ended."),
      window: withDefault(
        parsed(parseMonthCount, "a number of months, such as 3 months"),
        "3 months",
        "How many months, the current one included, each run checks for revisions.",
      ),
      table: described(text, "The Postgres table that receives the rows, with SQL quoting."),
      key: optional(columns, "The columns that identify a row. With a key, a revision touches only rows that differ."),
      columns: withDefault(z.record(text, text), {}, "Postgres types, by column. The others are inferred."),
      rename: withDefault(z.record(text, text), {}, "For a header in the file, the column that receives it."),
      delimiter: optional(delimiter, "CSV: what separates fields. Detected by default."),
      encoding: optional(
        parsed(parseEncoding, "an encoding such as utf-8 or windows-1252"),
        "CSV: the text's encoding, if not UTF-8.",
      ),
      quote: optional(
        z.enum(["double", "none"]),
        "CSV: with none, quotes are part of the values. The default is double.",
      ),
      trailing_delimiter: optional(z.boolean(), "CSV: accept extra delimiters at the end of some rows only."),
      header: optional(
        z.array(z.coerce.string()).check(z.minLength(1, "must not be empty")),
        "CSV: the columns' names, for a file that has no header.",
      ),
      header_line: optional(
        wholeNumber(1),
        "CSV: the line that names the columns, or with `header` the last above the data. Detected by default.",
      ),
      footer_rows: optional(wholeNumber(0), "CSV: how many rows at the end are totals or notes, not data."),
      null_values: withDefault(z.array(z.coerce.string()), [], "Values that mean null, besides the empty one."),
      decimal: optional(z.enum([".", ","]), "The decimal mark. Detected where the values settle it."),
      date_order: optional(z.enum(["dmy", "mdy"]), "How to read 01/02/2024. Detected where the values settle it."),
      timezone: optional(text, "The zone of times that name none, such as America/Sao_Paulo."),
      retries: withDefault(wholeNumber(0), 3, "How many times a failed request is made again."),
      freshness: optional(freshness, "When the series counts as stale."),
    })
    .check(
      z.refine(({ since, until }) => !until || !since || since <= until, "until comes before since"),
      z.refine(hasKnownPlaceholders, {
        path: ["url"],
        error: "needs {yyyy} and {mm} for monthly files, {yyyy} for yearly ones, or neither",
      }),
      z.refine((series) => series.since !== undefined || periodOf(series) === "single", {
        path: ["since"],
        error: "is required, as the first month or year to load",
      }),
    ),
);

export type FileConfig = z.output<typeof fileSchema> & { name: string };
