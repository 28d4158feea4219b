/** What a Parquet schema means, and how its stored values become exact ones. */
import type { SchemaElement, SchemaTree } from "hyparquet";
import { parseFloat16 } from "hyparquet/src/convert.js";
import { dateText, decimalText, timestampText, timeText } from "../../columnar/text.js";
import { utf8Text, type Value } from "./exact.js";
import { DAY_NANOS, type Julian, rebaseDay, rebaseInstant } from "./julian.js";

/** A primitive has Delta's name (`long`, `decimal(9,2)`, `timestamp_ntz`), or is `time`, `uuid` or `json`: all text. */
export type ValueType =
  | string
  | { type: "array"; element: ValueType }
  | { type: "map"; key: ValueType; value: ValueType }
  | { type: "struct"; fields: ValueField[] };

export interface ValueField {
  name: string;
  /** The `field_id`, if the file has one. */
  id?: number;
  type: ValueType;
}

export interface Decoder {
  type: ValueType;
  /** Takes a physical value, or a group as an object keyed by its children's positions. */
  decode(stored: never): Value;
}

const NANOS = { MILLIS: 1_000_000n, MICROS: 1000n, NANOS: 1n };
const JULIAN_DAY_OF_1970 = 2_440_588n;
const PLAIN_TYPES = { BOOLEAN: "boolean", INT32: "integer", INT64: "long", FLOAT: "float", DOUBLE: "double" };

export function decoderOf(node: SchemaTree, julian: Julian): Decoder {
  const one = singleDecoder(node, julian);
  if (node.element.repetition_type === "REPEATED") return listOf(one);
  return { type: one.type, decode: (stored) => (stored === null ? null : one.decode(stored)) };
}

export function fieldOf({ element }: SchemaTree, { type }: Decoder): ValueField {
  return { name: element.name, id: element.field_id, type };
}

function listOf(item: Decoder): Decoder {
  return { type: { type: "array", element: item.type }, decode: (items: never[]) => items.map(item.decode) };
}

function onlyChild(child: Decoder): Decoder {
  return { type: child.type, decode: (group: never[]) => child.decode(group[0]) };
}

/** The decoder of one occurrence of a node that is not null. */
function singleDecoder(node: SchemaTree, julian: Julian): Decoder {
  const { element, children } = node;
  if (children.length === 0) return leafDecoder(element, julian);
  const child = (it: SchemaTree): Decoder => decoderOf(it, julian);
  const annotation = element.logical_type?.type ?? element.converted_type;
  const [repeated] = children;
  const wraps = children.length === 1 && repeated.element.repetition_type === "REPEATED";
  if (wraps && annotation === "LIST") {
    // In the old two-level layout the repeated node is the element itself.
    const twoLevel =
      repeated.children.length !== 1 ||
      repeated.children[0].element.repetition_type === "REPEATED" ||
      ["array", `${element.name}_tuple`].includes(repeated.element.name);
    return onlyChild(twoLevel ? child(repeated) : listOf(onlyChild(child(repeated.children[0]))));
  }
  if (wraps && (annotation === "MAP" || annotation === "MAP_KEY_VALUE") && repeated.children.length === 2) {
    const [key, value] = repeated.children.map(child);
    return onlyChild({
      type: { type: "map", key: key.type, value: value.type },
      decode: (entries: never[][]) => entries.map((entry) => [key.decode(entry[0]), value.decode(entry[1])]),
    });
  }
  const decoders = children.map(child);
  const fields = children.map((it, index) => fieldOf(it, decoders[index]));
  return {
    type: { type: "struct", fields },
    decode: (group: never[]) =>
      Object.fromEntries(fields.map(({ name }, at) => [name, decoders[at].decode(group[at])])),
  };
}

function leafDecoder(element: SchemaElement, julian: Julian): Decoder {
  const isJulian = element.type === "INT96" ? julian.int96 : julian.others;
  const instantText = (nanos: bigint): string => timestampText(isJulian ? rebaseInstant(nanos) : nanos);
  const { type: physical, logical_type: logical, converted_type: converted = "" } = element;
  const annotation = logical?.type ?? converted.replace(/_(MILLIS|MICROS)$/, "");
  const unit = NANOS[logical && "unit" in logical ? logical.unit : converted.endsWith("MILLIS") ? "MILLIS" : "MICROS"];
  switch (annotation) {
    case "STRING":
    case "UTF8":
    case "ENUM":
      return { type: "string", decode: utf8Text };
    case "JSON":
      return { type: "json", decode: utf8Text };
    case "UUID":
      return { type: "uuid", decode: uuidText };
    case "FLOAT16":
      return { type: "float", decode: (bytes: Uint8Array) => parseFloat16(bytes) ?? null };
    case "DATE":
      return { type: "date", decode: (days: number) => dateText(isJulian ? rebaseDay(days) : days) };
    case "TIME":
      return { type: "time", decode: (count: number | bigint) => timeText(BigInt(count) * unit) };
    case "TIMESTAMP": {
      const zone = logical?.type === "TIMESTAMP" && !logical.isAdjustedToUTC ? "" : "Z";
      return { type: zone ? "timestamp" : "timestamp_ntz", decode: (at: bigint) => instantText(at * unit) + zone };
    }
    case "DECIMAL": {
      const { precision, scale = 0 } = logical?.type === "DECIMAL" ? logical : element;
      return { type: `decimal(${precision},${scale})`, decode: (stored) => decimalText(unscaled(stored), scale) };
    }
  }
  if (logical?.type === "INTEGER" ? !logical.isSigned : converted.startsWith("UINT")) {
    if (physical === "INT32") return { type: "long", decode: (stored: number) => BigInt(stored >>> 0) };
    return { type: "decimal(20,0)", decode: (stored: bigint) => String(BigInt.asUintN(64, stored)) };
  }
  if (physical === "INT96")
    return { type: "timestamp", decode: (stored: bigint) => `${instantText(int96Nanos(stored))}Z` };
  const plain = PLAIN_TYPES[physical as keyof typeof PLAIN_TYPES];
  // A copy, so that a value does not keep its whole page alive.
  if (!plain) return { type: "binary", decode: (bytes: Uint8Array) => new Uint8Array(bytes) };
  return { type: plain, decode: (stored) => stored };
}

function hexText(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString("hex");
}

function uuidText(bytes: Uint8Array): string {
  return hexText(bytes).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

function unscaled(stored: number | bigint | Uint8Array): bigint {
  return typeof stored === "object"
    ? BigInt.asIntN(8 * stored.length, BigInt(`0x0${hexText(stored)}`))
    : BigInt(stored);
}

/** A Julian day above 64 bits of nanoseconds. */
function int96Nanos(stored: bigint): bigint {
  const days = (stored >> 64n) - JULIAN_DAY_OF_1970;
  return days * DAY_NANOS + BigInt.asUintN(64, stored);
}
