/** Writes objects as Parquet: for a checkpoint's nested rows, not for bulk data. */
import type { SchemaElement } from "hyparquet-writer";
import { parquetWriteBuffer } from "hyparquet-writer";

/** `strings` is a list of text and `map` maps text to text. Every field may be absent. */
export type RecordType = "string" | "int" | "long" | "boolean" | "strings" | "map" | { [field: string]: RecordType };

const TEXT = { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } } as const;
const LEAVES = { string: TEXT, int: { type: "INT32" }, long: { type: "INT64" }, boolean: { type: "BOOLEAN" } } as const;

/** `rowGroupSizes` ends with the size of all further row groups. */
export function encodeRecords(type: Record<string, RecordType>, rows: object[], rowGroupSizes: number[]): Uint8Array {
  const columns = Object.entries(type);
  const buffer = parquetWriteBuffer({
    schema: [{ name: "schema", num_children: columns.length }, ...columns.flatMap(elementsOf)],
    columnData: columns.map(([name, columnType]) => ({
      name,
      data: rows.map((row) => stored(columnType, (row as Record<string, unknown>)[name])),
      offsetIndex: false,
    })),
    rowGroupSize: rowGroupSizes,
    createdBy: "pg2delta",
  });
  return new Uint8Array(buffer);
}

function elementsOf([name, type]: [string, RecordType]): SchemaElement[] {
  const node = { name, repetition_type: "OPTIONAL" } as const;
  if (typeof type === "object") {
    const fields = Object.entries(type);
    return [{ ...node, num_children: fields.length }, ...fields.flatMap(elementsOf)];
  }
  if (type === "strings") {
    return [
      { ...node, num_children: 1, converted_type: "LIST", logical_type: { type: "LIST" } },
      { name: "list", repetition_type: "REPEATED", num_children: 1 },
      { name: "element", repetition_type: "OPTIONAL", ...TEXT },
    ];
  }
  if (type === "map") {
    return [
      { ...node, num_children: 1, converted_type: "MAP", logical_type: { type: "MAP" } },
      { name: "key_value", repetition_type: "REPEATED", num_children: 2 },
      { name: "key", repetition_type: "REQUIRED", ...TEXT },
      { name: "value", repetition_type: "OPTIONAL", ...TEXT },
    ];
  }
  return [{ ...node, ...LEAVES[type] }];
}

function stored(type: RecordType, value: unknown): unknown {
  if (value === undefined || value === null) return null;
  if (type === "long") return BigInt(value as number | bigint);
  if (type === "map") return Object.entries(value).map(([key, text]) => ({ key, value: text }));
  if (typeof type === "string") return value;
  const struct: Record<string, unknown> = {};
  for (const name in type) struct[name] = stored(type[name], (value as Record<string, unknown>)[name]);
  return struct;
}
