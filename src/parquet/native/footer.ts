import { type Field, physicalOf, scalarOf } from "../../columnar/types.js";
import type { ChunkInfo } from "./chunk.js";
import { leafPath, PHYSICAL_TYPES, schemaElements } from "./schema-elements.js";
import { deserialize, PLAIN, RLE, type Struct, serialize, ZSTD } from "./thrift.js";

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

export const MAGIC = Buffer.from("PAR1");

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
  const metadata = serialize({
    field_1: 1,
    field_2: schemaElements(fields),
    field_3: BigInt(rowGroups.reduce((rows, group) => rows + group.rows, 0)),
    field_4: rowGroups.map((group) => encodeRowGroup(fields, group)),
    field_5: [{ field_1: FIELDS_KEY, field_2: JSON.stringify(fields) }],
    field_6: CREATED_BY,
    // Without a column order, readers ignore the bounds.
    field_7: fields.map(() => ({ field_1: {} })),
  });
  const length = Buffer.alloc(4);
  length.writeUInt32LE(metadata.length);
  return [metadata, length, MAGIC];
}

/** Undefined for a file that another program wrote. */
export function decodeFooter(metadata: Buffer): Footer | undefined {
  if (!metadata.includes(CREATED_BY)) return undefined;
  const { struct } = deserialize(metadata);
  if (Buffer.from(struct.field_6 ?? "").toString() !== CREATED_BY) return undefined;
  return {
    fields: JSON.parse(Buffer.from(struct.field_5[0].field_2).toString()),
    rowGroups: struct.field_4.map((group: Struct) => ({
      rows: Number(group.field_3),
      offset: Number(group.field_5),
      chunks: group.field_1.map((chunk: Struct) => decodeChunkInfo(chunk.field_3)),
    })),
  };
}

function encodeRowGroup(fields: Field[], group: RowGroup): Struct {
  let end = group.offset;
  const chunks = group.chunks.map((chunk, index): Struct => {
    end += chunk.size;
    return { field_2: 0n, field_3: encodeChunkInfo(fields[index], chunk, end - chunk.size) };
  });
  return {
    field_1: chunks,
    field_2: BigInt(decodedSize(group)),
    field_3: BigInt(group.rows),
    field_5: BigInt(group.offset),
    field_6: BigInt(end - group.offset),
  };
}

/** ColumnMetaData, with its Statistics in field 12. */
function encodeChunkInfo(field: Field, chunk: ChunkInfo, offset: number): Struct {
  return {
    field_1: PHYSICAL_TYPES[physicalOf(scalarOf(field.type))],
    field_2: [PLAIN, RLE],
    field_3: leafPath(field),
    field_4: ZSTD,
    field_5: BigInt(chunk.values),
    field_6: BigInt(chunk.decodedSize),
    field_7: BigInt(chunk.size),
    field_9: BigInt(offset),
    field_12: { field_3: BigInt(chunk.nulls), field_5: chunk.bounds?.max, field_6: chunk.bounds?.min },
  };
}

function decodeChunkInfo(metadata: Struct): ChunkInfo {
  const { field_3: nulls, field_5: max, field_6: min } = metadata.field_12;
  return {
    values: Number(metadata.field_5),
    decodedSize: Number(metadata.field_6),
    size: Number(metadata.field_7),
    nulls: Number(nulls),
    bounds: min && { min: Buffer.from(min), max: Buffer.from(max) },
  };
}
