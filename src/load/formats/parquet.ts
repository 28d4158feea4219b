import { open } from "node:fs/promises";
import { messageOf } from "../../errors.js";
import { badInput } from "../../io/bad-input.js";
import { cellText, jsonText } from "../../io/json.js";
import { openValues, type Value, type ValueType } from "../../parquet/foreign/reader.js";
import type { Sheet, SheetCell, SheetRows } from "./sheet.js";
import { TIMESTAMP, TIMESTAMPTZ } from "./sheet.js";

const BATCH_ROWS = 1024;

/** The widest of each kind, so that a later file with a wider type needs no change. */
const POSTGRES_TYPES: Record<string, string> = {
  boolean: "boolean",
  integer: "bigint",
  long: "bigint",
  float: "double precision",
  double: "double precision",
  date: "date",
  time: "time without time zone",
  timestamp: TIMESTAMPTZ,
  timestamp_ntz: TIMESTAMP,
  binary: "bytea",
  uuid: "uuid",
  json: "jsonb",
  string: "text",
};

export async function openParquet(path: string, size: number, nullValues: string[]): Promise<Sheet> {
  const read = async (start: number, end: number): Promise<Uint8Array> => {
    const file = await open(path);
    const bytes = new Uint8Array(end - start);
    const { bytesRead } = await file.read(bytes, 0, bytes.length, start).finally(() => file.close());
    return bytes.subarray(0, bytesRead);
  };
  const reader = await openValues({ size, read }).catch(unreadable);
  const { fields, rowGroups } = reader;
  const cellOf = (value: Value, type: ValueType): SheetCell => {
    if (value === null || (type === "string" && nullValues.includes(value as string))) return null;
    if (Object.is(value, -0)) return "-0";
    return typeof type === "string" ? cellText(value) : jsonText(value);
  };

  // Kept, since the first group is read for the sample and again for the copy.
  let held: { group: number; columns: string[][] } | undefined;

  /** Each column as JSON, a batch at a time: a fraction of the memory that its values take one by one. */
  async function readGroup(group: number): Promise<string[][]> {
    if (held?.group === group) return held.columns;
    held = undefined;
    const columns: string[][] = [];
    for (const [column, { type }] of fields.entries()) {
      const values = await reader.read(group, column).catch(unreadable);
      const pack = (_: unknown, index: number): string =>
        JSON.stringify(values.slice(index * BATCH_ROWS, (index + 1) * BATCH_ROWS).map((value) => cellOf(value, type)));
      columns.push(Array.from({ length: Math.ceil(values.length / BATCH_ROWS) }, pack));
    }
    held = { group, columns };
    return columns;
  }

  async function* batches(): AsyncGenerator<SheetRows> {
    let line = 1;
    for (const group of rowGroups.keys()) {
      const columns = await readGroup(group);
      for (const index of columns[0].keys()) {
        const cells = columns.map((packed): SheetCell[] => JSON.parse(packed[index]));
        const rows = cells[0].map((_, row) => cells.map((column) => column[row]));
        yield { rows, lines: rows.map(() => line++) };
      }
    }
  }

  const types = fields.map(({ type }) =>
    typeof type === "string" ? (POSTGRES_TYPES[type] ?? type.replace("decimal", "numeric")) : "jsonb",
  );
  return { headers: fields.map(({ name }) => name), unit: "row", types, batches };
}

function unreadable(error: unknown): never {
  throw badInput(
    `cannot read it as Parquet: ${messageOf(error)}`,
    "Run again once the publisher has corrected the file.",
  );
}
