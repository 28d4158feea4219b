import type { FileConfig } from "../../../config/files.js";
import { badInput } from "../../../io/bad-input.js";
import { streamText } from "../../../io/text.js";
import type { Logger } from "../../../runtime.js";
import { plural } from "../../../units.js";
import { quoted, remedyAt, type Sheet, type SheetCell, type SheetRows } from "../sheet.js";
import { type CsvLayout, detectLayout, usedWidth } from "./layout.js";
import { readRecords } from "./records.js";

const FOOTER = /^((grand |sub)?total( geral| general)?|totais|totals|soma|sum):?$|^(fonte|fuente|series|not[ae])s?:/i;

export async function openCsv(path: string, series: FileConfig, logger?: Logger): Promise<Sheet> {
  const read = (): AsyncIterable<string> =>
    streamText(path, { encoding: series.encoding, naming: (encoding) => `set encoding: ${encoding}` });
  const layout = await detectLayout(read, series);
  if (!layout) return { headers: [], unit: "line", async *batches() {} };
  const { delimiter, headerLine, headers, units } = layout;
  logger?.debug(`fields separated by ${quoted(delimiter)}, header on line ${headerLine}`);
  if (headerLine > 1 && !series.header_line) logger?.info(`took line ${headerLine} as the header`);
  // With no header, the columns of a key would not be found.
  if (layout.nameInValues && !series.key?.some((name) => name !== "_month")) {
    throw badInput(
      `line ${headerLine} may be no header, since ${quoted(layout.nameInValues)} is also a value below it`,
      `If the file has none, name its columns, as in header: [a, b, c]; if it has, set header_line: ${headerLine}.${units ? ` ${units.remedy}` : ""}`,
    );
  }

  const dialect = {
    delimiter,
    firstLine: series.header ? headerLine + 1 : headerLine,
    unquoted: series.quote === "none",
  };
  const records = (): AsyncIterable<SheetRows> => readRecords(read(), dialect);
  const lastLine = series.footer_rows ? (await footerLine(records(), series.footer_rows)) - 1 : Infinity;
  const named = usedWidth(headers);
  const watchQuotes = series.quote === undefined;
  const nulls = new Set<SheetCell>(series.null_values);

  async function* batches(): AsyncGenerator<SheetRows> {
    let last: { row: SheetCell[]; line: number } | undefined;
    for await (const all of records()) {
      const batch: SheetRows = { rows: [], lines: [] };
      all.rows.forEach((row, index) => {
        const line = all.lines[index];
        if (line === headerLine || line > lastLine) return;
        if (watchQuotes && all.lines[index + 1] !== line + 1 && looksLikeRows(row, delimiter)) {
          throw badInput(
            `line ${line}: a quoted value spans lines that look like rows`,
            "If the file's quotes are part of its values, set quote: none; if not, quote: double.",
          );
        }
        if (row.length !== headers.length || layout?.paddedWidth) fitWidth(row, line, layout as CsvLayout, series);
        // Files that were joined end to end repeat their header.
        if (row[0] === headers[0] && named > 1 && row.every((cell, column) => cell === headers[column])) return;
        batch.rows.push(nulls.size > 0 ? row.map((cell) => (nulls.has(cell) ? null : cell)) : row);
        batch.lines.push(line);
        last = { row, line };
      });
      yield batch;
    }
    const label = last?.row.find((cell) => cell !== null);
    if (last && label && series.footer_rows === undefined && FOOTER.test(label)) {
      throw badInput(
        `line ${last.line}: the last row, ${quoted(label)}, looks like a total or a note`,
        "Set footer_rows to the number of rows to leave out at the end, or to 0 if this one is data.",
      );
    }
  }
  return { headers, unit: "line", delimiter, units, batches };
}

/** Where the last `count` rows begin. */
async function footerLine(records: AsyncIterable<SheetRows>, count: number): Promise<number> {
  let tail: number[] = [];
  for await (const { lines } of records) tail = [...tail, ...lines].slice(-count);
  return tail[0];
}

/** Whether a row's line breaks and delimiters fall as if a stray quote had joined several rows. */
function looksLikeRows(row: SheetCell[], delimiter: string): boolean {
  const lines = row.join(delimiter).split(/\r\n?|\n/);
  return row.length > 1 && lines.length > 1 && lines.every((line) => line.split(delimiter).length === row.length);
}

/**
 * Gives a row the header's width, or refuses it: in a row of another width, values may have shifted. Delimiters at
 * the end of the header may be missing from a row. Extra ones are accepted if all the rows have them, or by setting.
 */
function fitWidth(row: SheetCell[], line: number, layout: CsvLayout, series: FileConfig): void {
  const { headers, paddedWidth } = layout;
  const width = headers.length;
  const endsEmpty = row.length > width && usedWidth(row) <= width;
  // Where rows end with a delimiter, one that is a field short has the header's width.
  const short = row.length < usedWidth(headers) || (paddedWidth && row.length === width && row.at(-1) === null);
  const accepted = series.trailing_delimiter
    ? row.length >= usedWidth(headers) && usedWidth(row) <= width
    : !short && (row.length <= width || (endsEmpty && row.length === paddedWidth));
  if (!accepted) {
    const expected = paddedWidth
      ? `the other rows have ${paddedWidth}`
      : `${series.header ? "header names" : "the header has"} ${width}`;
    const mayBePadding = endsEmpty || (paddedWidth && row.length === width);
    const remedies = [
      "The row is cut, or has a delimiter outside quotes.",
      mayBePadding && "If only some rows end with a delimiter, set trailing_delimiter: true.",
      series.header && "If the file has other columns, correct header.",
      `If the row is no data, set header_line${series.header ? " to the last line above the data," : ""} or footer_rows.`,
    ];
    throw badInput(
      `line ${line} has ${plural(row.length, "field")}, but ${expected}`,
      remedyAt(layout, line, remedies.filter(Boolean).join(" ")),
    );
  }
  while (row.length < width) row.push(null);
  row.length = width;
}
