import { Pg2DeltaError } from "pg2delta";
import { parseTypology } from "../acts/classify.js";
import { TYPOLOGIES, type Typology } from "../model.js";
import { findColumns } from "../sheet/columns.js";
import { type Cell, type Row, textOf } from "../sheet/grid.js";
import { readGrids } from "../sheet/read.js";
import type { Remark } from "../sheet/records.js";
import { readDate, readId } from "../sheet/values.js";
import { clip, oneLine } from "../text.js";

const HEADERS = {
  id: ["ato_id", "id_ato", "id"],
  typology: ["tipologia", "tipologia_sigla", "tipol_decis"],
  note: ["nota", "observacao", "obs"],
  council: ["conselho", "orgao_sigla"],
  date: ["data", "data_publicacao"],
  batch: ["lote"],
};

type Field = keyof typeof HEADERS;

/** A row that was filled in. */
export interface Answer {
  sheet: string;
  row: number;
  id: number;
  typology: Typology;
  note: string;
  batch: string;
  /** What the row says of its act, to check the id against. Empty if it says nothing. */
  council: string;
  /** Every day that its date can mean, since a saved CSV has the day or the month first. */
  dates: string[];
}

export interface Answers {
  answers: Answer[];
  /** Rows with neither a typology nor a note. */
  blank: number;
  rejected: Remark[];
}

/** Reads a worksheet by its headers, so rows and columns may have been moved, removed or added. */
export async function readWorksheet(path: string, encoding?: string): Promise<Answers> {
  const headerOf = (row: Row): Partial<Record<Field, number>> | undefined =>
    findColumns(row, HEADERS, ["id", "typology"]);
  const grids = (await readGrids(path, (row) => headerOf(row) !== undefined, encoding)).filter(({ rows }) =>
    rows.some(headerOf),
  );
  if (grids.length === 0) {
    throw new Pg2DeltaError("BAD_INPUT", `${path} has no header with the columns ato_id and tipologia`, {
      remedy: "Use a worksheet that `make classificar` wrote, and keep its header. As CSV, save the sheet Classificar.",
    });
  }
  const result: Answers = { answers: [], blank: 0, rejected: [] };
  for (const { name: sheet, format, rows } of grids) {
    // Sorting a whole sheet can move the header down among the rows.
    let header = rows.find(headerOf) as Row;
    let columns = headerOf(header);
    for (const row of rows) {
      const repeated = headerOf(row);
      if (repeated) [header, columns] = [row, repeated];
      const cell = (field: Field): Cell | undefined => row.cells[columns?.[field] ?? -1];
      const isTitle = row.number < header.number && !parseTypology(textOf(cell("typology"))) && !actIdOf(cell("id"));
      if (repeated || isTitle) continue;
      const overflows = format === "csv" && row.cells.slice(header.cells.length).some(textOf);
      const answer = overflows
        ? "it has more fields than the header; put quotes around text that holds the separator"
        : readAnswer(cell);
      if (answer === undefined) result.blank++;
      else if (typeof answer === "string") result.rejected.push({ sheet, row: row.number, reason: answer });
      else result.answers.push({ sheet, row: row.number, ...answer });
    }
  }
  return result;
}

function readAnswer(cell: (field: Field) => Cell | undefined): Omit<Answer, "sheet" | "row"> | string | undefined {
  const text = (field: Field): string => textOf(cell(field)).normalize("NFC");
  const quoted = (field: Field): string => `"${clip(oneLine(text(field)), 60)}"`;
  if (!text("typology")) return text("note") ? "it has a note but no typology" : undefined;
  const id = actIdOf(cell("id"));
  if (!id) return text("id") ? `${quoted("id")} is not an ato_id` : "it has no ato_id";
  const typology = parseTypology(text("typology"));
  if (!typology) return `${quoted("typology")} is not one of ${TYPOLOGIES.join(", ")}`;
  const dates = [readDate(cell("date")), readDate(cell("date"), "mdy")].flatMap((date) => date ?? []);
  return {
    id,
    typology,
    note: text("note"),
    batch: text("batch").toUpperCase(),
    council: oneLine(text("council")),
    dates,
  };
}

/** Also `1.234` and `12,0`, as a spreadsheet may save a whole number. */
function actIdOf(cell: Cell | undefined): number | undefined {
  const text = readId(cell).replace(/^'/, "");
  return /^(\d{1,9}|[1-9]\d{0,2}([., ]\d{3}){1,2})$/.test(text) ? Number(text.replace(/\D/g, "")) : undefined;
}
