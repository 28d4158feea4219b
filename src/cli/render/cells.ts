/** Exact values as the cells of a terminal's table, of CSV and of JSON. */
import type { DataType } from "../../delta/log/schema.js";
import type { Value } from "../../delta/schema/value.js";

const NUMBER = /^-?\d+(?:\.\d+)?(?:e[+-]?\d+)?$/i;

/** Bytes as Postgres prints them, nested values as JSON. */
export function cellText(value: Exclude<Value, null>, type: DataType): string {
  if (value instanceof Uint8Array) return `\\x${Buffer.from(value).toString("hex")}`;
  if (typeof type !== "string") return jsonText(value, type);
  return type === "float" ? shortestFloat(value as number) : String(value);
}

/** A long keeps all its digits. Decimals, NaN and the infinities are strings; a map is a list of pairs. */
export function jsonText(value: Value, type: DataType): string {
  if (value === null) return "null";
  if (typeof type === "string") {
    const bare = typeof value === "bigint" || typeof value === "boolean" || Number.isFinite(value);
    return bare ? cellText(value, type) : JSON.stringify(cellText(value, type));
  }
  if (type.type === "array") return `[${(value as Value[]).map((item) => jsonText(item, type.elementType))}]`;
  if (type.type === "map") {
    const pair = ([key, item]: Value[]): string => `[${jsonText(key, type.keyType)},${jsonText(item, type.valueType)}]`;
    return `[${(value as Value[][]).map(pair)}]`;
  }
  const struct = value as Record<string, Value>;
  return `{${type.fields.map((field) => `${JSON.stringify(field.name)}:${jsonText(struct[field.name], field.type)}`)}}`;
}

/** Null is nothing and empty text is `""`. What a spreadsheet would run as a formula gets a leading apostrophe. */
export function csvCell(value: Value, type: DataType): string {
  if (value === null) return "";
  const text = cellText(value, type);
  const safe = /^(?:\s*[=+\-@]|[\t\r])/.test(text) && !NUMBER.test(text) ? `'${text}` : text;
  // Spreadsheets in many countries split at semicolons.
  return safe === "" || /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

/** The fewest digits that name the same 32-bit float: 0.1, not 0.10000000149011612. */
function shortestFloat(value: number): string {
  for (let digits = 1; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return String(value);
}
