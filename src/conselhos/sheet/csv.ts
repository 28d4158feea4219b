import { isUtf8 } from "node:buffer";
import { parse } from "csv-parse/sync";
import iconv from "iconv-lite";
import { Pg2DeltaError } from "../../errors.js";
import { withoutControls } from "../text.js";
import { type Grid, hasContent, type Row } from "./grid.js";

const DELIMITERS = [";", ",", "\t", "|"];

/** Reads CSV in any usual encoding. The delimiter is the one under which `isHeader` finds a header. */
export function readCsv(name: string, bytes: Buffer, isHeader: (row: Row) => boolean): Grid {
  const text = withoutControls(decode(bytes));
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

function decode(bytes: Buffer): string {
  const marked = bytes.length > 1 && [0xfffe, 0xfeff].includes(bytes.readUInt16BE());
  // Without its mark, UTF-16 shows by the zero byte of each ASCII character.
  const wide = marked || bytes.subarray(0, 40).filter((byte) => byte === 0).length > 10;
  return iconv.decode(bytes, wide ? "utf-16" : isUtf8(bytes) ? "utf-8" : "windows-1252");
}

function split(text: string, delimiter: string): { rows: Row[]; brokenAt?: number } {
  const rows: Row[] = [];
  const source = text.split("\n");
  let number = 1;
  // Trimming a tab would swallow empty fields.
  const ltrim = delimiter !== "\t";
  const keep = (cells: string[], { lines }: { lines: number }): null => {
    // Stray quotes are borne within a line only: across lines, a later one would close the field over whole rows.
    if (lines > number) parse(source.slice(number - 1, lines).join("\n"), { delimiter, ltrim, rtrim: ltrim });
    if (hasContent({ number, cells })) rows.push({ number, cells });
    number = lines + 1;
    return null;
  };
  try {
    parse(text, { delimiter, ltrim, relax_quotes: true, relax_column_count: true, on_record: keep });
    return { rows };
  } catch {
    return { rows, brokenAt: number };
  }
}
