import { type Field, type Physical, physicalOf, type ScalarType, widthOf } from "../../columnar/types.js";
import type { Struct } from "./thrift.js";

export const PHYSICAL_TYPES: Record<Physical, number> = {
  BOOLEAN: 0,
  INT32: 1,
  INT64: 2,
  FLOAT: 4,
  DOUBLE: 5,
  BYTE_ARRAY: 6,
  FIXED_LEN_BYTE_ARRAY: 7,
};

const OPTIONAL = 1;
const REPEATED = 2;
const CONVERTED = { UTF8: 0, LIST: 3, DECIMAL: 5, DATE: 6, TIMESTAMP_MICROS: 10, INT_16: 16 };

/** The footer's flattened schema tree. Every column may be null; an array is a three-level list. */
export function schemaElements(fields: Field[]): Struct[] {
  const elements = fields.flatMap(({ name, type }): Struct[] =>
    type.kind === "array"
      ? [
          { field_3: OPTIONAL, field_4: name, field_5: 1, field_6: CONVERTED.LIST, field_10: { field_3: {} } },
          { field_3: REPEATED, field_4: "list", field_5: 1 },
          leaf("element", type.element),
        ]
      : [leaf(name, type)],
  );
  return [{ field_4: "schema", field_5: fields.length }, ...elements];
}

export function leafPath({ name, type }: Field): string[] {
  return type.kind === "array" ? [name, "list", "element"] : [name];
}

function leaf(name: string, type: ScalarType): Struct {
  const physical = physicalOf(type);
  return {
    field_1: PHYSICAL_TYPES[physical],
    field_2: physical === "FIXED_LEN_BYTE_ARRAY" ? widthOf(type) : undefined,
    field_3: OPTIONAL,
    field_4: name,
    ...annotation(type),
  };
}

/** The converted type (6), scale (7), precision (8) and logical type (10). */
function annotation(type: ScalarType): Struct {
  const micros = (utc: boolean): Struct => ({ field_8: { field_1: utc, field_2: { field_2: {} } } });
  switch (type.kind) {
    case "string":
      return { field_6: CONVERTED.UTF8, field_10: { field_1: {} } };
    case "short":
      return { field_6: CONVERTED.INT_16 };
    case "date":
      return { field_6: CONVERTED.DATE, field_10: { field_6: {} } };
    case "timestamp":
      return { field_6: CONVERTED.TIMESTAMP_MICROS, field_10: micros(true) };
    case "timestamp_ntz":
      return { field_10: micros(false) };
    case "decimal": {
      const logical = { field_5: { field_1: type.scale, field_2: type.precision } };
      return { field_6: CONVERTED.DECIMAL, field_7: type.scale, field_8: type.precision, field_10: logical };
    }
    default:
      return {};
  }
}
