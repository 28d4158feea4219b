/** A parse tree holds its constants as bytes of the server's memory. This reads those of the common types. */
import type { Names } from "../../postgres/catalog/names.js";
import type { Node } from "../../postgres/catalog/nodes.js";

/** Postgres counts time from 2000. */
const EPOCH_MS = Date.UTC(2000, 0, 1);

type Reader = (bytes: Buffer, encoding: string) => string | undefined;

const readText: Reader = (bytes, encoding) =>
  encoding === "UTF8" || bytes.every((byte) => byte < 128) ? bytes.toString() : undefined;

const READERS: Record<string, Reader | undefined> = {
  bool: (bytes) => String(bytes[0] === 1),
  int2: (bytes) => String(bytes.readInt16LE()),
  int4: (bytes) => String(bytes.readInt32LE()),
  int8: (bytes) => String(bytes.readBigInt64LE()),
  float8: (bytes) => (Object.is(bytes.readDoubleLE(), -0) ? "-0" : String(bytes.readDoubleLE())),
  numeric: readNumeric,
  text: readText,
  varchar: readText,
  bpchar: readText,
  unknown: (bytes, encoding) => readText(bytes.subarray(0, -1), encoding),
  _text: readTextArray,
  uuid: (bytes) => bytes.toString("hex"),
  date: (bytes) => readInstant(BigInt(bytes.readInt32LE()) * 86_400_000_000n)?.slice(0, 10),
  timestamp: (bytes) => readInstant(bytes.readBigInt64LE()),
  timestamptz: (bytes) => readInstant(bytes.readBigInt64LE()),
  interval: readInterval,
};

/** A constant that is not null, as text that Postgres reads back. Undefined if its type is not one of those above. */
export function constantText(constant: Node, { types, enumLabels, encoding }: Names): string | undefined {
  const type = constant.number("consttype");
  const { schema, name } = types[type];
  let bytes = Buffer.from(constant.numbers("constvalue"));
  if (schema !== "pg_catalog") return enumLabels[type]?.[bytes.readUInt32LE()];
  if (constant.number("constlen") === -1) {
    // Its first four bytes hold its length, unless it is in one of the compact forms.
    if (bytes.length < 4 || bytes.readUInt32LE() !== bytes.length * 4) return undefined;
    bytes = bytes.subarray(4);
  }
  return READERS[name]?.(bytes, encoding);
}

function readInstant(microseconds: bigint): string | undefined {
  if (microseconds % 1000n !== 0n) return undefined;
  const text = new Date(EPOCH_MS + Number(microseconds / 1000n)).toJSON();
  return /^(?!0000)\d{4}-/.test(text ?? "") ? text : undefined;
}

/** Version 14 reads no more than 32 bits for each unit. */
function readInterval(bytes: Buffer): string {
  const microseconds = bytes.readBigInt64LE();
  const minutes = microseconds / 60_000_000n;
  const time = `${minutes ? `${minutes / 60n} hours ${minutes % 60n} mins ` : ""}${microseconds % 60_000_000n} us`;
  return `${bytes.readInt32LE(12)} mons ${bytes.readInt32LE(8)} days ${time}`;
}

/** Only the short form: a header of sign, scale and weight, then digits in base 10,000. */
function readNumeric(bytes: Buffer): string | undefined {
  const header = bytes.readUInt16LE();
  if (header >> 14 !== 0b10) return undefined;
  const [sign, scale, weight] = [header & 0x2000 ? "-" : "", (header >> 7) & 0x3f, (header << 25) >> 25];
  let units = 0n;
  for (let at = 2; at < bytes.length; at += 2) units = units * 10_000n + BigInt(bytes.readUInt16LE(at));
  const shift = 4 * (weight - (bytes.length / 2 - 2)) + scale;
  return `${sign}${shift < 0 ? units / 10n ** BigInt(-shift) : units * 10n ** BigInt(shift)}e-${scale}`;
}

/** As in a JSON path. Only one dimension that starts at 1, with no nulls. */
function readTextArray(bytes: Buffer, encoding: string): string | undefined {
  if (bytes.readInt32LE() !== 1 || bytes.readInt32LE(4) !== 0 || bytes.readInt32LE(16) !== 1) return undefined;
  const elements: string[] = [];
  for (let at = 20; elements.length < bytes.readInt32LE(12); ) {
    const size = bytes.readUInt32LE(at) / 4;
    const text = readText(bytes.subarray(at + 4, at + size), encoding);
    if (text === undefined) return undefined;
    elements.push(`"${text.replace(/["\\]/g, "\\$&")}"`);
    at += Math.ceil(size / 4) * 4;
  }
  return `{${elements.join(",")}}`;
}
