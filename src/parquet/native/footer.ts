import { type Field, physicalOf, scalarOf } from "../../columnar/types.js";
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
  RowGroupMetaData,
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
  fields: Field[];
  rowGroups: RowGroup[];
}

/** Marks files laid out as `chunk.ts` expects. Another layout must take another version. */
const CREATED_BY = "pg2delta version 1.0.0 (build plain)";
const FIELDS_KEY = "pg2delta.fields";

export function chunkOffset({ offset, chunks }: RowGroup, index: number): number {
  return chunks.slice(0, index).reduce((at, chunk) => at + chunk.size, offset);
}

export function decodedSize({ chunks }: RowGroup): number {
  return chunks.reduce((size, chunk) => size + chunk.decodedSize, 0);
}

/** The end of a file: FileMetaData, its length and the magic. */
export function encodeFooter({ fields, rowGroups }: Footer): Uint8Array[] {
  const metadata = serialize(
    FileMetaData.write({
      version: 1,
      schema: schemaElements(fields),
      num_rows: BigInt(rowGroups.reduce((rows, group) => rows + group.rows, 0)),
      row_groups: rowGroups.map((group) => encodeRowGroup(fields, group)),
      key_value_metadata: [KeyValue.write({ key: FIELDS_KEY, value: JSON.stringify(fields) })],
      created_by: CREATED_BY,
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
  if (!bytes.includes(CREATED_BY)) return undefined;
  const metadata = FileMetaData.read(deserialize(bytes).struct);
  if (Buffer.from(metadata.created_by ?? "").toString() !== CREATED_BY) return undefined;
  return {
    fields: JSON.parse(Buffer.from(KeyValue.read(metadata.key_value_metadata[0]).value).toString()),
    rowGroups: metadata.row_groups.map(decodeRowGroup),
  };
}

function encodeRowGroup(fields: Field[], group: RowGroup): Struct {
  let end = group.offset;
  const columns = group.chunks.map((chunk, index) => {
    end += chunk.size;
    return ColumnChunk.write({ file_offset: 0n, meta_data: encodeChunkInfo(fields[index], chunk, end - chunk.size) });
  });
  return RowGroupMetaData.write({
    columns,
    total_byte_size: BigInt(decodedSize(group)),
    num_rows: BigInt(group.rows),
    file_offset: BigInt(group.offset),
    total_compressed_size: BigInt(end - group.offset),
  });
}

function decodeRowGroup(struct: Struct): RowGroup {
  const { num_rows, file_offset, columns } = RowGroupMetaData.read(struct);
  const chunks = columns.map((chunk: Struct) => decodeChunkInfo(ColumnChunk.read(chunk).meta_data));
  return { rows: Number(num_rows), offset: Number(file_offset), chunks };
}

function encodeChunkInfo(field: Field, chunk: ChunkInfo, offset: number): Struct {
  const { nulls, bounds } = chunk;
  return ColumnMetaData.write({
    type: Type[physicalOf(scalarOf(field.type))],
    encodings: [Encoding.PLAIN, Encoding.RLE],
    path_in_schema: leafPath(field),
    codec: CompressionCodec.ZSTD,
    num_values: BigInt(chunk.values),
    total_uncompressed_size: BigInt(chunk.decodedSize),
    total_compressed_size: BigInt(chunk.size),
    data_page_offset: BigInt(offset),
    statistics: Statistics.write({ null_count: BigInt(nulls), max_value: bounds?.max, min_value: bounds?.min }),
  });
}

function decodeChunkInfo(struct: Struct): ChunkInfo {
  const metadata = ColumnMetaData.read(struct);
  const { null_count, max_value, min_value } = Statistics.read(metadata.statistics);
  return {
    values: Number(metadata.num_values),
    decodedSize: Number(metadata.total_uncompressed_size),
    size: Number(metadata.total_compressed_size),
    nulls: Number(null_count),
    bounds: min_value && { min: Buffer.from(min_value), max: Buffer.from(max_value) },
  };
}
