import * as z from "zod/mini";
import { parseMonth } from "../io/months.js";
import { parseDuration } from "../units.js";
import { columns, described, freshness, httpUrl, optional, parsed, text, withDefault } from "./values.js";

const MONTHS_IN: Record<string, number> = { month: 1, quarter: 3, year: 12 };

function parseMonthCount(input: string): number | undefined {
  const { count = 0, unit = "" } = parseDuration(input) ?? {};
  const months = count * (MONTHS_IN[unit] ?? 0);
  return Number.isInteger(months) && months > 0 ? months : undefined;
}

function parseEncoding(label: string): string | undefined {
  try {
    return new TextDecoder(label).encoding;
  } catch {
    return undefined;
  }
}

function wholeNumber(least: number): z.ZodMiniType<number, string | number> {
  const parse = (input: string): number | undefined =>
    /^\d+$/.test(input) && Number(input) >= least ? Number(input) : undefined;
  return parsed(parse, `a whole number, ${least} or more`);
}

const month = parsed(parseMonth, "a month such as 2024-04");

const pattern = text.check(
  z.refine((url) => /\{yy(yy)?\}/.test(url) && /\{mm?\}/.test(url), "needs {yyyy} and {mm}, for the year and month"),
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
      url: described(pattern, "A URL or path with {yyyy} and {mm}."),
      since: described(month, "The first month, such as 2024-04."),
      until: optional(month, "The last month, for a series that has ended."),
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
        "CSV: the text's encoding. Detected by default.",
      ),
      header_line: optional(wholeNumber(1), "CSV: the line that names the columns. Detected by default."),
      footer_rows: optional(wholeNumber(0), "CSV: how many rows at the end are totals or notes, not data."),
      null_values: withDefault(z.array(z.coerce.string()), [], "Values that mean null, besides the empty one."),
      decimal: optional(z.enum([".", ","]), "The decimal mark. Detected where the values settle it."),
      date_order: optional(z.enum(["dmy", "mdy"]), "How to read 01/02/2024. Detected where the values settle it."),
      timezone: optional(text, "The zone of times that name none, such as America/Sao_Paulo."),
      retries: withDefault(wholeNumber(0), 3, "How many times a failed request is made again."),
      freshness: optional(freshness, "When the source counts as stale."),
    })
    .check(z.refine(({ since, until }) => !until || !since || since <= until, "until comes before since")),
);

export type FileConfig = z.output<typeof fileSchema> & { name: string };
