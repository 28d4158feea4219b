import { closeSync, fstatSync, readFileSync } from "node:fs";
import { basename, extname } from "node:path";
import { Pg2DeltaError } from "pg2delta";
import { decodeText, hasCode, openInput } from "pg2delta/kit";
import { fold, namingEncoding } from "../text.js";
import { findColumns, isHeader, parseMapping } from "./columns.js";
import { readCsv } from "./csv.js";
import { type Grid, type Row, textOf } from "./grid.js";
import { Collector, limitBytes } from "./limits.js";
import { REQUIRED, readRecords, type SheetContents } from "./records.js";
import { notAWorkbook, readXlsx } from "./xlsx.js";

export interface FileOptions {
  /** Of a CSV file, if not UTF-8. */
  encoding?: string;
  signal?: AbortSignal;
}

export interface ReadOptions extends FileOptions {
  /** Each `field=HEADER`. */
  columns?: string[];
  /** The only sheets to read. */
  sheets?: string[];
}

/** Reads an xlsx or CSV file, known by its content. A CSV file is one sheet, named after the file. */
export async function readSheets(
  path: string,
  { columns = [], sheets = [], ...options }: ReadOptions,
): Promise<SheetContents[]> {
  const { headers, mapped } = parseMapping(columns);
  const all = await readGrids(path, (row) => findColumns(row, headers, REQUIRED) !== undefined, options);
  const unknown = sheets.find((wanted) => !all.some(({ name }) => fold(name) === fold(wanted)));
  if (unknown !== undefined) {
    throw new Pg2DeltaError("USAGE", `${path} has no sheet "${unknown}"`, {
      remedy: `Its sheets are: ${all.map(({ name }) => name).join(", ")}.`,
    });
  }
  const grids = all.filter(({ name }) => sheets.length === 0 || sheets.some((wanted) => fold(name) === fold(wanted)));
  const rows = grids.flatMap((grid) => grid.rows);
  const unused = mapped.find(([, header]) => !rows.some(({ cells }) => cells.some((c) => isHeader(textOf(c), header))));
  if (unused) {
    throw new Pg2DeltaError("USAGE", `${path} has no column "${unused[1]}"`, {
      remedy: "Correct the header in --column.",
    });
  }
  const contents = grids.map((grid) => readRecords(grid, headers));
  if (contents.some((sheet) => sheet.rows > 0)) return contents;
  throw new Pg2DeltaError("BAD_INPUT", `${path} has no rows of acts`, {
    remedy: "They stand under a header that names ID_VERSAO and DATA; --column id=… --column date=… names others.",
  });
}

/** The cells of each sheet. `isHeaderRow` tells which delimiter a CSV file has. */
export function readGrids(path: string, isHeaderRow: (row: Row) => boolean, options: FileOptions): Promise<Grid[]> {
  return readFile(path, isHeaderRow, options).catch((error) => {
    throw hasCode(error, "BAD_INPUT", "NOT_FOUND") ? error.within(path) : error;
  });
}

async function readFile(
  path: string,
  isHeaderRow: (row: Row) => boolean,
  { encoding, signal }: FileOptions,
): Promise<Grid[]> {
  const fd = openInput(path);
  let bytes: Buffer;
  try {
    limitBytes(fstatSync(fd).size, "has");
    bytes = readFileSync(fd);
  } finally {
    closeSync(fd);
  }
  const collector = new Collector(signal);
  const signature = bytes.toString("hex", 0, 4);
  if (signature === "504b0304") return readXlsx(path, bytes, collector);
  if (signature === "d0cf11e0") throw notAWorkbook("the file is an old .xls workbook, or one with a password");
  const text = decodeText(bytes, { encoding, naming: namingEncoding });
  if (/^\s*<(\?xml|!doctype|html|table)/i.test(text)) throw notAWorkbook("the file is a web page or XML");
  return [await readCsv(basename(path, extname(path)), text, isHeaderRow, collector)];
}
