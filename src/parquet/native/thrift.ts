import { deserializeTCompactProtocol } from "hyparquet/src/thrift.js";
import { ByteWriter } from "hyparquet-writer/src/bytewriter.js";
import { serializeTCompactProtocol } from "hyparquet-writer/src/thrift.js";
import { viewOf } from "../../columnar/column.js";

/** A struct of parquet.thrift by field number. A number is an i32 and a bigint an i64. */
export type Struct = ReturnType<typeof deserializeTCompactProtocol>;

export function serialize(struct: Struct): Uint8Array {
  const writer = new ByteWriter();
  serializeTCompactProtocol(writer, struct);
  return new Uint8Array(writer.getBuffer());
}

export function deserialize(bytes: Uint8Array): { struct: Struct; length: number } {
  const reader = { view: viewOf(bytes), offset: 0 };
  return { struct: deserializeTCompactProtocol(reader), length: reader.offset };
}

export const PLAIN = 0;
export const RLE = 3;
export const ZSTD = 6;
