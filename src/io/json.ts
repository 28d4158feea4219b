// Values as text and as JSON, with no digit lost. JSON.stringify refuses a bigint, and turns NaN into null.

/** A type as Delta's schema writes it. Where it is known, it keeps a struct's order and tells a float from a double. */
type JsonType =
  | string
  | { type: "array"; elementType: JsonType }
  | { type: "map"; keyType: JsonType; valueType: JsonType }
  | { type: "struct"; fields: { name: string; type: JsonType }[] };

/** Bytes as Postgres prints them, nested values as JSON. */
export function cellText(value: unknown, type?: JsonType): string {
  if (value instanceof Uint8Array) return `\\x${Buffer.from(value).toString("hex")}`;
  if (typeof value === "object") return jsonText(value, type);
  return type === "float" ? shortestFloat(value as number) : String(value);
}

/** A long keeps all its digits. Decimals, NaN and the infinities are strings; a map is a list of pairs. */
export function jsonText(value: unknown, type?: JsonType): string {
  if (value === null) return "null";
  if (typeof value !== "object" || value instanceof Uint8Array) {
    const bare = typeof value === "bigint" || typeof value === "boolean" || Number.isFinite(value);
    return bare ? cellText(value, type) : JSON.stringify(cellText(value, type));
  }
  const nested = typeof type === "object" ? type : undefined;
  if (nested?.type === "map") {
    const pair = ([key, item]: unknown[]): string =>
      `[${jsonText(key, nested.keyType)},${jsonText(item, nested.valueType)}]`;
    return `[${(value as unknown[][]).map(pair)}]`;
  }
  if (Array.isArray(value)) {
    return `[${value.map((item) => jsonText(item, nested?.type === "array" ? nested.elementType : undefined))}]`;
  }
  const struct = value as Record<string, unknown>;
  const fields: { name: string; type?: JsonType }[] =
    nested?.type === "struct" ? nested.fields : Object.keys(struct).map((name) => ({ name }));
  return `{${fields.map((field) => `${JSON.stringify(field.name)}:${jsonText(struct[field.name], field.type)}`)}}`;
}

/** The fewest digits that name the same 32-bit float: 0.1, not 0.10000000149011612. */
function shortestFloat(value: number): string {
  for (let digits = 1; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return String(value);
}
