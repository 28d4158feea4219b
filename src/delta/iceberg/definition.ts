/** A Delta table's columns, partitioning and properties, in Iceberg's terms. */
import type { Field, ScalarType } from "../../columnar/types.js";
import { Pg2DeltaError } from "../../errors.js";
import { EXCLUDED_STATISTICS_PROPERTY } from "../log/excluded-statistics.js";
import type { Snapshot } from "../log/snapshot.js";
import { fieldIdsOf } from "../schema/field-ids.js";
import { layoutOf } from "../schema/layout.js";
import type { IcebergField, IcebergSchema, PartitionSpec, TableMetadata } from "./metadata.js";

/** A partition field's id is this plus its column's, so it never comes to mean another column. */
const FIRST_PARTITION_ID = 999;

const TYPE_NAMES: Record<string, string> = {
  short: "int",
  integer: "int",
  timestamp: "timestamptz",
  timestamp_ntz: "timestamp",
};

export type Column = Required<Field>;
export type PartitionColumn = Column & { type: ScalarType; partitionId: number };

export interface Definition {
  columns: Column[];
  partition: PartitionColumn[];
  schema: IcebergSchema;
  spec: PartitionSpec;
  /** Whether the earlier snapshots, and their manifests, still read right. */
  continues: boolean;
  metadata: Omit<TableMetadata, "snapshots" | "metadata-log" | "last-updated-ms">;
}

/** `previous` is the table's metadata so far. */
export function define(snapshot: Snapshot, location: string, previous: TableMetadata | undefined): Definition {
  const ids = fieldIdsOf(snapshot);
  if (!ids) {
    throw new Pg2DeltaError("UNSUPPORTED_FEATURE", "another engine has changed the table's columns", {
      remedy: "Run `pg2delta sync`, which restores them.",
    });
  }
  const { id, description, partitionColumns, configuration } = snapshot.metadata;
  const columns = layoutOf(snapshot).fields.map((field, index) => ({ ...field, id: ids.columns[index][1] }));
  const partition = partitionColumns.map((name) => {
    const column = columns.find((it) => it.name === name) as Column & { type: ScalarType };
    return { ...column, partitionId: FIRST_PARTITION_ID + column.id };
  });
  const fields = columns.map((column, index) => fieldOf(column, snapshot.schema.fields[index].metadata?.comment));
  const specFields = partition.map(({ name, id, partitionId }) => ({
    name,
    transform: "identity" as const,
    "source-id": id,
    "field-id": partitionId,
  }));

  const [oldSchema, oldSpec] = [previous?.schemas.at(-1), previous?.["partition-specs"][0]];
  const schemaId = oldSchema ? oldSchema["schema-id"] + Number(!same(oldSchema.fields, fields)) : 0;
  const schema: IcebergSchema = { type: "struct", "schema-id": schemaId, fields };
  const spec = {
    "spec-id": oldSpec ? oldSpec["spec-id"] + Number(!same(oldSpec.fields, specFields)) : 0,
    fields: specFields,
  };
  const properties = {
    // Without it, a DROP TABLE deletes every file that the manifests name.
    "gc.enabled": "false",
    // Some bounds are rounded outwards, so Spark must not answer min() and max() from them.
    "write.metadata.metrics.default": "counts",
    // For the files that were written without ids.
    "schema.name-mapping.default": JSON.stringify(columns.map(mappingOf)),
    ...(description && { comment: description }),
    [EXCLUDED_STATISTICS_PROPERTY]: configuration[EXCLUDED_STATISTICS_PROPERTY] ?? "[]",
  };
  // There is one name mapping for all snapshots, so an old file could not be read once a column of it has gone.
  const types = new Map(fields.map((field) => [field.id, [field.name, field.type]]));
  const continues =
    previous?.["table-uuid"] === id &&
    previous.location === location &&
    oldSpec?.["spec-id"] === spec["spec-id"] &&
    previous.properties[EXCLUDED_STATISTICS_PROPERTY] === properties[EXCLUDED_STATISTICS_PROPERTY] &&
    Boolean(oldSchema?.fields.every((field) => same(types.get(field.id), [field.name, field.type])));
  const metadata: Definition["metadata"] = {
    "table-uuid": id,
    location,
    "last-column-id": ids.last,
    "last-partition-id": Math.max(
      previous?.["last-partition-id"] ?? FIRST_PARTITION_ID,
      ...partition.map(({ partitionId }) => partitionId),
    ),
    schemas: [...(previous?.schemas.filter((it) => it["schema-id"] !== schemaId) ?? []), schema],
    "partition-specs": [spec],
    properties,
  };
  return { columns, partition, schema, spec, continues, metadata };
}

function same(a: unknown, b: unknown): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

function fieldOf({ id, name, type }: Column, comment: unknown): IcebergField {
  return {
    id,
    name,
    required: false,
    type:
      type.kind === "array"
        ? { type: "list", "element-id": id + 1, element: typeName(type.element), "element-required": false }
        : typeName(type),
    ...(typeof comment === "string" && { doc: comment }),
  };
}

function typeName(type: ScalarType): string {
  return type.kind === "decimal" ? `decimal(${type.precision}, ${type.scale})` : (TYPE_NAMES[type.kind] ?? type.kind);
}

function mappingOf({ id, name, type }: Column): object {
  const element = { "field-id": id + 1, names: ["element"] };
  return { "field-id": id, names: [name], ...(type.kind === "array" && { fields: [element] }) };
}
