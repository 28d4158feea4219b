import { type Field, physicalOf, scalarOf, widthOf } from "../../columnar/types.js";
import { MAGIC } from "../tail.js";
import type { ChunkInfo } from "./chunk.js";
import { leafPath, schemaElements } from "./schema-elements.js";
import {
  ColumnChunk,
  ColumnMetaData,
  ColumnOrder,
  CompressionCodec,
  deserialize,
  Encoding,
  FileMetaData,
  KeyValue,
  PageEncodingStats,
  PageType,
  RowGroupMetaData,
  SizeStatistics,
  Statistics,
  type Struct,
  serialize,
  Type,
} from "./thrift.js";

export interface RowGroup {
  rows: number;
  /** Where its first chunk starts; the others follow without gaps. */
  offset: number;
  chunks: ChunkInfo[];
}

export interface Footer {
  /** A key of `CREATED_BY`. */
  version: number;
  fields: Field[];
  rowGroups: RowGroup[];
}

/**
 * Marks the files that `chunk.ts` can read, by version. An audit encodes a footer again and compares the bytes, so any
 * change to what is written needs a new version. Version 2 added dictionaries, two annotations and `SPARK_CALENDAR`.
 */
const CREATED_BY: Record<number, string> = {
  1: "pg2delta version 1.0.0 (build plain)",
  2: "pg2delta version 2.0.0 (build dictionary)",
};
export const LATEST_VERSION = 2;

const FIELDS_KEY = "pg2delta.fields";

/** Tells Spark 3 that dates are proleptic Gregorian. Without it, it refuses a timestamp before 1900. */
const SPARK_CALENDAR = { key: "org.apache.spark.version", value: "3.5.0" };

/** A variable-length value's length, in PLAIN encoding. */
const LENGTH_BYTES = 4;

export function chunkOffset({ offset, chunks }: RowGroup, index: number): number {
  return chunks.slice(0, index).reduce((at, chunk) => at + chunk.size, offset);
}

/** About what its columns take in memory. */
export function decodedSize({ chunks }: RowGroup): number {
  return chunks.reduce((size, chunk) => size + (chunk.dictionary?.plainSize ?? chunk.uncompressedSize), 0);
}

/** The end of a file: FileMetaData, its length and the magic. */
export function encodeFooter({ version, fields, rowGroups }: Footer): Uint8Array[] {
  const properties = [{ key: FIELDS_KEY, value: JSON.stringify(fields) }, ...(version > 1 ? [SPARK_CALENDAR] : [])];
  const metadata = serialize(
    FileMetaData.write({
      version: 1,
      schema: schemaElements(fields, version),
      num_rows: BigInt(rowGroups.reduce((rows, group) => rows + group.rows, 0)),
      row_groups: rowGroups.map((group) => encodeRowGroup(fields, group)),
      key_value_metadata: properties.map(KeyValue.write),
      created_by: CREATED_BY[version],
      // Without a column order, readers ignore the bounds.
      column_orders: fields.map(() => ColumnOrder.write({ TYPE_ORDER: {} })),
    }),
  );
  const length = Buffer.alloc(4);
  length.writeUInt32LE(metadata.length);
  return [metadata, length, MAGIC];
}

/** Undefined for a file that another program wrote. */
export function decodeFooter(bytes: Buffer): Footer | undefined {
  if (!bytes.includes(FIELDS_KEY)) return undefined;
  const metadata = FileMetaData.read(deserialize(bytes).struct);
  const createdBy = Buffer.from(metadata.created_by ?? "").toString();
  const version = Object.keys(CREATED_BY)
    .map(Number)
    .find((known) => CREATED_BY[known] === createdBy);
  if (version === undefined) return undefined;
  const fields: Field[] = JSON.parse(Buffer.from(KeyValue.read(metadata.key_value_metadata[0]).value).toString());
  return { version, fields, rowGroups: metadata.row_groups.map((group: Struct) => decodeRowGroup(fields, group)) };
}

function encodeRowGroup(fields: Field[], group: RowGroup): Struct {
  let end = group.offset;
  const columns = group.chunks.map((chunk, index) => {
    end += chunk.size;
    return ColumnChunk.write({ file_offset: 0n, meta_data: encodeChunkInfo(fields[index], chunk, end - chunk.size) });
  });
  return RowGroupMetaData.write({
    columns,
    total_byte_size: BigInt(group.chunks.reduce((size, chunk) => size + chunk.uncompressedSize, 0)),
    num_rows: BigInt(group.rows),
    file_offset: BigInt(group.offset),
    total_compressed_size: BigInt(end - group.offset),
  });
}

function decodeRowGroup(fields: Field[], struct: Struct): RowGroup {
  const { num_rows, file_offset, columns } = RowGroupMetaData.read(struct);
  const chunks = fields.map((field, index) => decodeChunkInfo(field, ColumnChunk.read(columns[index]).meta_data));
  return { rows: Number(num_rows), offset: Number(file_offset), chunks };
}

/** Tells readers that every value is in the dictionary, so that a filter can skip the row group by it. */
const DICTIONARY_PAGES = [
  PageEncodingStats.write({ page_type: PageType.DICTIONARY_PAGE, encoding: Encoding.PLAIN, count: 1 }),
  PageEncodingStats.write({ page_type: PageType.DATA_PAGE, encoding: Encoding.RLE_DICTIONARY, count: 1 }),
];

function encodeChunkInfo(field: Field, chunk: ChunkInfo, offset: number): Struct {
  const { values, nulls, bounds, dictionary } = chunk;
  const scalar = scalarOf(field.type);
  const textBytes =
    dictionary && widthOf(scalar) === 0 ? dictionary.plainSize - LENGTH_BYTES * (values - nulls) : undefined;
  return ColumnMetaData.write({
    type: Type[physicalOf(scalar)],
    encodings: [Encoding.PLAIN, Encoding.RLE, ...(dictionary ? [Encoding.RLE_DICTIONARY] : [])],
    path_in_schema: leafPath(field),
    codec: CompressionCodec.ZSTD,
    num_values: BigInt(values),
    total_uncompressed_size: BigInt(chunk.uncompressedSize),
    total_compressed_size: BigInt(chunk.size),
    data_page_offset: BigInt(offset + (dictionary?.size ?? 0)),
    dictionary_page_offset: dictionary && BigInt(offset),
    statistics: Statistics.write({ null_count: BigInt(nulls), max_value: bounds?.max, min_value: bounds?.min }),
    encoding_stats: dictionary && DICTIONARY_PAGES,
    size_statistics:
      textBytes === undefined
        ? undefined
        : SizeStatistics.write({ unencoded_byte_array_data_bytes: BigInt(textBytes) }),
  });
}

function decodeChunkInfo(field: Field, struct: Struct): ChunkInfo {
  const metadata = ColumnMetaData.read(struct);
  const { null_count, max_value, min_value } = Statistics.read(metadata.statistics);
  const [values, nulls] = [Number(metadata.num_values), Number(null_count)];
  let dictionary: ChunkInfo["dictionary"];
  if (metadata.dictionary_page_offset !== undefined) {
    const textBytes = Number(SizeStatistics.read(metadata.size_statistics ?? {}).unencoded_byte_array_data_bytes ?? 0);
    dictionary = {
      size: Number(metadata.data_page_offset - metadata.dictionary_page_offset),
      plainSize: (widthOf(scalarOf(field.type)) || LENGTH_BYTES) * (values - nulls) + textBytes,
    };
  }
  return {
    values,
    nulls,
    size: Number(metadata.total_compressed_size),
    uncompressedSize: Number(metadata.total_uncompressed_size),
    bounds: min_value && { min: Buffer.from(min_value), max: Buffer.from(max_value) },
    dictionary,
  };
}
