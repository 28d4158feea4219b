import { type Batch, pick, rowsOf, take } from "../../columnar/batch.js";
import { sortedRows } from "../../columnar/order.js";
import { type ColumnType, type Field, isPlainKind, type ScalarType } from "../../columnar/types.js";
import { Pg2DeltaError } from "../../errors.js";
import { isEnabled } from "../log/properties.js";
import type { DataType, StructType } from "../log/schema.js";
import type { Snapshot } from "../log/snapshot.js";
import { fieldIdsOf } from "./field-ids.js";
import { closingColumn, keepOf } from "./keep.js";
import { typeName } from "./types.js";

/** How a table's rows are arranged in files. */
export interface Layout {
  /** Every column, in the schema's order. */
  fields: Field[];
  /** Rows are clustered by these. Empty for a table with no key. */
  key: string[];
  partitionBy: string[];
  /** The size in bytes at which a file is closed. */
  fileSize: number;
  /** If set, each file is one row group of at most `VECTOR_ROWS` rows. */
  deletionVectors: boolean;
  /** In a table that keeps past rows, the column that is null in the current ones. */
  closedAt?: string;
  /** For each field, in a table that is published as Iceberg. */
  fieldIds?: number[];
}

export const KEY_PROPERTY = "pg2delta.key";

/** Marks the data files that we wrote. */
export const FILE_SUFFIX = ".pg2delta.zstd.parquet";

export const DEFAULT_FILE_SIZE = 8 * 2 ** 20;

/** A change to one row costs encoding this much again, whatever the table's size. */
export const ROW_GROUP_BYTES = 2 ** 20;

/** Readers pay for each row group and its dictionaries, so one of narrow rows grows to this many. */
const ROW_GROUP_ROWS = 16_384;
const WIDEST_NARROW_ROW = 256;

/** Each column chunk has a page header, a zstd frame and a place in the footer, so a row group gives each this much. */
const CHUNK_BYTES = 8 * 2 ** 10;

/** delta-rs 1.5 applies a deletion vector to the wrong rows, silently, in a file that it reads in more than one batch. */
export const VECTOR_ROWS = 8192;

/** The size in memory at which a row group is full, judged by `rows` of its rows that take `size` bytes. */
export function rowGroupBytes({ fileSize, fields }: Layout, rows: number, size: number): number {
  const least = Math.max(ROW_GROUP_BYTES, Math.min(2 * fileSize, CHUNK_BYTES * fields.length));
  if (size >= rows * WIDEST_NARROW_ROW) return least;
  return Math.max(least, Math.min(fileSize, (ROW_GROUP_ROWS * size) / rows));
}

export function indexesOf({ fields }: Layout, names: string[]): number[] {
  return names.map((name) => fields.findIndex((field) => field.name === name));
}

export function allIndexes({ fields }: Layout): number[] {
  return fields.map((_, index) => index);
}

/** The columns that files hold. The partition columns are in the log instead, but Iceberg wants them in both. */
export function storedIndexes(layout: Layout): number[] {
  const { fields, partitionBy, fieldIds } = layout;
  return allIndexes(layout).filter((index) => fieldIds || !partitionBy.includes(fields[index].name));
}

export function inKeyOrder(layout: Layout, batch: Batch): Batch {
  const key = indexesOf(layout, layout.key);
  const types = pick(layout.fields, key).map(({ type }) => type);
  return take(batch, sortedRows(types, pick(batch, key), rowsOf(batch)));
}

export function schemaOf(fields: Field[]): StructType {
  return {
    type: "struct",
    fields: fields.map(({ name, type }) => ({ name, type: dataTypeOf(type), nullable: true, metadata: {} })),
  };
}

export function dataTypeOf(type: ColumnType): DataType {
  if (type.kind === "array") return { type: "array", elementType: dataTypeOf(type.element), containsNull: true };
  return type.kind === "decimal" ? `decimal(${type.precision},${type.scale})` : type.kind;
}

/** The layout of a table as it stands. */
export function layoutOf(snapshot: Snapshot, fileSize = DEFAULT_FILE_SIZE): Layout {
  const { schema, metadata } = snapshot;
  return {
    fields: schema.fields.map(({ name, type }) => ({ name, type: columnTypeOf(name, type) })),
    key: JSON.parse(metadata.configuration[KEY_PROPERTY] ?? "[]"),
    partitionBy: metadata.partitionColumns,
    fileSize,
    deletionVectors: isEnabled(metadata, "delta.enableDeletionVectors"),
    closedAt: closingColumn(keepOf(metadata)),
    fieldIds: fieldIdsOf(snapshot)?.columns.map(([, id]) => id),
  };
}

export function columnTypeOf(column: string, type: DataType): ColumnType {
  const isArray = typeof type !== "string" && type.type === "array";
  const scalar = scalarTypeOf(isArray ? type.elementType : type);
  if (scalar) return isArray ? { kind: "array", element: scalar } : scalar;
  throw new Pg2DeltaError("UNSUPPORTED_FEATURE", `cannot write column ${column}, whose type is ${typeName(type)}`, {
    remedy: "Use a primitive type other than byte, or an array of one.",
  });
}

function scalarTypeOf(type: DataType): ScalarType | undefined {
  if (typeof type !== "string") return undefined;
  if (isPlainKind(type)) return { kind: type };
  const [, precision, scale] = (/^decimal\((\d+),\s*(\d+)\)$/.exec(type) ?? []).map(Number);
  return precision >= 1 && precision <= 38 && scale <= precision ? { kind: "decimal", precision, scale } : undefined;
}
