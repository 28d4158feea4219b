import type { DataType } from "../log/schema.js";

/** A type as Spark prints it: `array<long>`, `struct<a:string>`. */
export function typeName(type: DataType): string {
  if (typeof type === "string") return type;
  if (type.type === "array") return `array<${typeName(type.elementType)}>`;
  if (type.type === "map") return `map<${typeName(type.keyType)},${typeName(type.valueType)}>`;
  return `struct<${type.fields.map((field) => `${field.name}:${typeName(field.type)}`).join(",")}>`;
}

/** The scale of a `decimal(p,s)`; undefined for any other type. */
export function decimalScale(type: DataType): number | undefined {
  const scale = typeof type === "string" ? /^decimal\(\s*\d+\s*,\s*(\d+)\s*\)$/.exec(type)?.[1] : undefined;
  return scale === undefined ? undefined : Number(scale);
}
