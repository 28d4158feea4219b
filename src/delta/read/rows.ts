import { Pg2DeltaError } from "../../errors.js";
import type { Storage } from "../../storage/storage.js";
import type { Add } from "../log/actions.js";
import type { StructField } from "../log/schema.js";
import type { Snapshot } from "../log/snapshot.js";
import { typeName } from "../schema/types.js";
import { parseValue, sameValue, type Value } from "../schema/value.js";
import { fieldNamed, scanFile, type ValueBatch } from "./scan.js";
import { mayHold } from "./statistics.js";

export type Row = Record<string, Value>;

export interface RowOptions {
  /** All of them by default. */
  columns?: string[];
  limit?: number;
  /** Only the rows whose columns equal these values, which may be given as text. Files are skipped by statistics. */
  where?: Record<string, Value | Date>;
}

export interface Condition {
  field: StructField;
  value: Value;
}

/** A version's rows, file by file, in no promised order. */
export async function* readRows(storage: Storage, snapshot: Snapshot, options: RowOptions): AsyncIterable<Row> {
  const names = selectedFields(snapshot, options).map((field) => field.name);
  for await (const { rows, columns } of readBatches(storage, snapshot, options)) {
    for (let row = 0; row < rows; row++)
      yield Object.fromEntries(names.map((name, column) => [name, columns[column][row]]));
  }
}

export function selectedFields(snapshot: Snapshot, { columns }: RowOptions): StructField[] {
  return columns?.map((name) => fieldNamed(snapshot, name)) ?? snapshot.schema.fields;
}

/** The same rows as columns, a row group at a time. No batch is empty. */
export async function* readBatches(
  storage: Storage,
  snapshot: Snapshot,
  options: RowOptions,
): AsyncIterable<ValueBatch> {
  const names = selectedFields(snapshot, options).map((field) => field.name);
  const conditions = Object.entries(options.where ?? {}).map(([name, value]) => condition(snapshot, name, value));
  let left = options.limit ?? Number.POSITIVE_INFINITY;
  for (const add of snapshot.files) {
    if (left <= 0) return;
    const wanted = conditions.length > 0 ? await matchingRows(storage, snapshot, add, conditions) : undefined;
    if (wanted?.size === 0) continue;
    let position = 0;
    for await (const { rows, columns } of scanFile(storage, snapshot, add, names)) {
      const kept: number[] = [];
      for (let row = 0; row < rows && kept.length < left; row++)
        if (!wanted || wanted.delete(position++)) kept.push(row);
      const selected = kept.length === rows ? columns : columns.map((column) => kept.map((row) => column[row]));
      if (kept.length > 0) yield { rows: kept.length, columns: selected };
      left -= kept.length;
      if (left <= 0) return;
      if (wanted?.size === 0) break;
    }
  }
}

export function condition(snapshot: Snapshot, name: string, given: Value | Date): Condition {
  const field = fieldNamed(snapshot, name);
  const value = wantedValue(field, given);
  if (value !== undefined) return { field, value };
  throw new Pg2DeltaError("USAGE", `"${given}" is not a value of column ${field.name} (${typeName(field.type)})`, {
    remedy: "Write the value as the table shows it.",
  });
}

function wantedValue({ type }: StructField, given: Value | Date): Value | undefined {
  if (given === null || (given instanceof Uint8Array && type === "binary")) return given;
  const text = given instanceof Date ? String(given.toJSON()) : String(given);
  // Bytes as `show` and Postgres print them.
  if (type === "binary" && /^\\x(?:[0-9a-f]{2})*$/i.test(text)) return Buffer.from(text.slice(2), "hex");
  return parseValue(type, text);
}

/** Positions among the file's live rows. Reads only the conditions' columns, and nothing if the log rules it out. */
async function matchingRows(storage: Storage, snapshot: Snapshot, add: Add, all: Condition[]): Promise<Set<number>> {
  const positions = new Set<number>();
  if (!all.every(({ field, value }) => mayHold(snapshot, add, field, value))) return positions;
  const names = all.map(({ field }) => field.name);
  let first = 0;
  for await (const { rows, columns } of scanFile(storage, snapshot, add, names)) {
    for (let row = 0; row < rows; row++) {
      if (all.every(({ value }, column) => sameValue(columns[column][row], value))) positions.add(first + row);
    }
    first += rows;
  }
  return positions;
}
