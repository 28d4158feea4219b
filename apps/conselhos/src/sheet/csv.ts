import { Pg2DeltaError } from "pg2delta";
import { parseCsv } from "pg2delta/kit";
import { withoutControls } from "../text.js";
import type { Grid, Row } from "./grid.js";

const DELIMITERS = [";", ",", "\t", "|"];

/** The delimiter is the one under which `isHeader` finds a header. */
export function readCsv(name: string, content: string, isHeader: (row: Row) => boolean): Grid {
  const text = withoutControls(content);
  const readings = DELIMITERS.map((delimiter) => split(text, delimiter));
  const widest = ({ rows }: { rows: Row[] }): number =>
    Math.max(0, ...rows.slice(0, 20).map(({ cells }) => cells.length));
  const { rows, brokenAt } =
    readings.find((reading) => reading.rows.some(isHeader)) ?? readings.sort((a, b) => widest(b) - widest(a))[0];
  if (brokenAt) {
    throw new Pg2DeltaError("BAD_INPUT", `a quote opened on line ${brokenAt} is never closed`, {
      remedy: "Close or remove it, or save the file again from the spreadsheet.",
    });
  }
  return { name, format: "csv", rows };
}

function split(text: string, delimiter: string): { rows: Row[]; brokenAt?: number } {
  const { rows, lines, fault } = parseCsv(text, { delimiter, keepStrayQuotes: true, countRows: true });
  return {
    rows: rows.map((cells, index) => ({ number: lines[index], cells: cells.map((cell) => cell ?? "") })),
    brokenAt: fault?.line,
  };
}
