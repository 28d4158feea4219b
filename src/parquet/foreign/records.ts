/** Writes objects as Parquet: for a checkpoint's nested rows and small exports, not for bulk data. */
import type { SchemaElement } from "hyparquet-writer";
import { ByteWriter, ParquetWriter } from "hyparquet-writer";
import { rangeOf, type ValueReader } from "./reader.js";

/** `date` is YYYY-MM-DD, `strings` a list of text, and `map` maps text to text. Every field may be absent. */
export type RecordType =
  "string" | "int" | "long" | "double" | "date" | "boolean" | "strings" | "map" | { [field: string]: RecordType };

const TEXT = { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } } as const;
const LEAVES = {
  string: TEXT,
  int: { type: "INT32" },
  long: { type: "INT64" },
  double: { type: "DOUBLE" },
  date: { type: "INT32", converted_type: "DATE" },
  boolean: { type: "BOOLEAN" },
} as const;

const CREATED_BY = "pg2delta";

/** Builds a file in memory, one row group at a time. */
export class RecordWriter {
  readonly #type: Record<string, RecordType>;
  readonly #bytes: ByteWriter;
  readonly #writer: ParquetWriter;

  constructor(type: Record<string, RecordType>, expectedBytes = 1024) {
    const columns = Object.entries(type);
    const schema = [{ name: "schema", num_children: columns.length }, ...columns.flatMap(elementsOf)];
    this.#type = type;
    this.#bytes = new ByteWriter(expectedBytes);
    this.#writer = new ParquetWriter({ writer: this.#bytes, schema, createdBy: CREATED_BY });
  }

  get rows(): number {
    return Number(this.#writer.num_rows);
  }

  write(rows: object[], rowGroupSize: number): void {
    const columnData = Object.entries(this.#type).map(([name, type]) => ({
      name,
      data: rows.map((row) => stored(type, (row as Record<string, unknown>)[name])),
      offsetIndex: false,
    }));
    this.#writer.write({ columnData, rowGroupSize });
  }

  /** Whether a file was written as this one is, so that `copy` can take its row groups. */
  canCopy({ metadata }: ValueReader): boolean {
    const describe = (schema: Omit<SchemaElement, "logical_type">[]): string =>
      JSON.stringify(schema.map((it) => [it.name, it.type, it.repetition_type, it.num_children]));
    return metadata.created_by === CREATED_BY && describe(metadata.schema) === describe(this.#writer.schema);
  }

  /** Appends a row group without decoding it. */
  async copy(file: ValueReader, group: number): Promise<void> {
    const original = file.metadata.row_groups[group];
    const ranges = original.columns.flatMap(({ meta_data }) => (meta_data ? rangeOf(meta_data) : []));
    const start = Math.min(...ranges);
    const bytes = await file.readBytes(start, Math.max(...ranges));
    const shift = BigInt(this.#bytes.offset - start);
    const moved = (offset: bigint | undefined): bigint | undefined => offset && offset + shift;
    const columns = original.columns.map(({ file_offset, meta_data: chunk }) => ({
      file_offset: moved(file_offset) ?? 0n,
      meta_data: chunk && {
        ...chunk,
        data_page_offset: chunk.data_page_offset + shift,
        dictionary_page_offset: moved(chunk.dictionary_page_offset),
        // Bounds of text were truncated, and would not survive being read and written again.
        statistics: chunk.type === "INT64" ? chunk.statistics : { null_count: chunk.statistics?.null_count },
      },
    }));
    this.#bytes.appendBytes(bytes);
    this.#writer.row_groups.push({ ...original, columns } as ParquetWriter["row_groups"][number]);
    this.#writer.num_rows += original.num_rows;
  }

  finish(): Uint8Array {
    this.#writer.finish();
    return this.#bytes.getBytes();
  }
}

/** The greatest value of a `long` field in a row group, such as `remove.size`, if the footer has it. */
export function greatestLong({ metadata }: ValueReader, group: number, field: string): number | undefined {
  const chunk = metadata.row_groups[group].columns.find((it) => it.meta_data?.path_in_schema.join(".") === field);
  const max = chunk?.meta_data?.statistics?.max_value;
  return typeof max === "bigint" ? Number(max) : undefined;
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
  if (type === "date") return new Date(value as string);
  if (type === "map") return Object.entries(value).map(([key, text]) => ({ key, value: text }));
  if (typeof type === "string") return value;
  const struct: Record<string, unknown> = {};
  for (const name in type) struct[name] = stored(type[name], (value as Record<string, unknown>)[name]);
  return struct;
}
