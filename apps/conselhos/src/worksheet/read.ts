import { Pg2DeltaError } from "pg2delta";
import { parseTypology } from "../acts/classify.js";
import { TYPOLOGIES, type Typology } from "../model.js";
import { findColumns, headerKey } from "../sheet/columns.js";
import { type Cell, type Grid, type Row, textOf } from "../sheet/grid.js";
import { type FileOptions, readGrids } from "../sheet/read.js";
import type { Remark } from "../sheet/records.js";
import { readDate, readId } from "../sheet/values.js";
import { clip, oneLine } from "../text.js";
import type { Subject } from "./variables.js";

const HEADERS = {
  id: ["ato_id", "id_ato", "id"],
  typology: ["tipologia", "tipologia_sigla", "tipol_decis"],
  note: ["nota", "observacao", "obs"],
  council: ["conselho", "orgao_sigla"],
  date: ["data", "data_publicacao"],
  batch: ["lote"],
};

const COUNCIL_HEADERS = { id: ["orgao_id"], batch: ["lote"], council: ["conselho"] };

/** The worksheet's columns that are only there to be read. Any other is a variable of hers. */
const SHOWN = { act: ["referencia", "ementa", "texto", "link", "aviso"], council: ["nome"] };

type Field = keyof typeof HEADERS;
type Header = { of: Subject; columns: Partial<Record<Field, number>> };

/** A row that has a typology, or columns of her own. */
export interface Answer {
  sheet: string;
  row: number;
  of: Subject;
  id: number;
  typology?: Typology;
  note: string;
  /** The empty cells too, by header. */
  variables: [name: string, value: string][];
  batch: string;
  /** What the row says of its act, to check the id against. Empty if it says nothing. */
  council: string;
  /** Every day that its date can mean, since a saved CSV has the day or the month first. */
  dates: string[];
}

export interface Answers {
  answers: Answer[];
  /** Rows with nothing to record. */
  blank: number;
  rejected: Remark[];
  /** Columns that cannot be stored. */
  notes: Remark[];
}

/** Reads a worksheet by its headers, so rows and columns may have been moved, removed or added. */
export async function readWorksheet(path: string, options: FileOptions = {}): Promise<Answers> {
  const grids = (await readGrids(path, (row) => headerOf(row) !== undefined, options)).filter(({ rows }) =>
    rows.some(headerOf),
  );
  if (grids.length === 0) {
    throw new Pg2DeltaError("BAD_INPUT", `${path} has no header with the columns ato_id and tipologia`, {
      remedy: "Use a worksheet that `make classificar` wrote, and keep its header. As CSV, save the sheet Classificar.",
    });
  }
  const result: Answers = { answers: [], blank: 0, rejected: [], notes: [] };
  for (const grid of grids) readSheet(grid, result);
  return result;
}

function headerOf(row: Row): Header | undefined {
  const acts = findColumns(row, HEADERS, ["id", "typology"]);
  if (acts) return { of: "act", columns: acts };
  const councils = findColumns(row, COUNCIL_HEADERS, ["id", "batch"]);
  return councils && { of: "council", columns: councils };
}

function readSheet({ name: sheet, format, rows }: Grid, result: Answers): void {
  // Sorting a whole sheet can move the header down among the rows.
  let top = rows.find(headerOf) as Row;
  let header = headerOf(top) as Header;
  const unnamed = new Set<number>();
  for (const row of rows) {
    const repeated = headerOf(row);
    if (repeated) [top, header] = [row, repeated];
    const cell = (field: Field): Cell | undefined => row.cells[header.columns[field] ?? -1];
    const isTitle = row.number < top.number && !parseTypology(textOf(cell("typology"))) && !actIdOf(cell("id"));
    if (repeated || isTitle) continue;
    if (format === "csv" && row.cells.slice(top.cells.length).some(textOf)) {
      const reason = "it has more fields than the header; put quotes around text that holds the separator";
      result.rejected.push({ sheet, row: row.number, reason });
      continue;
    }
    const answer = readAnswer(header.of, cell, variablesOf(row, top, header, unnamed));
    if (answer === undefined) result.blank++;
    else if (typeof answer === "string") result.rejected.push({ sheet, row: row.number, reason: answer });
    else result.answers.push({ sheet, row: row.number, ...answer });
  }
  for (const index of unnamed) {
    result.notes.push({ sheet, reason: `column ${index + 1} was not stored; give it a header that no other has` });
  }
}

/** Adds to `unnamed` the filled columns whose header is missing or repeated. */
function variablesOf(row: Row, top: Row, { of, columns }: Header, unnamed: Set<number>): Answer["variables"] {
  const keys = Array.from(top.cells, (cell) => headerKey(textOf(cell)));
  const variables: Answer["variables"] = [];
  for (let index = 0; index < Math.max(keys.length, row.cells.length); index++) {
    if (Object.values(columns).includes(index)) continue;
    const [key, value] = [keys[index], textOf(row.cells[index]).normalize("NFC")];
    if (!key || keys.indexOf(key) < index) {
      if (value) unnamed.add(index);
    } else if (!SHOWN[of].includes(key)) variables.push([textOf(top.cells[index]), value]);
  }
  return variables;
}

function readAnswer(
  of: Subject,
  cell: (field: Field) => Cell | undefined,
  variables: Answer["variables"],
): Omit<Answer, "sheet" | "row"> | string | undefined {
  const text = (field: Field): string => textOf(cell(field)).normalize("NFC");
  const quoted = (field: Field): string => `"${clip(oneLine(text(field)), 60)}"`;
  if (!text("typology") && text("note")) return "it has a note but no typology";
  const id = actIdOf(cell("id"));
  const isFilled = text("typology") || variables.some(([, value]) => value);
  // An empty cell may be a value that she cleared.
  if (!isFilled && !(id && variables.length > 0)) return undefined;
  const column = of === "act" ? "ato_id" : "orgao_id";
  if (!id) return text("id") ? `${quoted("id")} is not an ${column}` : `it has no ${column}`;
  const typology = parseTypology(text("typology"));
  if (text("typology") && !typology) return `${quoted("typology")} is not one of ${TYPOLOGIES.join(", ")}`;
  const dates = [readDate(cell("date")), readDate(cell("date"), "mdy")].flatMap((date) => date ?? []);
  const [note, batch, council] = [text("note"), text("batch").toUpperCase(), oneLine(text("council"))];
  return { of, id, typology, note, variables, batch, council, dates };
}

/** Also `1.234` and `12,0`, as a spreadsheet may save a whole number. */
function actIdOf(cell: Cell | undefined): number | undefined {
  const text = readId(cell).replace(/^'/, "");
  return /^(\d{1,9}|[1-9]\d{0,2}([., ]\d{3}){1,2})$/.test(text) ? Number(text.replace(/\D/g, "")) : undefined;
}
