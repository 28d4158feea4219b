/** Turns values as a data file holds them into values of the table's schema. */
import { utf8Text } from "../../parquet/foreign/exact.js";
import type { ValueField, ValueType } from "../../parquet/foreign/reader.js";
import { columnMapping, physicalName } from "../log/protocol.js";
import type { DataType, StructField } from "../log/schema.js";
import type { Snapshot } from "../log/snapshot.js";
import { decimalScale, typeName } from "../schema/types.js";
import type { Value } from "../schema/value.js";

export type Conversion = (value: Value) => Value;

/** Where a field is among a file's, and how to convert it; undefined if the file was written without it. */
export function project(
  snapshot: Snapshot,
  field: StructField,
  stored: ValueField[],
): { index: number; convert: Conversion } | undefined {
  const index = findField(snapshot, field, stored);
  if (index < 0) return undefined;
  const convert = conversion(snapshot, field.type, stored[index].type);
  if (!convert) throw new Error(`its column ${field.name} is not of the table's type, ${typeName(field.type)}`);
  return { index, convert };
}

function findField(snapshot: Snapshot, field: StructField, stored: ValueField[]): number {
  if (columnMapping(snapshot) === "id") {
    if (stored.every(({ id }) => id === undefined)) throw new Error("it lacks the field ids that the table goes by");
    return stored.findIndex(({ id }) => id === field.metadata["delta.columnMapping.id"]);
  }
  const wanted = physicalName(snapshot, field);
  const exact = stored.findIndex(({ name }) => name === wanted);
  return exact >= 0 ? exact : stored.findIndex(({ name }) => name.toLowerCase() === wanted.toLowerCase());
}

function conversion(snapshot: Snapshot, type: DataType, stored: ValueType): Conversion | undefined {
  const convert = (
    typeof type === "string" ? primitive(type, stored) : typeof stored !== "string" && nested(snapshot, type, stored)
  ) as Conversion | undefined;
  return convert ? (value) => (value === null ? null : convert(value)) : undefined;
}

function primitive(type: string, stored: ValueType): ((value: never) => Value) | undefined {
  if (typeof stored !== "string") return undefined;
  if (type.startsWith("timestamp") && stored.startsWith("timestamp")) {
    const zone = type === "timestamp" ? "Z" : "";
    return (text: string) => text.slice(0, text.indexOf(".") + 7) + zone;
  }
  const same =
    type === stored ||
    (stored === "integer" && (type === "byte" || type === "short")) ||
    (stored === "float" && type === "double") ||
    (type === "string" && (stored === "json" || stored === "uuid")) ||
    (decimalScale(type) !== undefined && decimalScale(type) === decimalScale(stored));
  if (same) return (value) => value;
  if (type === "string" && stored === "binary") return utf8Text;
  if (type === "long" && stored === "integer") return BigInt;
  if (type === "void") return () => null;
  return undefined;
}

function nested(
  snapshot: Snapshot,
  type: Exclude<DataType, string>,
  stored: Exclude<ValueType, string>,
): ((value: never) => Value) | undefined {
  if (type.type === "array" && stored.type === "array") {
    const element = conversion(snapshot, type.elementType, stored.element);
    return element && ((items: Value[]) => items.map(element));
  }
  if (type.type === "map" && stored.type === "map") {
    const key = conversion(snapshot, type.keyType, stored.key);
    const value = conversion(snapshot, type.valueType, stored.value);
    return key && value && ((entries: Value[][]) => entries.map((entry) => [key(entry[0]), value(entry[1])]));
  }
  if (type.type !== "struct" || stored.type !== "struct") return undefined;
  const fields = type.fields.map((field) => ({ name: field.name, found: project(snapshot, field, stored.fields) }));
  return (struct: Record<string, Value>) =>
    Object.fromEntries(
      fields.map(({ name, found }) => [name, found ? found.convert(struct[stored.fields[found.index].name]) : null]),
    );
}
