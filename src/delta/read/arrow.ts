/**
 * A table's rows as Apache Arrow record batches. Only `DeltaTable.recordBatches` loads this file and its library.
 * https://arrow.apache.org/docs/format/Columnar.html
 */
import * as arrow from "apache-arrow";
import { NANOS_PER_DAY, parseDecimal, parseTimestamp } from "../../columnar/text.js";
import { Pg2DeltaError } from "../../errors.js";
import type { Storage } from "../../storage/storage.js";
import type { DataType, StructField } from "../log/schema.js";
import type { Snapshot } from "../log/snapshot.js";
import type { Value } from "../schema/value.js";
import { type RowOptions, readBatches, selectedFields } from "./rows.js";

const PRIMITIVES: Record<string, arrow.DataType> = {
  void: new arrow.Null(),
  boolean: new arrow.Bool(),
  byte: new arrow.Int8(),
  short: new arrow.Int16(),
  integer: new arrow.Int32(),
  long: new arrow.Int64(),
  float: new arrow.Float32(),
  double: new arrow.Float64(),
  string: new arrow.Utf8(),
  binary: new arrow.Binary(),
  date: new arrow.DateDay(),
  timestamp: new arrow.TimestampMicrosecond("UTC"),
  timestamp_ntz: new arrow.TimestampMicrosecond(),
};

/** One batch for each row group that has a selected row, or a single empty one, so that there is always a schema. */
export async function* readRecordBatches(
  storage: Storage,
  snapshot: Snapshot,
  options: RowOptions,
): AsyncIterable<arrow.RecordBatch> {
  const fields = selectedFields(snapshot, options).map(arrowField);
  const schema = new arrow.Schema(fields);
  const batchOf = (length: number, columns: Value[][]): arrow.RecordBatch => {
    const children = fields.map(({ type }, index) => arrowData(type, columns[index] ?? []));
    return new arrow.RecordBatch(schema, arrow.makeData({ type: new arrow.Struct(fields), length, children }));
  };
  let empty = true;
  for await (const { rows, columns } of readBatches(storage, snapshot, options)) {
    empty = false;
    yield batchOf(rows, columns);
  }
  if (empty) yield batchOf(0, []);
}

function arrowField({ name, type, metadata }: StructField): arrow.Field {
  const comment = metadata?.comment;
  return new arrow.Field(
    name,
    arrowType(type),
    true,
    new Map(typeof comment === "string" ? [["comment", comment]] : []),
  );
}

function arrowType(type: DataType): arrow.DataType {
  if (typeof type === "string") {
    const [, precision, scale] = /^decimal\((\d+),\s*(\d+)\)$/.exec(type)?.map(Number) ?? [];
    const found = precision ? new arrow.Decimal(scale, precision, 128) : PRIMITIVES[type];
    if (found) return found;
    throw new Pg2DeltaError("UNSUPPORTED_FEATURE", `the type ${type} has no Arrow form`, {
      remedy: "Leave that column out of `columns`.",
    });
  }
  if (type.type === "struct") return new arrow.Struct(type.fields.map(arrowField));
  if (type.type === "array") return new arrow.List(new arrow.Field("element", arrowType(type.elementType), true));
  const pair = [
    new arrow.Field("key", arrowType(type.keyType)),
    new arrow.Field("value", arrowType(type.valueType), true),
  ];
  return new arrow.Map_(
    new arrow.Field("entries", new arrow.Struct<{ key: arrow.DataType; value: arrow.DataType }>(pair)),
  );
}

/** Arrow's builders take times as milliseconds in a double, which would lose microseconds; so the buffers are made here. */
function arrowData(type: arrow.DataType, values: Value[]): arrow.Data {
  const nullBitmap = arrow.util.packBools(values.map((value) => value !== null));
  const base = { length: values.length, nullBitmap, nullCount: values.filter((value) => value === null).length };
  const nanos = (value: Value): bigint => (value === null ? 0n : instant(value as string));
  if (arrow.DataType.isTimestamp(type)) {
    return arrow.makeData({ type, ...base, data: BigInt64Array.from(values, (value) => nanos(value) / 1000n) });
  }
  if (arrow.DataType.isDate(type)) {
    const data = Int32Array.from(values, (value) => Number(nanos(value) / NANOS_PER_DAY));
    return arrow.makeData({ type, ...base, data });
  }
  if (arrow.DataType.isDecimal(type)) {
    const units = values.map((value) => (value === null ? 0n : (parseDecimal(value as string, type.scale) as bigint)));
    const halves = BigInt64Array.from(units.flatMap((each) => [each, each >> 64n]));
    return arrow.makeData({ type, ...base, data: new Uint32Array(halves.buffer) });
  }
  if (arrow.DataType.isStruct(type)) {
    // A map's entry is a pair, not an object.
    const member = (value: Value, name: string, index: number): Value =>
      Array.isArray(value) ? value[index] : ((value as Record<string, Value> | null)?.[name] ?? null);
    const children = type.children.map((field, index) =>
      arrowData(
        field.type,
        values.map((value) => member(value, field.name, index)),
      ),
    );
    return arrow.makeData({ type, ...base, children });
  }
  if (arrow.DataType.isList(type) || arrow.DataType.isMap(type)) {
    const lists = values.map((value) => (value ?? []) as Value[]);
    const valueOffsets = new Int32Array(lists.length + 1);
    for (const [index, list] of lists.entries()) valueOffsets[index + 1] = valueOffsets[index] + list.length;
    const child = arrowData(type.children[0].type, lists.flat());
    return arrow.makeData({ type: type as arrow.List, ...base, valueOffsets, child });
  }
  const builder = arrow.makeBuilder({ type, nullValues: [null] });
  for (const value of values) builder.append(value);
  return builder.finish().flush();
}

function instant(text: string): bigint {
  // ISO 8601 gives a signed year six digits.
  const nanos = parseTimestamp(text.replace(/^([+-])(\d+)/, (_, sign, year) => sign + year.padStart(6, "0")));
  if (nanos !== undefined) return nanos;
  throw new Pg2DeltaError("UNSUPPORTED_FEATURE", `${text} is too far from 1970 for a record batch`, {
    remedy: "Read that column with rows().",
  });
}
