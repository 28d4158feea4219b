import { type Field, physicalOf, type ScalarType, widthOf } from "../../columnar/types.js";
import {
  ConvertedType,
  DecimalType,
  INT_16_TYPE,
  LogicalType,
  Repetition,
  SchemaElement,
  type Struct,
  TimestampType,
  TimeUnit,
  Type,
} from "./thrift.js";

/** The footer's flattened schema tree. Every column may be null; an array is a three-level list. */
export function schemaElements(fields: Field[], version: number): Struct[] {
  const elements = fields.flatMap(({ name, type, id }) =>
    type.kind === "array" ? list(name, type.element, id, version) : leaf(name, type, id, version),
  );
  return [SchemaElement.write({ name: "schema", num_children: fields.length }), ...elements];
}

export function leafPath({ name, type }: Field): string[] {
  return type.kind === "array" ? [name, "list", "element"] : [name];
}

function list(name: string, element: ScalarType, id: number | undefined, version: number): Struct[] {
  const annotation = { converted_type: ConvertedType.LIST, logicalType: LogicalType.write({ LIST: {} }) };
  return [
    SchemaElement.write({ repetition_type: Repetition.OPTIONAL, name, num_children: 1, field_id: id, ...annotation }),
    SchemaElement.write({ repetition_type: Repetition.REPEATED, name: "list", num_children: 1 }),
    leaf("element", element, id && id + 1, version),
  ];
}

function leaf(name: string, type: ScalarType, id: number | undefined, version: number): Struct {
  const physical = physicalOf(type);
  return SchemaElement.write({
    type: Type[physical],
    type_length: physical === "FIXED_LEN_BYTE_ARRAY" ? widthOf(type) : undefined,
    repetition_type: Repetition.OPTIONAL,
    name,
    field_id: id,
    ...annotationOf(type, version),
  });
}

/** The format asks for both the old and the new annotation. Version 1 of our files had only one for two types. */
function annotationOf(type: ScalarType, version: number): Parameters<typeof SchemaElement.write>[0] {
  const micros = (isAdjustedToUTC: boolean): Struct =>
    LogicalType.write({ TIMESTAMP: TimestampType.write({ isAdjustedToUTC, unit: TimeUnit.write({ MICROS: {} }) }) });
  switch (type.kind) {
    case "string":
      return { converted_type: ConvertedType.UTF8, logicalType: LogicalType.write({ STRING: {} }) };
    case "short":
      return {
        converted_type: ConvertedType.INT_16,
        logicalType: version > 1 ? LogicalType.write({ INTEGER: INT_16_TYPE }) : undefined,
      };
    case "date":
      return { converted_type: ConvertedType.DATE, logicalType: LogicalType.write({ DATE: {} }) };
    case "timestamp":
      return { converted_type: ConvertedType.TIMESTAMP_MICROS, logicalType: micros(true) };
    case "timestamp_ntz":
      return { converted_type: version > 1 ? ConvertedType.TIMESTAMP_MICROS : undefined, logicalType: micros(false) };
    case "decimal": {
      const { scale, precision } = type;
      const logicalType = LogicalType.write({ DECIMAL: DecimalType.write({ scale, precision }) });
      return { converted_type: ConvertedType.DECIMAL, scale, precision, logicalType };
    }
    default:
      return {};
  }
}
