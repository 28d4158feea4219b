import { open } from "node:fs/promises";
import { messageOf } from "../errors.js";
import { openValues, type Value, type ValueType } from "../parquet/values.js";
import { type Batch, badInput, type Cell, type Sheet } from "./sheet.js";
import { TIMESTAMP, TIMESTAMPTZ } from "./types.js";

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
  const cellOf = (value: Value, type: ValueType): Cell => {
    if (value === null || (type === "string" && nullValues.includes(value as string))) return null;
    return typeof type === "string" ? plainText(value) : jsonText(value);
  };

  async function* batches(): AsyncGenerator<Batch> {
    let line = 1;
    for (const [group, length] of rowGroups.entries()) {
      const columns: Value[][] = [];
      for (const column of fields.keys()) columns.push(await reader.read(group, column).catch(unreadable));
      for (let start = 0; start < length; start += BATCH_ROWS) {
        const batch: Batch = { rows: [], lines: [] };
        for (let row = start; row < Math.min(length, start + BATCH_ROWS); row++) {
          batch.rows.push(columns.map((values, column) => cellOf(values[row], fields[column].type)));
          batch.lines.push(line++);
        }
        yield batch;
      }
    }
  }
  const types = fields.map(({ type }) =>
    typeof type === "string" ? (POSTGRES_TYPES[type] ?? type.replace("decimal", "numeric")) : "jsonb",
  );
  return { headers: fields.map(({ name }) => name), unit: "row", types, batches };
}

function unreadable(error: unknown): never {
  throw badInput(`cannot read it as Parquet: ${messageOf(error)}`, "Run again once the publisher has mended the file.");
}

function plainText(value: Value): string {
  if (value instanceof Uint8Array) return `\\x${Buffer.from(value).toString("hex")}`;
  return Object.is(value, -0) ? "-0" : String(value);
}

/** JSON.stringify refuses a bigint, and turns NaN into null. */
function jsonText(value: Value): string {
  if (value === null || ["bigint", "boolean"].includes(typeof value) || Number.isFinite(value)) return String(value);
  if (Array.isArray(value)) return `[${value.map(jsonText)}]`;
  if (typeof value !== "object" || value instanceof Uint8Array) return JSON.stringify(plainText(value));
  return `{${Object.entries(value).map(([name, item]) => `${JSON.stringify(name)}:${jsonText(item)}`)}}`;
}
