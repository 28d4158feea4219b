import type { FileConfig } from "../../../config/files.js";
import { badInput } from "../../../io/bad-input.js";
import { openTextFile } from "../../../io/text.js";
import type { Logger } from "../../../runtime.js";
import { plural } from "../../../units.js";
import { quoted, type Sheet, type SheetCell, type SheetRows } from "../sheet.js";
import { detectLayout } from "./layout.js";
import { readRecords } from "./records.js";

const FOOTER = /^((grand |sub)?total( geral| general)?|totais|totals|soma|sum):?$|^(fonte|fuente|series|not[ae])s?:/i;

export async function openCsv(path: string, series: FileConfig, logger?: Logger): Promise<Sheet> {
  const { encoding, read } = await openTextFile(path, series.encoding);
  const layout = await detectLayout(read, series);
  if (!layout) return { headers: [], unit: "line", async *batches() {} };
  const { delimiter, headerLine, headers } = layout;
  logger?.debug(`${encoding}, fields separated by ${quoted(delimiter)}, header on line ${headerLine}`);
  if (headerLine > 1 && !series.header_line) logger?.info(`took line ${headerLine} as the header`);

  const records = (): AsyncIterable<SheetRows> => readRecords(read(), { delimiter, firstLine: headerLine });
  const lastLine = series.footer_rows ? (await footerLine(records(), series.footer_rows)) - 1 : Infinity;
  const named = headers.findLastIndex((header) => header !== null) + 1;
  const nulls = new Set<SheetCell>(series.null_values);

  async function* batches(): AsyncGenerator<SheetRows> {
    let last: { row: SheetCell[]; line: number } | undefined;
    for await (const all of records()) {
      const batch: SheetRows = { rows: [], lines: [] };
      all.rows.forEach((row, index) => {
        const line = all.lines[index];
        if (line === headerLine || line > lastLine) return;
        if (row.length !== headers.length) fitWidth(row, line, named, headers.length);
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
  return { headers, unit: "line", delimiter, batches };
}

/** Where the last `count` rows begin. */
async function footerLine(records: AsyncIterable<SheetRows>, count: number): Promise<number> {
  let tail: number[] = [];
  for await (const { lines } of records) tail = [...tail, ...lines].slice(-count);
  return tail[0];
}

/** Only the header's own trailing delimiters may be missing: in any other row of the wrong width, values have shifted. */
function fitWidth(row: SheetCell[], line: number, named: number, width: number): void {
  if (row.length < named || row.length > width) {
    throw badInput(
      `line ${line} has ${plural(row.length, "field")}, but the header has ${width}`,
      "The row is cut, or has a delimiter outside quotes. If it is no data, set header_line or footer_rows.",
    );
  }
  while (row.length < width) row.push(null);
}
