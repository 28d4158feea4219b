/**
 * Delta's files as Iceberg's: an `add` is a data file, and its deletion vector is written again as a position delete file.
 * https://iceberg.apache.org/spec/#position-delete-files
 */
import type { Field, ScalarType } from "../../columnar/types.js";
import { columnOf, constant } from "../../columnar/values.js";
import { encodeChunk } from "../../parquet/native/chunk.js";
import { ParquetWriter } from "../../parquet/native/writer.js";
import type { FileWriter, Storage } from "../../storage/storage.js";
import { readDeletionVector } from "../deletion-vectors/deletion-vector.js";
import type { Add, DeletionVector } from "../log/actions.js";
import { damaged } from "../log/damage.js";
import { excludedColumns, parseExactly } from "../log/excluded-statistics.js";
import { dataPath } from "../log/paths.js";
import type { Snapshot } from "../log/snapshot.js";
import { parseStatistics } from "../read/statistics.js";
import type { Definition } from "./definition.js";
import { avroName, type ContentFile, DATA, DELETES } from "./manifests.js";
import { uriOf } from "./metadata.js";
import { type AvroValue, avroValue, boundBytes } from "./values.js";

const FILE_PATH: Required<Field> = { id: 2147483546, name: "file_path", type: { kind: "string" } };
const POSITION: Required<Field> = { id: 2147483545, name: "pos", type: { kind: "long" } };

export interface Source {
  /** The Delta table's. */
  storage: Storage;
  snapshot: Snapshot;
  definition: Definition;
}

type Metrics = Pick<ContentFile, `${"value" | "null_value" | "nan_value"}_counts` | `${"lower" | "upper"}_bounds`>;

export function dataUri(storage: Storage, add: Add): string {
  return `${uriOf(storage)}/${dataPath(storage, add.path)}`;
}

export async function dataFile(source: Source, add: Add): Promise<ContentFile> {
  const { storage } = source;
  const partition = partitionOf(source, add);
  const rows = parseStatistics(add).numRecords ?? (await countRows(storage, add));
  return {
    content: DATA,
    file_path: dataUri(storage, add),
    file_format: "PARQUET",
    partition,
    record_count: rows,
    file_size_in_bytes: add.size,
    ...metricsOf([...partitionFacts(source, partition, rows), ...loggedFacts(source, add)], rows),
    referenced_data_file: null,
  };
}

/** Writes the file, which is at `uri`. */
export async function deleteFile(source: Source, add: Add, file: FileWriter, uri: string): Promise<ContentFile> {
  const positions = await readDeletionVector(source.storage, add.deletionVector as DeletionVector);
  const [rows, target] = [positions.length, dataUri(source.storage, add)];
  const writer = new ParquetWriter(file, [FILE_PATH, POSITION]);
  const chunks = await Promise.all([
    encodeChunk(FILE_PATH.type, constant(FILE_PATH.type, target, rows)),
    encodeChunk(POSITION.type, columnOf(POSITION.type, Array.from(positions))),
  ]);
  await writer.addRowGroup(rows, chunks);
  await writer.close();
  // Older readers know by these which data file it is for.
  const bounds = [{ key: FILE_PATH.id, value: Buffer.from(target) }];
  return {
    content: DELETES,
    file_path: uri,
    file_format: "PARQUET",
    partition: partitionOf(source, add),
    record_count: rows,
    file_size_in_bytes: writer.size,
    value_counts: null,
    null_value_counts: null,
    nan_value_counts: null,
    lower_bounds: bounds,
    upper_bounds: bounds,
    referenced_data_file: target,
  };
}

function partitionOf({ storage, definition }: Source, { partitionValues }: Add): ContentFile["partition"] {
  const values = definition.partition.map((column) => {
    const text = partitionValues[column.name];
    const value = text ? avroValue(column.type, text) : null;
    if (value === undefined) throw damaged(storage, "_delta_log", `a value of ${column.name} is not of its type`);
    return [avroName(column), value];
  });
  return Object.fromEntries(values);
}

/** Statistics are optional in the log. */
async function countRows(storage: Storage, { path }: Add): Promise<number> {
  const { openParquetFile } = await import("../log/parquet-file.js");
  const { rowGroups } = await openParquetFile(storage, dataPath(storage, path));
  return rowGroups.reduce((sum, rows) => sum + rows, 0);
}

/** What is known of one column of a file. */
interface Facts {
  id: number;
  type: ScalarType;
  nulls: number;
  nans?: number;
  lower?: AvroValue;
  upper?: AvroValue;
}

/** Iceberg's Java library takes a null partition for less than any value. Only these counts keep Trino from returning its rows. */
function partitionFacts({ definition }: Source, partition: ContentFile["partition"], rows: number): Facts[] {
  return definition.partition.map((column): Facts => {
    const { id, type } = column;
    const value = partition[avroName(column)];
    if (value === null) return { id, type, nulls: rows };
    return { id, type, nulls: 0, ...(Number.isNaN(value) ? { nans: rows } : { nans: 0, lower: value, upper: value }) };
  });
}

/** Only of our own files: another writer's bounds may be rounded inwards, or pass over a NaN. */
function loggedFacts({ snapshot, definition }: Source, add: Add): Facts[] {
  const { native, numRecords } = parseStatistics(add);
  if (!native || numRecords === undefined) return [];
  const { nullCount, minValues, maxValues } = parseExactly(add.stats as string);
  const excluded = excludedColumns(snapshot.metadata);
  return definition.columns.flatMap(({ id, name, type }): Facts | [] => {
    const [nulls, ...ends] = [nullCount, minValues, maxValues].map((values) => textOf(values?.[name]));
    if (nulls === undefined || type.kind === "array") return [];
    const [lower, upper] = ends.map((text) => (text === undefined ? undefined : avroValue(type, text)));
    const isBounded = lower !== undefined && upper !== undefined && !excluded.includes(name);
    // A file with a NaN has no bounds for that column.
    return { id, type, nulls: Number(nulls), ...(isBounded && { nans: 0, lower, upper }) };
  });
}

function metricsOf(columns: Facts[], rows: number): Metrics {
  const byColumn = <Value>(of: (facts: Facts) => Value | undefined): { key: number; value: Value }[] =>
    columns.flatMap((facts) => {
      const value = of(facts);
      return value === undefined ? [] : { key: facts.id, value };
    });
  const bounds = (side: "lower" | "upper"): Metrics["lower_bounds"] =>
    byColumn(({ type, [side]: value }) => (value === undefined ? undefined : boundBytes(type, value, side)));
  return {
    value_counts: byColumn(() => rows),
    null_value_counts: byColumn(({ nulls }) => nulls),
    nan_value_counts: byColumn(({ type, nans }) =>
      type.kind === "float" || type.kind === "double" ? nans : undefined,
    ),
    lower_bounds: bounds("lower"),
    upper_bounds: bounds("upper"),
  };
}

function textOf(value: string | { " ": string } | undefined): string | undefined {
  return typeof value === "string" ? value : value?.[" "];
}
