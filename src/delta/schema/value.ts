import { decimalText, timestampText } from "../../columnar/text.js";
import type { Value } from "../../parquet/foreign/exact.js";
import type { DataType } from "../log/schema.js";
import { decimalScale } from "./types.js";

export type { Value } from "../../parquet/foreign/exact.js";

const FLOAT = /^[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan)$/i;
const TIMESTAMP = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.(\d{1,9}))?)?\s*(Z|[+-]\d\d(?::?\d\d)?)?$/;

/**
 * Reads a primitive from text, as partition values and statistics spell it; undefined if it is not of that type.
 * A timestamp with no zone is taken as UTC.
 */
export function parseValue(type: DataType, text: string): Value | undefined {
  switch (type) {
    case "string":
      return text;
    case "binary":
      return new TextEncoder().encode(text);
    case "boolean":
      return /^(?:true|false)$/i.test(text) ? text.toLowerCase() === "true" : undefined;
    case "byte":
    case "short":
    case "integer":
    case "long":
      if (!/^[+-]?\d+$/.test(text)) return undefined;
      return type === "long" ? BigInt(text) : Number(text);
    case "float":
    case "double": {
      if (!FLOAT.test(text)) return undefined;
      const value = Number(text.replace(/inf.*/i, "Infinity"));
      return type === "float" ? Math.fround(value) : value;
    }
    case "date":
      return /^[+-]?\d{4,}-\d\d-\d\d$/.test(text) ? text : undefined;
    case "timestamp":
    case "timestamp_ntz":
      return parseTimestamp(text)?.concat(type === "timestamp" ? "Z" : "");
  }
  const scale = decimalScale(type);
  return scale === undefined ? undefined : parseDecimal(text, scale);
}

/** Whether two primitives are equal; NaN equals itself, as in SQL. */
export function sameValue(a: Value, b: Value): boolean {
  return a instanceof Uint8Array && b instanceof Uint8Array ? Buffer.compare(a, b) === 0 : a === b || Object.is(a, b);
}

function parseTimestamp(text: string): string | undefined {
  const [, date, clock = "00:00", seconds = ":00", fraction = "", zone = "Z"] = TIMESTAMP.exec(text) ?? [];
  const offset = zone === "Z" ? zone : `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : "00"}`;
  const ms = date ? Date.parse(`${date}T${clock}${seconds}${offset}`) : Number.NaN;
  if (Number.isNaN(ms)) return undefined;
  return timestampText(BigInt(ms) * 1_000_000n + BigInt(fraction.padEnd(6, "0").slice(0, 6)) * 1000n);
}

function parseDecimal(text: string, scale: number): string | undefined {
  const [, sign, whole, fraction = "", exponent = "0"] =
    /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i.exec(text) ?? [];
  if (!whole && !fraction) return undefined;
  const digits = BigInt(sign + whole + fraction);
  const shift = scale + Number(exponent) - fraction.length;
  const factor = 10n ** BigInt(Math.abs(shift));
  if (shift >= 0) return decimalText(digits * factor, scale);
  return digits % factor === 0n ? decimalText(digits / factor, scale) : undefined;
}
