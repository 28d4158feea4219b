import { Pg2DeltaError } from "pg2delta";
import { parseCsv, readCsv as readRows } from "pg2delta/kit";
import { withoutControls } from "../text.js";
import type { Grid, Row } from "./grid.js";
import type { Collector } from "./limits.js";

const DELIMITERS = [";", ",", "\t", "|"];
const DIALECT = { keepStrayQuotes: true, countRows: true };
const PIECE_CHARACTERS = 2 ** 18;

/** The delimiter is the one under which `isHeader` finds a header near the top, or else the rows are widest. */
export async function readCsv(
  name: string,
  content: string,
  isHeader: (row: Row) => boolean,
  collector: Collector,
): Promise<Grid> {
  const text = withoutControls(content);
  const trials = DELIMITERS.map((delimiter) => ({
    delimiter,
    rows: rowsOf(parseCsv(text.slice(0, PIECE_CHARACTERS), { ...DIALECT, delimiter })),
  }));
  const widest = ({ rows }: { rows: Row[] }): number =>
    Math.max(0, ...rows.slice(0, 20).map(({ cells }) => cells.length));
  const { delimiter } =
    trials.find(({ rows }) => rows.some(isHeader)) ?? trials.sort((a, b) => widest(b) - widest(a))[0];
  const grid: Grid = { name, format: "csv", rows: [] };
  for await (const { fault, ...batch } of readRows(pieces(text), { ...DIALECT, delimiter })) {
    if (fault) {
      const message = fault.tooLong ? fault.message : `a quote opened on line ${fault.line} is never closed`;
      throw new Pg2DeltaError("BAD_INPUT", message, {
        remedy: "Correct that line, or save the file again from the spreadsheet.",
      });
    }
    await collector.pause();
    for (const row of rowsOf(batch)) await collector.add(grid, row);
  }
  return grid;
}

async function* pieces(text: string): AsyncGenerator<string> {
  for (let start = 0; start < text.length; start += PIECE_CHARACTERS) yield text.slice(start, start + PIECE_CHARACTERS);
}

function rowsOf({ rows, lines }: ReturnType<typeof parseCsv>): Row[] {
  return rows.map((cells, index) => ({ number: lines[index], cells: cells.map((cell) => cell ?? "") }));
}
