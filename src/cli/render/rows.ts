import { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { isatty } from "node:tty";
import { type RowSelection, selectRows, shownRows } from "../../commands/show.js";
import type { StoredTable } from "../../commands/stored-tables.js";
import type { StructField } from "../../delta/log/schema.js";
import type { Row } from "../../delta/read/rows.js";
import { typeName } from "../../delta/schema/types.js";
import { cellText, jsonText } from "../../io/json.js";
import { plural } from "../../units.js";
import { displayWidth, formatTable, pad, printable, STDOUT } from "../kit/terminal.js";
import { csvCell } from "./cells.js";

export interface ShowOptions extends RowSelection {
  limit?: number;
  format: "table" | "csv" | "json";
}

const TABLE_ROWS = 20;
const CELL_WIDTH = 40;
const BUFFER_CHARACTERS = 64 * 1024;

/** What `show` prints, piece by piece, so that a table of any size can be exported. */
export async function* showRows(stored: StoredTable, options: ShowOptions): AsyncIterable<string> {
  const { table, fields, query } = await selectRows(stored, options);
  if (options.format === "table") {
    const limit = options.limit ?? TABLE_ROWS;
    const rows: Row[] = [];
    for await (const row of shownRows(table, { ...query, limit: limit + 1 })) rows.push(row);
    const more = rows.splice(limit).length > 0;
    const summary = `${more ? "first " : ""}${plural(rows.length, "row")} of ${stored.name}, version ${table.version}`;
    const body = options.key && rows.length === 1 ? record(fields, rows[0]) : grid(fields, rows);
    yield `${body}\n\n${printable(summary)}${more ? "; --limit shows more" : ""}\n`;
    return;
  }
  const rows = shownRows(table, { ...query, limit: options.limit });
  yield* options.format === "csv" ? csv(fields, rows) : json(stored.name, table.version, fields, rows);
}

/** Writes to stdout as fast as it is read, and stops quietly when the reader leaves, as `head` does. */
export async function printPieces(pieces: AsyncIterable<string>, signal: AbortSignal): Promise<void> {
  async function* buffered(): AsyncIterable<string> {
    let pending = "";
    for await (const piece of pieces) {
      pending += piece;
      if (pending.length < BUFFER_CHARACTERS) continue;
      yield pending;
      pending = "";
    }
    yield pending;
  }
  // Ending stdout would shut a socket down for the other programs that share it, as a script's later commands do.
  const output = new Writable({ write: (chunk, _, done) => void process.stdout.write(chunk, done) });
  process.stdout.on("error", (error) => output.destroy(error));
  await pipeline(buffered, output, { signal }).catch((error) => {
    if (error.code !== "EPIPE") throw error;
  });
}

function cell(row: Row, { name, type }: StructField): string {
  const value = row[name];
  return value === null ? "-" : cellText(value, type);
}

/** Long values are cut, unless theirs is the only column. */
function grid(fields: StructField[], rows: Row[]): string {
  const cut = (text: string): string => {
    const characters = Array.from(text.slice(0, 2 * CELL_WIDTH + 1));
    return fields.length > 1 && characters.length > CELL_WIDTH
      ? `${characters.slice(0, CELL_WIDTH - 1).join("")}…`
      : text;
  };
  const cells = rows.map((row) => fields.map((field) => cut(cell(row, field))));
  return formatTable(
    fields.map((field) => field.name),
    cells,
  );
}

/** One row, a column a line, whole. */
function record(fields: StructField[], row: Row): string {
  const width = Math.max(...fields.map((field) => displayWidth(field.name)));
  return fields.map((field) => printable(`${pad(field.name, width)}  ${cell(row, field)}`)).join("\n");
}

async function* csv(fields: StructField[], rows: AsyncIterable<Row>): AsyncIterable<string> {
  // A file or a pipe gets the text as it is.
  const onTerminal = isatty(STDOUT);
  const line = (cells: string[]): string => `${onTerminal ? printable(cells.join(","), true) : cells.join(",")}\n`;
  yield line(fields.map((field) => csvCell(field.name, "string")));
  for await (const row of rows) yield line(fields.map((field) => csvCell(row[field.name], field.type)));
}

async function* json(
  table: string,
  version: number,
  fields: StructField[],
  rows: AsyncIterable<Row>,
): AsyncIterable<string> {
  const columns = fields.map(({ name, type }) => ({ name, type: typeName(type) }));
  yield `${printable(JSON.stringify({ table, version, columns })).slice(0, -1)},"rows":[`;
  let separator = "\n";
  for await (const row of rows) {
    yield separator + printable(jsonText(row, { type: "struct", fields }));
    separator = ",\n";
  }
  yield "\n]}\n";
}
