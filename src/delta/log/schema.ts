/**
 * A table's schema, as the log stores it.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#schema-serialization-format
 */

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
