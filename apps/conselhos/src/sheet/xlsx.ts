import { readXlsx as readWorkbook, streamXlsxRows } from "hucre/xlsx";
import { Pg2DeltaError } from "pg2delta";
import { messageOf } from "pg2delta/kit";
import { withoutControls } from "../text.js";
import { type Cell, type Grid, hasContent, type Row } from "./grid.js";

/** Reads the values of every sheet. Formulas count by their saved result. */
export async function readXlsx(bytes: Buffer): Promise<Grid[]> {
  const grids: Grid[] = [];
  try {
    // Only the names: a sheet read whole is a full rectangle, which one formatted cell far away makes enormous.
    await readWorkbook(bytes, { sheets: ({ name }) => !grids.push({ name, format: "xlsx", rows: [] }) });
    for (const [sheet, { rows }] of grids.entries()) {
      for await (const { index, values } of streamXlsxRows(bytes, { sheet })) {
        const row: Row = { number: index + 1, cells: values.map(cellOf) };
        if (hasContent(row)) rows.push(row);
      }
    }
  } catch (error) {
    throw notAWorkbook(`the file is not an xlsx workbook, or is damaged (${messageOf(error)})`);
  }
  return grids;
}

export function notAWorkbook(message: string): Pg2DeltaError {
  return new Pg2DeltaError("BAD_INPUT", message, {
    remedy: "Open it and save it as .xlsx, with no password, or as CSV.",
  });
}

function cellOf(value: string | number | boolean | Date | null): Cell | undefined {
  if (value === null) return undefined;
  if (typeof value === "string") return withoutControls(value);
  if (value instanceof Date) return { date: value.toJSON()?.split("T")[0] ?? "" };
  // Excel shows 15 digits; the rest is binary noise.
  return String(Number(Number(value).toPrecision(15)));
}
