import { type Cell, type CellStyle, cellRef, type WriteSheet, writeXlsx } from "hucre/xlsx";
import { clip, withoutControls } from "../text.js";

/** Excel refuses a workbook with a cell of more than 32,767 characters. */
export const CELL_CHARACTERS = 32_000;
const LINE_POINTS = 15;
const CSV_ROWS = 500;

export interface TableColumn {
  header: string;
  width: number;
  /** By default a text cell, which a spreadsheet neither evaluates nor turns into a date. */
  kind?: "number" | "decimal" | "date" | "link";
  /** Marked as hers to fill in. */
  input?: boolean;
  /** Offered as a drop-down list. */
  choices?: { values: readonly string[]; hint: string };
}

export interface Table {
  name: string;
  columns: TableColumn[];
  /** A date is YYYY-MM-DD. */
  rows: (string | number | null)[][];
  /** How many lines of wrapped text a row may show. */
  lines?: number;
}

const FORMATS = { number: "0", decimal: "0.0", date: "yyyy\\-mm\\-dd", link: "@" };
const shaded = (rgb: string): CellStyle["fill"] => ({ type: "pattern", pattern: "solid", fgColor: { rgb } });

/** An xlsx workbook with a sheet for each table, ready to sort and filter. */
export function writeWorkbook(tables: Table[]): Promise<Uint8Array> {
  return writeXlsx({ sheets: tables.map(sheetOf) });
}

/** RFC 4180. Text that a spreadsheet would take for a formula gets an apostrophe before it. */
export function* csvText(headers: string[], rows: Table["rows"]): Generator<string> {
  const field = (value: string | number | null): string => {
    if (typeof value !== "string") return String(value ?? "");
    const isFormula = /^\s*[=+\-@]/.test(value) && !/^[+-]\d+([.,]\d+)?$/.test(value);
    return `"${isFormula ? "'" : ""}${value.replaceAll('"', '""')}"`;
  };
  const all = [headers, ...rows];
  for (let start = 0; start < all.length; start += CSV_ROWS) {
    yield all
      .slice(start, start + CSV_ROWS)
      .map((row) => `${row.map(field).join(",")}\r\n`)
      .join("");
  }
}

function sheetOf({ name, columns, rows, lines = 1 }: Table): WriteSheet {
  const cells = new Map<string, Partial<Cell>>();
  const heights = new Map<number, { height: number }>();
  const heading: CellStyle = { font: { bold: true }, fill: shaded("DDE5EE") };
  for (const [x, column] of columns.entries()) {
    cells.set(`0,${x}`, { value: column.header, style: heading });
    const style: CellStyle = {
      numFmt: column.kind ? FORMATS[column.kind] : "@",
      alignment: { vertical: "top", wrapText: lines > 1 && !column.kind },
      fill: column.input ? shaded("FFF8D6") : undefined,
    };
    for (const [y, row] of rows.entries()) {
      const cell = cellOf(row[x], column);
      const length = typeof cell.value === "string" && !column.kind ? cell.value.length : 0;
      // Older Excel shows a text cell of over 255 characters as ####.
      cells.set(`${y + 1},${x}`, { ...cell, style: length > 255 ? { ...style, numFmt: undefined } : style });
      const height = LINE_POINTS * Math.min(lines, 1 + Math.ceil(length / column.width));
      if (lines > 1 && height > (heights.get(y + 1)?.height ?? 0)) heights.set(y + 1, { height });
    }
  }
  return {
    name,
    columns: columns.map(({ width }) => ({ width })),
    rows: [columns.map(({ header }) => header)],
    cells,
    rowDefs: heights,
    freezePane: { rows: 1, columns: 1 },
    autoFilter: { range: `A1:${cellRef(rows.length, columns.length - 1)}` },
    dataValidations: columns.flatMap(({ choices }, x) =>
      choices && rows.length > 0
        ? {
            type: "list" as const,
            range: `${cellRef(1, x)}:${cellRef(rows.length, x)}`,
            values: [...choices.values],
            allowBlank: true,
            showErrorMessage: true,
            showInputMessage: true,
            inputMessage: choices.hint,
          }
        : [],
    ),
  };
}

function cellOf(value: string | number | null, { kind }: TableColumn): Partial<Cell> {
  if (typeof value !== "string") return { value };
  if (kind === "date") return { value: new Date(value) };
  // In xlsx, `_x000D_` means a character; hucre does not escape text that looks like that.
  const text = clip(withoutControls(value), CELL_CHARACTERS).replace(/_(?=x[\da-f]{4}_)/gi, "_x005F_");
  const isLink = kind === "link" && /^https?:\/\/\S{1,2000}$/i.test(text);
  return { value: text || null, hyperlink: isLink ? { target: text } : undefined };
}
