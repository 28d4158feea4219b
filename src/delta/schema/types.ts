/** `long`, `string`, `decimal(10,2)` and so on, or a nested type, as in the log's `schemaString`. */
export type DataType = string | ArrayType | MapType | StructType;

export interface ArrayType {
  type: "array";
  elementType: DataType;
  containsNull: boolean;
}

export interface MapType {
  type: "map";
  keyType: DataType;
  valueType: DataType;
  valueContainsNull: boolean;
}

export interface StructType {
  type: "struct";
  fields: StructField[];
}

export interface StructField {
  name: string;
  type: DataType;
  nullable: boolean;
  metadata: Record<string, unknown>;
}

/** Every field within a type, nested ones included. */
export function allFields(type: DataType): StructField[] {
  if (typeof type === "string") return [];
  if (type.type === "array") return allFields(type.elementType);
  if (type.type === "map") return [...allFields(type.keyType), ...allFields(type.valueType)];
  return type.fields.flatMap((field) => [field, ...allFields(field.type)]);
}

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
