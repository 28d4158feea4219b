/**
 * What Iceberg asks of data files: a number for each column, by which its readers find it, and the partition columns
 * too. Both are in the table's properties, so that every writer of its files agrees.
 * https://iceberg.apache.org/spec/#column-projection
 */
import type { Metadata } from "../log/actions.js";
import { isEnabled } from "../log/properties.js";
import type { StructType } from "../log/schema.js";
import type { Snapshot } from "../log/snapshot.js";
import { typeName } from "./types.js";

/** An engine's DROP TABLE deletes an Iceberg table's location, so that is a folder with none of our data. */
export const ICEBERG_FOLDER = "_iceberg";

export const ICEBERG_PROPERTY = "pg2delta.iceberg";

/** It outlasts `iceberg: true`, since files written until then have the ids. */
export const FIELD_IDS_PROPERTY = "pg2delta.fieldIds";

/** Comes before the suffix in the name of a file that has the ids and the partition columns. */
export const ICEBERG_MARK = ".iceberg";

export interface FieldIds {
  /** In the schema's order. An array's element has the id after its column's. */
  columns: [name: string, id: number][];
  /** The highest ever given. */
  last: number;
}

export function isIceberg(metadata: Metadata): boolean {
  return isEnabled(metadata, ICEBERG_PROPERTY);
}

export function wasEverIceberg({ configuration }: Metadata): boolean {
  return FIELD_IDS_PROPERTY in configuration;
}

/** The ids that `schema` has as the next one of `snapshot`. A column keeps its id while it keeps its name and type. */
export function nextFieldIds(snapshot: Snapshot | undefined, schema: StructType): FieldIds {
  const stored = snapshot && storedIn(snapshot.metadata);
  const known = new Map(stored?.columns);
  const types = new Map(snapshot?.schema.fields.map(({ name, type }) => [name, typeName(type)]));
  let last = stored?.last ?? 0;
  const columns = schema.fields.map(({ name, type }): [string, number] => {
    const kept = types.get(name) === typeName(type) ? known.get(name) : undefined;
    if (kept) return [name, kept];
    const id = last + 1;
    last += typeof type === "string" ? 1 : 2;
    return [name, id];
  });
  return { columns, last };
}

/** Undefined unless the table is published as Iceberg, and no other engine has changed its columns. */
export function fieldIdsOf({ metadata, schema }: Snapshot): FieldIds | undefined {
  const stored = isIceberg(metadata) ? storedIn(metadata) : undefined;
  const fits = String(stored?.columns.map(([name]) => name)) === String(schema.fields.map(({ name }) => name));
  return fits ? stored : undefined;
}

/** The partition columns are in the manifests too, but pyiceberg 0.11 reads a 0 or a false there as null. */
export function lacksPartitionColumns(metadata: Metadata, path: string): boolean {
  return metadata.partitionColumns.length > 0 && isIceberg(metadata) && !path.includes(`${ICEBERG_MARK}.pg2delta.`);
}

function storedIn({ configuration }: Metadata): FieldIds | undefined {
  return configuration[FIELD_IDS_PROPERTY] ? JSON.parse(configuration[FIELD_IDS_PROPERTY]) : undefined;
}
