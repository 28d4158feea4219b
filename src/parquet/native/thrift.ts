/**
 * The structs and enums that we write, under their names in
 * https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift
 */
import { deserializeTCompactProtocol } from "hyparquet/src/thrift.js";
import { ByteWriter } from "hyparquet-writer";
import { serializeTCompactProtocol, ThriftStruct } from "hyparquet-writer/src/thrift.js";
import { viewOf } from "../../columnar/column.js";

/** A struct as hyparquet holds it, keyed by field number. A number is an i32 and a bigint an i64. */
export type Struct = ReturnType<typeof deserializeTCompactProtocol>;

/** Used again, since making one costs more than a page's header does. */
const writer = new ByteWriter();

export function serialize(struct: Struct): Uint8Array {
  writer.index = 0;
  writer.offset = 0;
  serializeTCompactProtocol(writer, struct);
  return Buffer.from(writer.getBytes());
}

export function deserialize(bytes: Uint8Array): { struct: Struct; length: number } {
  const reader = { view: viewOf(bytes), offset: 0 };
  return { struct: deserializeTCompactProtocol(reader), length: reader.offset };
}

type Named<Name extends string> = Record<Name, Struct[keyof Struct]>;

interface StructType<Name extends string> {
  write(fields: Partial<Named<Name>>): Struct;
  read(struct: Struct): Named<Name>;
}

/** Translates between a struct's field names and their numbers, which are given in ascending order. */
function structType<Name extends string>(numbers: Record<Name, number>): StructType<Name> {
  const keys = (Object.keys(numbers) as Name[]).map((name) => ({ name, key: `field_${numbers[name]}` as const }));
  return {
    // Given a plain object, the library would parse each field's number from its name.
    write(fields): Struct {
      const typed: ThriftStruct["fields"] = [];
      for (const { name } of keys) {
        const value = fields[name];
        if (value !== undefined) typed.push([numbers[name], compactType(value), value]);
      }
      return new ThriftStruct(typed) as unknown as Struct;
    },
    read(struct): Named<Name> {
      const fields = {} as Named<Name>;
      for (const { name, key } of keys) fields[name] = struct[key];
      return fields;
    },
  };
}

/** https://github.com/apache/thrift/blob/master/doc/specs/thrift-compact-protocol.md#struct-encoding */
const Compact = { TRUE: 1, FALSE: 2, BYTE: 3, I32: 5, I64: 6, BINARY: 8, LIST: 9, STRUCT: 12 };

function compactType(value: unknown): number {
  if (typeof value === "number") return Compact.I32;
  if (typeof value === "bigint") return Compact.I64;
  if (typeof value === "boolean") return value ? Compact.TRUE : Compact.FALSE;
  if (typeof value === "string" || value instanceof Uint8Array) return Compact.BINARY;
  return Array.isArray(value) ? Compact.LIST : Compact.STRUCT;
}

export const FileMetaData = structType({
  version: 1,
  schema: 2,
  num_rows: 3,
  row_groups: 4,
  key_value_metadata: 5,
  created_by: 6,
  column_orders: 7,
});
export const KeyValue = structType({ key: 1, value: 2 });
export const ColumnOrder = structType({ TYPE_ORDER: 1 });
export const RowGroupMetaData = structType({
  columns: 1,
  total_byte_size: 2,
  num_rows: 3,
  file_offset: 5,
  total_compressed_size: 6,
});
export const ColumnChunk = structType({ file_offset: 2, meta_data: 3 });
export const ColumnMetaData = structType({
  type: 1,
  encodings: 2,
  path_in_schema: 3,
  codec: 4,
  num_values: 5,
  total_uncompressed_size: 6,
  total_compressed_size: 7,
  data_page_offset: 9,
  dictionary_page_offset: 11,
  statistics: 12,
  encoding_stats: 13,
  size_statistics: 16,
});
export const PageEncodingStats = structType({ page_type: 1, encoding: 2, count: 3 });
export const SizeStatistics = structType({ unencoded_byte_array_data_bytes: 1 });
export const Statistics = structType({ null_count: 3, max_value: 5, min_value: 6 });

export const PageHeader = structType({
  type: 1,
  uncompressed_page_size: 2,
  compressed_page_size: 3,
  data_page_header: 5,
  dictionary_page_header: 7,
});
export const DictionaryPageHeader = structType({ num_values: 1, encoding: 2 });
export const DataPageHeader = structType({
  num_values: 1,
  encoding: 2,
  definition_level_encoding: 3,
  repetition_level_encoding: 4,
});

export const SchemaElement = structType({
  type: 1,
  type_length: 2,
  repetition_type: 3,
  name: 4,
  num_children: 5,
  converted_type: 6,
  scale: 7,
  precision: 8,
  field_id: 9,
  logicalType: 10,
});
export const LogicalType = structType({ STRING: 1, LIST: 3, DECIMAL: 5, DATE: 6, TIMESTAMP: 8, INTEGER: 10 });
export const DecimalType = structType({ scale: 1, precision: 2 });
export const TimestampType = structType({ isAdjustedToUTC: 1, unit: 2 });
export const TimeUnit = structType({ MICROS: 2 });

/** IntType { bitWidth: 16, isSigned: true }. Its width is an i8. */
export const INT_16_TYPE = new ThriftStruct([
  [1, Compact.BYTE, 16],
  [2, Compact.TRUE, true],
]);

export const Type = { BOOLEAN: 0, INT32: 1, INT64: 2, FLOAT: 4, DOUBLE: 5, BYTE_ARRAY: 6, FIXED_LEN_BYTE_ARRAY: 7 };
export const ConvertedType = { UTF8: 0, LIST: 3, DECIMAL: 5, DATE: 6, TIMESTAMP_MICROS: 10, INT_16: 16 };
export const Repetition = { OPTIONAL: 1, REPEATED: 2 };
export const Encoding = { PLAIN: 0, RLE: 3, RLE_DICTIONARY: 8 };
export const PageType = { DATA_PAGE: 0, DICTIONARY_PAGE: 2 };
export const CompressionCodec = { ZSTD: 6 };
