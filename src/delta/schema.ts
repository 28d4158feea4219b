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
