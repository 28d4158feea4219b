export type Cell = string | null;

export interface Batch {
  rows: Cell[][];
  /** Where each row starts in the file, from 1. */
  lines: number[];
}

/** A file as a header and rows of text, whatever its format. It can be read more than once. */
export interface Sheet {
  /** Null for a column without a name. */
  headers: Cell[];
  /** What `Batch.lines` counts. */
  unit: "line" | "row";
  /** Postgres types, where the format has types of its own. */
  types?: string[];
  delimiter?: string;
  batches(): AsyncIterable<Batch>;
}

/** One value and where it stands, for a message. */
export interface Sighting {
  line: number;
  value: string;
}

export function quoted(value: string): string {
  return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
}
