/**
 * Avro files of one deflated block. avsc's own would take their schema from the compiled type, which has lost the field
 * ids that Iceberg's readers go by. https://avro.apache.org/docs/1.11.1/specification/#object-container-files
 */
import { randomBytes } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import avro, { type Type } from "avsc";

const MAGIC = Buffer.from("Obj\x01");
const SYNC_BYTES = 16;
const BYTES = avro.Type.forSchema("bytes");
const PROPERTIES = avro.Type.forSchema({ type: "map", values: "string" });
const COUNT = avro.Type.forSchema("long");

/** In a record of this name, longs are bigints. Any other is a number, and ends at 2^53. */
export const PARTITION_RECORD = "r102";

const EXACT_LONG: Type = avro.types.LongType.__with({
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

/** By schema. Compiling one takes longer than writing a small file. */
const compiled = new Map<string, Type>();

function typeOf(schema: string): Type {
  const exact = (
    _: string,
    node: { name?: string; fields?: { type: [string, string | { type: string }] }[] },
  ): unknown => {
    for (const { type } of (node?.name === PARTITION_RECORD && node.fields) || [])
      if ((typeof type[1] === "string" ? type[1] : type[1].type) === "long") type[1] = EXACT_LONG as never;
    return node;
  };
  const type = compiled.get(schema) ?? avro.Type.forSchema(JSON.parse(schema, exact));
  compiled.set(schema, type);
  return type;
}

export function encodeAvro(schema: object, items: object[], properties: Record<string, string>): Buffer {
  const text = JSON.stringify(schema);
  const type = typeOf(text);
  const sync = randomBytes(SYNC_BYTES);
  const header = PROPERTIES.toBuffer({ ...properties, "avro.schema": text, "avro.codec": "deflate" });
  const data = deflateRawSync(Buffer.concat(items.map((item) => type.toBuffer(item))));
  const block = items.length > 0 ? [COUNT.toBuffer(items.length), BYTES.toBuffer(data), sync] : [];
  return Buffer.concat([MAGIC, header, sync, ...block]);
}

/** Only for what `encodeAvro` wrote. */
export function decodeAvro<Item>(file: Buffer): Item[] {
  const header = take(PROPERTIES, file, MAGIC.length);
  if (header.offset + SYNC_BYTES === file.length) return [];
  const type = typeOf(header.value["avro.schema"]);
  const count = take(COUNT, file, header.offset + SYNC_BYTES);
  const data = inflateRawSync(take(BYTES, file, count.offset).value);
  const items: Item[] = [];
  for (let at = 0; items.length < count.value; ) {
    const { value, offset } = take(type, data, at);
    items.push(value);
    at = offset;
  }
  return items;
}

function take(type: Type, bytes: Buffer, at: number): ReturnType<Type["decode"]> {
  const taken = type.decode(bytes, at);
  if (taken.offset < 0) throw new Error("it is truncated");
  return taken;
}
