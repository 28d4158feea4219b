// Finds the delimiter and the header from the first rows.
import type { FileConfig } from "../../../config/files.js";
import { hasCode } from "../../../errors.js";
import { badInput } from "../../../io/bad-input.js";
import type { CsvDialect } from "../../../io/csv.js";
import { formOf, isDateForm, isNumberForm } from "../forms.js";
import { quoted, type Sheet, type SheetCell } from "../sheet.js";
import { readRecords } from "./records.js";

export interface CsvLayout extends Pick<Sheet, "units"> {
  delimiter: string;
  /** The data begins after this line; 0 in a file with nothing above it. */
  headerLine: number;
  headers: SheetCell[];
  /** The width of a row that ends with delimiters which the header lacks, if the rows do. */
  paddedWidth?: number;
  /** A name in the header that is also a value under it, as in a file with no header. */
  nameInValues?: string;
}

interface SampledRow {
  cells: SheetCell[];
  line: number;
}

/** The first rows, as one delimiter splits them. */
interface DelimiterTrial {
  delimiter: string;
  /** The lines of names and values above the table. */
  preamble: SampledRow[];
  rows: SampledRow[];
  /** The rows of the commonest width. */
  regular: SampledRow[];
  /** What cut the sample short. Under the wrong delimiter, correct quoting looks broken. */
  failure?: unknown;
}

/** On a tie the earlier wins: commas are the likeliest to be part of the values. */
const DELIMITERS = ["\t", ";", ",", "|"];

const SAMPLE_ROWS = 200;

/** Data loggers write up to three: units, long names, and how each value was taken. */
const UNIT_ROWS = 3;

/** Of a Postgres table. */
const MOST_COLUMNS = 1600;

/** Undefined for a file with no rows at all. */
export async function detectLayout(
  text: () => AsyncIterable<string>,
  series: FileConfig,
): Promise<CsvLayout | undefined> {
  const { header: names, header_line } = series;
  const hint = await excelHint(text());
  const stated = series.delimiter ?? hint;
  const above = header_line ?? (hint ? 1 : 0);
  const firstLine = header_line && !names ? header_line : above + 1;
  const trials: DelimiterTrial[] = [];
  for (const delimiter of stated ? [stated] : DELIMITERS) {
    const dialect = { delimiter, firstLine, unquoted: series.quote === "none" };
    trials.push(await tryDelimiter(text(), dialect, !names && !header_line));
  }
  const fitting = trials.filter(({ regular }) => names && regular.length > 0 && fits(regular, names.length));
  const best = (fitting.length > 0 ? fitting : trials).reduce((most, trial) =>
    score(trial) > score(most) ? trial : most,
  );
  const failure = (score(best) > 0 ? best : trials.find((trial) => trial.failure))?.failure;
  if (failure) throw failure;
  if (best.rows.length === 0) return undefined;

  const header = names ? { cells: names, line: above } : header_line ? best.rows[0] : findHeader(best);
  const width = header.cells.length;
  if (usedWidth(header.cells) > MOST_COLUMNS) {
    throw badInput(
      `line ${header.line} names ${usedWidth(header.cells)} columns, and a table holds at most ${MOST_COLUMNS}`,
      "Check delimiter, and that each row ends with a line break. Otherwise split the file by columns.",
    );
  }
  const data = best.rows.filter(({ line }) => line > header.line);
  const [last] = best.regular.slice(-1);
  const padded = last.line > header.line && last.cells.length > width && fits(best.regular, width);
  return {
    delimiter: best.delimiter,
    headerLine: header.line,
    headers: header.cells,
    paddedWidth: padded ? last.cells.length : undefined,
    nameInValues: names || header_line ? undefined : nameInValues(header, data),
    units: findUnits(header, data),
  };
}

function score({ preamble, regular }: DelimiterTrial): number {
  return regular[0]?.cells.length > 1 ? regular.length + preamble.filter(({ cells }) => cells.length > 1).length : 0;
}

/** Whether the rows have this many fields, and no value after them. */
function fits(rows: SampledRow[], width: number): boolean {
  return rows.every(({ cells }) => cells.length >= width && usedWidth(cells) <= width);
}

/** How many fields there are up to the last that has a value. */
export function usedWidth(cells: SheetCell[]): number {
  return cells.findLastIndex((cell) => cell !== null) + 1;
}

/** The delimiter that a first line such as `sep=;` names. */
async function excelHint(pieces: AsyncIterable<string>): Promise<string | undefined> {
  for await (const piece of pieces) return /^"?sep=(.)"?[\r\n]/i.exec(piece)?.[1];
  return undefined;
}

async function tryDelimiter(
  pieces: AsyncIterable<string>,
  dialect: CsvDialect,
  findPreamble: boolean,
): Promise<DelimiterTrial> {
  const rows: SampledRow[] = [];
  let failure: unknown;
  try {
    for await (const batch of readRecords(pieces, dialect)) {
      rows.push(
        ...batch.rows.slice(0, SAMPLE_ROWS - rows.length).map((cells, at) => ({ cells, line: batch.lines[at] })),
      );
      if (rows.length === SAMPLE_ROWS) break;
    }
  } catch (error) {
    if (!hasCode(error, "BAD_INPUT")) throw error;
    failure = error;
  }
  const preamble = rows.splice(0, findPreamble ? preambleLength(rows) : 0);
  const byWidth: SampledRow[][] = [];
  for (const row of rows) byWidth[row.cells.length] = [...(byWidth[row.cells.length] ?? []), row];
  // Titles and notes are one field wide, and a short table may have more of those than rows.
  const wide = byWidth.slice(2).reduce((most, group) => (group.length >= most.length ? group : most), []);
  const single = wide.length === 0 || (wide.length < rows.length / 2 && rows.at(-1)?.cells.length === 1);
  return { delimiter: dialect.delimiter, preamble, rows, regular: single && byWidth[1] ? byWidth[1] : wide, failure };
}

/**
 * How many rows at the top are names with their values, as in `Station:;Brasília`, titles among them included.
 * A narrow table with one long row must not pass for such lines, so it takes colons, or else a wider table below
 * whose header is text and whose rows have numbers or dates.
 */
function preambleLength(rows: SampledRow[]): number {
  const isLabelled = ({ cells: [name, ...values] }: SampledRow): boolean =>
    /[:=]$/.test(name ?? "") && !values.some((value) => value?.endsWith(":"));
  const isPair = ({ cells }: SampledRow): boolean => cells[0] !== null && usedWidth(cells) <= 2 && !isValue(cells[0]);
  const lengthOf = (belongs: (row: SampledRow) => boolean): number =>
    Math.max(
      0,
      rows.findIndex((row) => !belongs(row)),
    );

  const pairs = lengthOf((row) => isLabelled(row) || isPair(row));
  const [header, ...data] = rows.slice(pairs);
  if (pairs >= 2 && usedWidth(header.cells) > 2 && !header.cells.some(isValue)) {
    const table = data.filter(({ cells }) => cells.length > 1);
    const evenWidth = table.every(({ cells }) => cells.length >= usedWidth(header.cells));
    if (evenWidth && table.some(({ cells }) => cells.some(isValue))) return pairs;
  }
  const above = rows.slice(
    0,
    lengthOf((row) => isLabelled(row) || usedWidth(row.cells) === 1),
  );
  const labelled = above.filter(isLabelled);
  // One line as wide as the table is its header, whose first name ends with a colon.
  const narrower = labelled.length === 1 && usedWidth(labelled[0].cells) < usedWidth(rows[above.length].cells);
  return labelled.length > 1 || narrower ? above.findLastIndex(isLabelled) + 1 : 0;
}

/** A number or a date. Years are left out, since they name columns too. */
function isValue(cell: SheetCell): cell is string {
  if (cell === null || /^(19|20)\d\d$/.test(cell)) return false;
  return isNumberForm(formOf(cell)) || isDateForm(formOf(cell));
}

/** The first row that fills most of the table's width; titles and notes above it fill little. */
function findHeader({ rows, regular }: DelimiterTrial): SampledRow {
  const filled = ({ cells }: SampledRow): number => cells.filter((cell) => cell !== null).length;
  const fullest = Math.max(...regular.map(filled));
  const isComment = (row: SampledRow): boolean => /^#./.test(row.cells[0] ?? "") && filled(row) < fullest;
  const header = rows.find((row) => filled(row) > fullest / 2 && !isComment(row)) as SampledRow;
  const value = header.cells.find(isValue);
  if (value) {
    throw badInput(
      `line ${header.line} should name the columns, but holds the value ${quoted(value)}`,
      "If the file has no header, name its columns, as in header: [a, b, c]. If it has one, give its line as header_line.",
    );
  }
  return header;
}

/** The first rows may be units if they have words, and few values, in the columns that hold numbers or dates below. */
function findUnits(header: SampledRow, data: SampledRow[]): Sheet["units"] {
  const names = header.cells.slice(0, usedWidth(header.cells)).map((name, column) => name ?? `column_${column + 1}`);
  const measures = [...names.keys()].filter((column) => data.some(({ cells }) => isValue(cells[column] ?? null)));
  const count = data.findIndex(({ cells }) => {
    const filled = measures.flatMap((column) => cells[column] ?? []);
    return filled.filter(isValue).length * 2 >= filled.length;
  });
  if (count < 1 || count > UNIT_ROWS) return undefined;
  const lastLine = data[count].line - 1;
  const settings = `header: [${names.map((name) => JSON.stringify(name)).join(", ")}] and header_line: ${lastLine}`;
  return { lastLine, remedy: `If line ${data[0].line} holds units, or more of the header, set ${settings}.` };
}

function nameInValues(header: SampledRow, data: SampledRow[]): string | undefined {
  const others = data.filter(({ cells }) => header.cells.some((name, column) => name !== cells[column]));
  const isRepeated = (name: SheetCell, column: number): boolean => others.some(({ cells }) => cells[column] === name);
  return header.cells.find((name, column) => name !== null && isRepeated(name, column)) ?? undefined;
}
