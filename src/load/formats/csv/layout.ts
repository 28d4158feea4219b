// Finds the delimiter and the header from the first rows.
import type { FileConfig } from "../../../config/files.js";
import { hasCode } from "../../../errors.js";
import { badInput } from "../../../io/bad-input.js";
import { formOf, isDateForm, isNumberForm } from "../forms.js";
import { quoted, type SheetCell } from "../sheet.js";
import { readRecords } from "./records.js";

export interface CsvLayout {
  delimiter: string;
  headerLine: number;
  headers: SheetCell[];
}

interface SampledRow {
  cells: SheetCell[];
  line: number;
}

interface DelimiterTrial {
  delimiter: string;
  rows: SampledRow[];
  /** The rows of the commonest width. */
  regular: SampledRow[];
  /** What cut the sample short. Under the wrong delimiter, sound quoting looks broken. */
  failure?: unknown;
}

/** On a tie the earlier wins: commas are the likeliest to be part of the values. */
const DELIMITERS = ["\t", ";", ",", "|"];

const SAMPLE_ROWS = 200;

/** Undefined for a file with no rows at all. */
export async function detectLayout(
  text: () => AsyncIterable<string>,
  { delimiter, header_line }: Pick<FileConfig, "delimiter" | "header_line">,
): Promise<CsvLayout | undefined> {
  const hint = await excelHint(text());
  const stated = delimiter ?? hint;
  const samples: DelimiterTrial[] = [];
  for (const candidate of stated ? [stated] : DELIMITERS) {
    samples.push(await takeSample(text(), candidate, header_line ?? (hint ? 2 : 1)));
  }
  const score = ({ regular }: DelimiterTrial): number => (regular[0]?.cells.length > 1 ? regular.length : 0);
  const best = samples.reduce((most, sample) => (score(sample) > score(most) ? sample : most));
  const failure = (score(best) > 0 ? best : samples.find((sample) => sample.failure))?.failure;
  if (failure) throw failure;
  if (best.rows.length === 0) return undefined;
  const header = header_line ? best.rows[0] : findHeader(best);
  return { delimiter: best.delimiter, headerLine: header.line, headers: header.cells };
}

/** The delimiter that a first line such as `sep=;` names. */
async function excelHint(pieces: AsyncIterable<string>): Promise<string | undefined> {
  for await (const piece of pieces) return /^"?sep=(.)"?[\r\n]/i.exec(piece)?.[1];
  return undefined;
}

async function takeSample(
  pieces: AsyncIterable<string>,
  delimiter: string,
  firstLine: number,
): Promise<DelimiterTrial> {
  const rows: SampledRow[] = [];
  let failure: unknown;
  try {
    for await (const batch of readRecords(pieces, { delimiter, firstLine })) {
      rows.push(...batch.rows.map((cells, index) => ({ cells, line: batch.lines[index] })));
      if (rows.length >= SAMPLE_ROWS) break;
    }
  } catch (error) {
    if (!hasCode(error, "BAD_INPUT")) throw error;
    failure = error;
  }
  rows.splice(SAMPLE_ROWS);
  const byWidth: SampledRow[][] = [];
  for (const row of rows) byWidth[row.cells.length] = [...(byWidth[row.cells.length] ?? []), row];
  // Titles and notes are one field wide, and a short table may have more of those than rows.
  const wide = byWidth.slice(2).reduce((most, group) => (group.length >= most.length ? group : most), []);
  const single = wide.length === 0 || (wide.length < rows.length / 2 && rows.at(-1)?.cells.length === 1);
  return { delimiter, rows, regular: single && byWidth[1] ? byWidth[1] : wide, failure };
}

/** The first row that fills most of the table's width; titles and notes above it fill little. */
function findHeader({ rows, regular }: DelimiterTrial): SampledRow {
  const filled = ({ cells }: SampledRow): number => cells.filter((cell) => cell !== null).length;
  const fullest = Math.max(...regular.map(filled));
  const isComment = (row: SampledRow): boolean => /^#./.test(row.cells[0] ?? "") && filled(row) < fullest;
  const header = rows.find((row) => filled(row) > fullest / 2 && !isComment(row)) as SampledRow;
  const values = header.cells.filter((cell): cell is string => {
    if (cell === null || /^(19|20)\d\d$/.test(cell)) return false;
    return isNumberForm(formOf(cell)) || isDateForm(formOf(cell));
  });
  if (values.length > 0) {
    throw badInput(
      `line ${header.line} should name the columns, but holds the value ${quoted(values[0])}`,
      "The file needs a header. If it has one, give its line as header_line, and check delimiter.",
    );
  }
  return header;
}
