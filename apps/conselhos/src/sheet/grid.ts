/** Text as typed; or, for a cell that Excel holds as a date, that day as YYYY-MM-DD. */
export type Cell = string | { date: string };

export interface Row {
  /** As a spreadsheet numbers it. */
  number: number;
  /** May have holes. */
  cells: (Cell | undefined)[];
}

/** A sheet's rows, without the empty ones. */
export interface Grid {
  name: string;
  format: "xlsx" | "csv";
  rows: Row[];
}

export function textOf(cell: Cell | undefined): string {
  return typeof cell === "object" ? cell.date : (cell ?? "").trim();
}

export function hasContent({ cells }: Row): boolean {
  return cells.some((cell) => textOf(cell) !== "");
}
