import { decimalText, parseDecimal, parseTimestamp, timestampText } from "../../columnar/text.js";
import type { Value } from "../../parquet/foreign/exact.js";
import type { DataType } from "../log/schema.js";
import { decimalScale } from "./types.js";

export type { Value } from "../../parquet/foreign/exact.js";

const FLOAT = /^[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan)$/i;

/**
 * Reads a primitive from text, as partition values and statistics hold it; undefined if it is not of that type.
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
    case "timestamp_ntz": {
      const nanos = parseTimestamp(text);
      if (nanos === undefined) return undefined;
      // Delta's timestamps end at microseconds.
      return timestampText(nanos).replace(/(\.\d{6})\d*/, type === "timestamp" ? "$1Z" : "$1");
    }
  }
  const scale = decimalScale(type);
  const units = scale === undefined ? undefined : parseDecimal(text, scale);
  return units === undefined ? undefined : decimalText(units, scale ?? 0);
}

/** Whether two primitives are equal; NaN equals itself, as in SQL. */
export function sameValue(a: Value, b: Value): boolean {
  return a instanceof Uint8Array && b instanceof Uint8Array ? Buffer.compare(a, b) === 0 : a === b || Object.is(a, b);
}
