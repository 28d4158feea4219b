/**
 * A manifest lists data files or delete files, and a snapshot's manifest list names its manifests.
 * https://iceberg.apache.org/spec/#manifests
 */
import type { ScalarType } from "../../columnar/types.js";
import type { Storage } from "../../storage/storage.js";
import { damaged, missing } from "../log/damage.js";
import { decodeAvro, encodeAvro, PARTITION_RECORD } from "./avro.js";
import type { Definition, PartitionColumn } from "./definition.js";
import { pathOf } from "./metadata.js";
import { type AvroValue, boundBytes, compareValues, decimalBytes } from "./values.js";

/** What a file or a manifest holds. */
export const [DATA, DELETES] = [0, 1] as const;
export type Content = typeof DATA | typeof DELETES;

/** What the snapshot that wrote a manifest did to a file. */
export const [EXISTING, ADDED, DELETED] = [0, 1, 2] as const;

type ByColumn<Value> = { key: number; value: Value }[] | null;

export interface ContentFile {
  content: Content;
  file_path: string;
  file_format: "PARQUET";
  /** By `avroName`. */
  partition: Record<string, AvroValue | null>;
  record_count: number;
  file_size_in_bytes: number;
  value_counts: ByColumn<number>;
  null_value_counts: ByColumn<number>;
  nan_value_counts: ByColumn<number>;
  lower_bounds: ByColumn<Buffer>;
  upper_bounds: ByColumn<Buffer>;
  referenced_data_file: string | null;
}

export interface ManifestEntry {
  status: typeof EXISTING | typeof ADDED | typeof DELETED;
  snapshot_id: number;
  sequence_number: number;
  file_sequence_number: number;
  data_file: ContentFile;
}

type Counts = Record<`${"added" | "existing" | "deleted"}_${"files" | "rows"}_count`, number>;

/** An item of a manifest list. */
export interface Manifest extends Counts {
  manifest_path: string;
  manifest_length: number;
  partition_spec_id: number;
  content: Content;
  sequence_number: number;
  min_sequence_number: number;
  added_snapshot_id: number;
  partitions: { contains_null: boolean; contains_nan: boolean; lower_bound?: Buffer; upper_bound?: Buffer }[];
}

function required(id: number, name: string, type: unknown): object {
  return { name, type, "field-id": id };
}

function optional(id: number, name: string, type: unknown): object {
  return { name, type: ["null", type], default: null, "field-id": id };
}

function record(name: string, fields: object[]): object {
  return { type: "record", name, fields };
}

/** Avro's own maps take only text as keys. */
function byColumn(id: number, name: string, keyId: number, value: string): object {
  const items = record(`k${keyId}_v${keyId + 1}`, [required(keyId, "key", "int"), required(keyId + 1, "value", value)]);
  return optional(id, name, { type: "array", logicalType: "map", items });
}

const LIST = record("manifest_file", [
  required(500, "manifest_path", "string"),
  required(501, "manifest_length", "long"),
  required(502, "partition_spec_id", "int"),
  required(517, "content", "int"),
  required(515, "sequence_number", "long"),
  required(516, "min_sequence_number", "long"),
  required(503, "added_snapshot_id", "long"),
  required(504, "added_files_count", "int"),
  required(505, "existing_files_count", "int"),
  required(506, "deleted_files_count", "int"),
  required(512, "added_rows_count", "long"),
  required(513, "existing_rows_count", "long"),
  required(514, "deleted_rows_count", "long"),
  optional(507, "partitions", {
    type: "array",
    "element-id": 508,
    items: record("r508", [
      required(509, "contains_null", "boolean"),
      optional(518, "contains_nan", "boolean"),
      optional(510, "lower_bound", "bytes"),
      optional(511, "upper_bound", "bytes"),
    ]),
  }),
]);

function entrySchema(partition: PartitionColumn[]): object {
  const values = partition.map((column) => optional(column.partitionId, avroName(column), avroType(column)));
  const file = record("r2", [
    required(134, "content", "int"),
    required(100, "file_path", "string"),
    required(101, "file_format", "string"),
    required(102, "partition", record(PARTITION_RECORD, values)),
    required(103, "record_count", "long"),
    required(104, "file_size_in_bytes", "long"),
    byColumn(109, "value_counts", 119, "long"),
    byColumn(110, "null_value_counts", 121, "long"),
    byColumn(137, "nan_value_counts", 138, "long"),
    byColumn(125, "lower_bounds", 126, "bytes"),
    byColumn(128, "upper_bounds", 129, "bytes"),
    optional(143, "referenced_data_file", "string"),
  ]);
  return record("manifest_entry", [
    required(0, "status", "int"),
    optional(1, "snapshot_id", "long"),
    optional(3, "sequence_number", "long"),
    optional(4, "file_sequence_number", "long"),
    required(2, "data_file", file),
  ]);
}

/** Avro takes only ASCII identifiers. Readers go by the field's id. */
export function avroName({ name, partitionId }: PartitionColumn): string {
  return /^[a-z]\w*$/i.test(name) ? name : `_${partitionId}`;
}

function avroType({ type, partitionId }: PartitionColumn): unknown {
  switch (type.kind) {
    case "short":
    case "integer":
      return "int";
    case "binary":
      return "bytes";
    case "date":
      return { type: "int", logicalType: "date" };
    case "timestamp":
    case "timestamp_ntz":
      return { type: "long", logicalType: "timestamp-micros", "adjust-to-utc": type.kind === "timestamp" };
    case "decimal": {
      const { precision, scale } = type;
      const size = decimalBytes(precision);
      return { type: "fixed", name: `decimal_${partitionId}`, size, logicalType: "decimal", precision, scale };
    }
    default:
      return type.kind;
  }
}

/** The snapshot that is being written. */
export interface Writing {
  id: number;
  sequence: number;
}

export function encodeManifest(
  definition: Definition,
  { id, sequence }: Writing,
  uri: string,
  entries: ManifestEntry[],
): { bytes: Buffer; manifest: Manifest } {
  const { schema, spec, partition } = definition;
  const { content } = entries[0].data_file;
  const bytes = encodeAvro(entrySchema(partition), entries, {
    schema: JSON.stringify(schema),
    "schema-id": String(schema["schema-id"]),
    "partition-spec": JSON.stringify(spec.fields),
    "partition-spec-id": String(spec["spec-id"]),
    "format-version": "2",
    content: content === DATA ? "data" : "deletes",
  });
  const [existing, added, deleted] = [EXISTING, ADDED, DELETED].map((it) =>
    entries.filter(({ status }) => status === it),
  );
  const rowsIn = (some: ManifestEntry[]): number => some.reduce((sum, it) => sum + it.data_file.record_count, 0);
  const manifest: Manifest = {
    manifest_path: uri,
    manifest_length: bytes.length,
    partition_spec_id: spec["spec-id"],
    content,
    sequence_number: sequence,
    min_sequence_number: existing.reduce((least, it) => Math.min(least, it.sequence_number), sequence),
    added_snapshot_id: id,
    added_files_count: added.length,
    existing_files_count: existing.length,
    deleted_files_count: deleted.length,
    added_rows_count: rowsIn(added),
    existing_rows_count: rowsIn(existing),
    deleted_rows_count: rowsIn(deleted),
    partitions: partition.map((column) =>
      summaryOf(
        column.type,
        entries.map(({ data_file }) => data_file.partition[avroName(column)]),
      ),
    ),
  };
  return { bytes, manifest };
}

function summaryOf(type: ScalarType, values: (AvroValue | null)[]): Manifest["partitions"][number] {
  const ordered = values.filter((it) => it !== null && !Number.isNaN(it)) as AvroValue[];
  ordered.sort((a, b) => compareValues(type, a, b));
  return {
    contains_null: values.includes(null),
    contains_nan: values.includes(Number.NaN),
    ...(ordered.length > 0 && {
      lower_bound: boundBytes(type, ordered[0], "lower"),
      upper_bound: boundBytes(type, ordered[ordered.length - 1], "upper"),
    }),
  };
}

export function encodeManifestList({ id, sequence }: Writing, parent: number | undefined, all: Manifest[]): Buffer {
  return encodeAvro(LIST, all, {
    "snapshot-id": String(id),
    "parent-snapshot-id": String(parent ?? null),
    "sequence-number": String(sequence),
    "format-version": "2",
  });
}

export function readManifestList(folder: Storage, uri: string): Promise<Manifest[]> {
  return read(folder, uri);
}

export function readManifest(folder: Storage, manifest: Manifest): Promise<ManifestEntry[]> {
  return read(folder, manifest.manifest_path);
}

async function read<Item>(folder: Storage, uri: string): Promise<Item[]> {
  const bytes = await folder.read(pathOf(uri));
  if (!bytes) throw missing(folder, pathOf(uri));
  try {
    return decodeAvro(bytes);
  } catch (error) {
    throw damaged(folder, pathOf(uri), error);
  }
}
