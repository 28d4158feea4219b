import type { Storage } from "../../storage/storage.js";
import { unknownName } from "../../unknown-name.js";
import { readDeletionVector } from "../deletion-vectors/deletion-vector.js";
import type { Add } from "../log/actions.js";
import { damaged } from "../log/damage.js";
import { dataPath } from "../log/paths.js";
import { physicalName } from "../log/protocol.js";
import type { StructField } from "../log/schema.js";
import type { Snapshot } from "../log/snapshot.js";
import { typeName } from "../schema/types.js";
import { parseValue, type Value } from "../schema/value.js";
import { project } from "./projection.js";

export interface ValueBatch {
  rows: number;
  /** In the order asked for. */
  columns: Value[][];
}

/** Reads columns of one data file, a row group at a time. With `physical`, rows that a vector deletes are kept. */
export async function* scanFile(
  storage: Storage,
  snapshot: Snapshot,
  add: Add,
  columns: string[],
  options: { physical?: boolean } = {},
): AsyncIterable<ValueBatch> {
  const fields = columns.map((name) => fieldNamed(snapshot, name));
  const path = dataPath(storage, add.path);
  const { openParquetFile } = await import("../log/parquet-file.js");
  const file = await openParquetFile(storage, path);
  const vector = options.physical ? undefined : add.deletionVector;
  const deleted = vector ? await readDeletionVector(storage, vector) : new Uint32Array();

  let readers: ((group: number) => Promise<Value[]>)[];
  try {
    readers = fields.map((field) => {
      const isPartition = snapshot.metadata.partitionColumns.includes(field.name);
      const found = isPartition ? undefined : project(snapshot, field, file.fields);
      if (found) return async (group) => (await file.read(group, found.index)).map(found.convert);
      const constant = isPartition ? partitionValue(snapshot, add, field) : null;
      return async (group) => new Array(file.rowGroups[group]).fill(constant);
    });
  } catch (error) {
    throw damaged(storage, path, error);
  }

  let first = 0;
  let next = 0;
  for (const [group, rows] of file.rowGroups.entries()) {
    const values = await Promise.all(readers.map((read) => read(group)));
    const dead = new Set<number>();
    while (deleted[next] < first + rows) dead.add(deleted[next++] - first);
    first += rows;
    const live = dead.size === 0 ? values : values.map((column) => column.filter((_, row) => !dead.has(row)));
    yield { rows: rows - dead.size, columns: live };
  }
}

/** The value that a partition column has throughout a file. */
export function partitionValue(snapshot: Snapshot, add: Add, field: StructField): Value {
  const text = add.partitionValues[physicalName(snapshot, field)];
  const value = text ? parseValue(field.type, text) : null;
  if (value !== undefined) return value;
  throw new Error(`its partition value ${field.name}=${text} is not a valid ${typeName(field.type)}`);
}

/** A top-level column. Delta's names are unique whatever their case. */
export function fieldNamed({ schema, version }: Snapshot, name: string): StructField {
  const field =
    schema.fields.find((each) => each.name === name) ??
    schema.fields.find((each) => each.name.toLowerCase() === name.toLowerCase());
  if (field) return field;
  const known = schema.fields.map((each) => each.name);
  throw unknownName("NOT_FOUND", `version ${version} of the table`, "column", name, known);
}
