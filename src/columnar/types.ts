export type PlainKind =
  | "boolean"
  | "short"
  | "integer"
  | "long"
  | "float"
  | "double"
  | "string"
  | "binary"
  | "date"
  | "timestamp"
  | "timestamp_ntz";

export type ScalarType = { kind: PlainKind } | { kind: "decimal"; precision: number; scale: number };

/** The types that can be written, under Delta's names. */
export type ColumnType = ScalarType | { kind: "array"; element: ScalarType };

export interface Field {
  name: string;
  type: ColumnType;
  /** Parquet's field id, in a file that has them. An array's element has the next one. */
  id?: number;
}

/** How a value is laid out, under Parquet's names. */
export type Physical = "BOOLEAN" | "INT32" | "INT64" | "FLOAT" | "DOUBLE" | "BYTE_ARRAY" | "FIXED_LEN_BYTE_ARRAY";

const PHYSICAL: Record<PlainKind, Physical> = {
  boolean: "BOOLEAN",
  short: "INT32",
  integer: "INT32",
  long: "INT64",
  float: "FLOAT",
  double: "DOUBLE",
  string: "BYTE_ARRAY",
  binary: "BYTE_ARRAY",
  date: "INT32",
  timestamp: "INT64",
  timestamp_ntz: "INT64",
};

const WIDTHS: Record<Physical, number> = {
  BOOLEAN: 1,
  INT32: 4,
  INT64: 8,
  FLOAT: 4,
  DOUBLE: 8,
  BYTE_ARRAY: 0,
  FIXED_LEN_BYTE_ARRAY: 16,
};

export function isPlainKind(name: string): name is PlainKind {
  return Object.hasOwn(PHYSICAL, name);
}

export function physicalOf(type: ScalarType): Physical {
  if (type.kind !== "decimal") return PHYSICAL[type.kind];
  return type.precision <= 9 ? "INT32" : type.precision <= 18 ? "INT64" : "FIXED_LEN_BYTE_ARRAY";
}

/** A value's size in bytes; 0 if it varies, in which case the value starts with its length. */
export function widthOf(type: ScalarType): number {
  return WIDTHS[physicalOf(type)];
}

export function scalarOf(type: ColumnType): ScalarType {
  return type.kind === "array" ? type.element : type;
}

export function columnTypeText(type: ColumnType): string {
  if (type.kind === "array") return `array<${columnTypeText(type.element)}>`;
  return type.kind === "decimal" ? `decimal(${type.precision},${type.scale})` : type.kind;
}
