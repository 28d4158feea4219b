/**
 * Avro files of one deflated block. avsc's own would take their schema from the compiled type, which has lost the field
 * ids that Iceberg's readers go by. https://avro.apache.org/docs/1.11.1/specification/#object-container-files
 */
import { randomBytes } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import avro, { type Schema, type Type } from "avsc";

const MAGIC = Buffer.from("Obj\x01");
const SYNC_BYTES = 16;
const BYTES = avro.Type.forSchema("bytes");
const PROPERTIES = avro.Type.forSchema({ type: "map", values: "string" });
const COUNT = avro.Type.forSchema("long");

/** A long as a bigint. Any other is a number, and ends at 2^53. */
export const EXACT_LONG: Type = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer(value: bigint) {
    const bytes = Buffer.alloc(8);
    bytes.writeBigInt64LE(value);
    return bytes;
  },
  fromJSON: BigInt,
  toJSON: String,
  isValid: (value: unknown) => typeof value === "bigint",
  compare: (a: bigint, b: bigint) => Number(a - b),
});

/** Writes records of one schema, and reads what it wrote. */
export class AvroFormat<Item> {
  readonly #schema: string;
  readonly #type: Type;

  /** `compiled` is the same schema with `EXACT_LONG` in some places. */
  constructor(schema: object, compiled: object = schema) {
    this.#schema = JSON.stringify(schema);
    this.#type = avro.Type.forSchema(compiled as Schema);
  }

  encode(items: Item[], properties: Record<string, string>): Buffer {
    const sync = randomBytes(SYNC_BYTES);
    const header = PROPERTIES.toBuffer({ ...properties, "avro.schema": this.#schema, "avro.codec": "deflate" });
    const data = deflateRawSync(Buffer.concat(items.map((item) => this.#type.toBuffer(item))));
    const block = items.length > 0 ? [COUNT.toBuffer(items.length), BYTES.toBuffer(data), sync] : [];
    return Buffer.concat([MAGIC, header, sync, ...block]);
  }

  decode(file: Buffer): Item[] {
    const header = take(PROPERTIES, file, MAGIC.length);
    if (header.value["avro.schema"] !== this.#schema) throw new Error("it has another schema");
    if (header.offset + SYNC_BYTES === file.length) return [];
    const count = take(COUNT, file, header.offset + SYNC_BYTES);
    const data = inflateRawSync(take(BYTES, file, count.offset).value);
    const items: Item[] = [];
    for (let at = 0; items.length < count.value; ) {
      const { value, offset } = take(this.#type, data, at);
      items.push(value);
      at = offset;
    }
    return items;
  }
}

function take(type: Type, bytes: Buffer, at: number): ReturnType<Type["decode"]> {
  const taken = type.decode(bytes, at);
  if (taken.offset < 0) throw new Error("it is truncated");
  return taken;
}
