import { Pg2DeltaError } from "../../errors.js";

export const TIMESTAMP = "timestamp without time zone";
export const TIMESTAMPTZ = "timestamp with time zone";

export type SheetCell = string | null;

export interface SheetRows {
  rows: SheetCell[][];
  /** Where each row starts in the file, from 1. */
  lines: number[];
}

/** A file as a header and rows of text, whatever its format. It can be read more than once. */
export interface Sheet {
  /** Null for a column without a name. */
  headers: SheetCell[];
  /** What `SheetRows.lines` counts. */
  unit: "line" | "row";
  /** Postgres types, where the format has types of its own. */
  types?: string[];
  delimiter?: string;
  /** Rows under the header that may hold units: their last line, and how to skip them. */
  units?: { lastLine: number; remedy: string };
  batches(): AsyncIterable<SheetRows>;
}

/** One value and where it stands, for a message. */
export interface PlacedValue {
  line: number;
  value: string;
}

/** An archive that covers several periods has no file for this one, or not yet. */
export class MissingMember extends Pg2DeltaError {
  constructor(message: string, remedy: string) {
    super("BAD_INPUT", message, { remedy });
  }
}

/** The remedy for a fault on that line. In a row of units, the usual one would load the row as data. */
export function remedyAt({ units }: Pick<Sheet, "units">, line: number, usual: string): string {
  return units && line <= units.lastLine ? `${units.remedy} If it is data: ${usual}` : usual;
}

export function quoted(value: string): string {
  return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
}
