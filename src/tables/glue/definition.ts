/** What Glue's entries say of a table. Engines take the rest from the Delta log, or from Iceberg's metadata. */
import type { DataType, StructField } from "../../delta/log/schema.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import type { GlueColumn, GlueEntry, GlueInput } from "../../storage/glue.js";

/** Glue's limits, in characters. */
const COMMENT_LENGTH = 255;
const DESCRIPTION_LENGTH = 2048;

const DELTA_TYPES: Record<string, string> = {
  byte: "tinyint",
  short: "smallint",
  integer: "int",
  long: "bigint",
  timestamp_ntz: "timestamp",
};
const ICEBERG_TYPES = { ...DELTA_TYPES, byte: "int", short: "int" };

export function deltaEntry(Name: string, location: string, { metadata, schema }: Snapshot): GlueInput {
  const columns = new Map(schema.fields.map((field) => [field.name, columnOf(field, DELTA_TYPES)]));
  const { partitionColumns } = metadata;
  return {
    Name,
    Description: fitted(metadata.description, DESCRIPTION_LENGTH),
    TableType: "EXTERNAL_TABLE",
    Parameters: { EXTERNAL: "TRUE", table_type: "delta", "spark.sql.sources.provider": "delta" },
    PartitionKeys: partitionColumns.flatMap((name) => columns.get(name) ?? []),
    StorageDescriptor: {
      Location: location,
      Columns: [...columns].flatMap(([name, column]) => (partitionColumns.includes(name) ? [] : column)),
      SerdeInfo: { Parameters: { path: location, "serialization.format": "1" } },
    },
  };
}

export function icebergEntry(Name: string, location: string, { metadata, schema }: Snapshot, file: string): GlueInput {
  return {
    Name,
    Description: fitted(metadata.description, DESCRIPTION_LENGTH),
    TableType: "EXTERNAL_TABLE",
    Parameters: { EXTERNAL: "TRUE", table_type: "ICEBERG", metadata_location: file },
    StorageDescriptor: { Location: location, Columns: schema.fields.map((field) => columnOf(field, ICEBERG_TYPES)) },
  };
}

/** Whether the entry says all that `wanted` does. Glue adds fields of its own, and returns some empty ones as absent. */
export function says(found: unknown, wanted: unknown): boolean {
  if (typeof wanted !== "object" || wanted === null) return (found || undefined) === wanted;
  if (Array.isArray(wanted) && wanted.length !== ((found as unknown[] | undefined)?.length ?? 0)) return false;
  return Object.entries(wanted).every(([key, value]) => says(Object(found)[key], value));
}

/** An update replaces the whole entry, so it carries what others have added; but not a copy of the old schema. */
export function updated({ Owner, Parameters = {}, StorageDescriptor }: GlueEntry, wanted: GlueInput): GlueInput {
  const others = Object.entries(Parameters).filter(([key]) => !key.startsWith("spark.sql.sources.schema"));
  const SerdeInfo = { ...StorageDescriptor?.SerdeInfo, ...wanted.StorageDescriptor?.SerdeInfo };
  return {
    ...wanted,
    Owner,
    Parameters: { ...Object.fromEntries(others), ...wanted.Parameters },
    StorageDescriptor: { ...StorageDescriptor, ...wanted.StorageDescriptor, SerdeInfo },
  };
}

function columnOf({ name, type, metadata }: StructField, names: Record<string, string>): GlueColumn {
  return { Name: name.toLowerCase(), Type: hiveType(type, names), Comment: fitted(metadata?.comment, COMMENT_LENGTH) };
}

function hiveType(type: DataType, names: Record<string, string>): string {
  if (typeof type === "string") return names[type] ?? type;
  if (type.type === "array") return `array<${hiveType(type.elementType, names)}>`;
  if (type.type === "map") return `map<${hiveType(type.keyType, names)},${hiveType(type.valueType, names)}>`;
  return `struct<${type.fields.map((field) => `${field.name}:${hiveType(field.type, names)}`).join(",")}>`;
}

/** Glue refuses the whole entry for one comment that is too long, or has a line break. */
function fitted(comment: unknown, length: number): string | undefined {
  if (typeof comment !== "string") return undefined;
  const line = comment.replace(/[\p{Cc}\ufffe\uffff]+/gu, " ").trim();
  if (line.length <= length) return line || undefined;
  return `${line.slice(0, length - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}
