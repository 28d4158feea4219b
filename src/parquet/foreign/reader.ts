/**
 * Any writer's Parquet files, through hyparquet: checkpoints, other engines' data files, and the inputs of `load`.
 * Each cell becomes an exact JavaScript value, which is slow; `../native/` is the quick way through our own files.
 * Failures are plain errors, for the caller to name the file.
 * https://github.com/apache/parquet-format/blob/master/LogicalTypes.md
 */
import { type ColumnMetaData, type FileMetaData, parquetMetadata, parquetSchema, type SchemaTree } from "hyparquet";
// The public readers apply annotations with loss, and cannot be given another schema; these parts can.
import { assembleColumn } from "hyparquet/src/assemble.js";
import { readColumn } from "hyparquet/src/column.js";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { decompressorsFor } from "../compression/codecs.js";
import { type ByteSource, readTail } from "../tail.js";
import type { Value } from "./exact.js";
import { julianIn } from "./julian.js";
import { decoderOf, fieldOf, type ValueField } from "./value-types.js";

export type { Value } from "./exact.js";
export type { ValueField, ValueType } from "./value-types.js";

export interface ValueReader {
  /** The top-level columns. */
  fields: ValueField[];
  /** The number of rows in each row group. */
  rowGroups: number[];
  /** One row group of the column at an index of `fields`. */
  read(group: number, column: number): Promise<Value[]>;
  /** Whether the footer tells that the column holds nothing but nulls in this row group. */
  isNull(group: number, column: number): boolean;
  /** The footer, and the bytes that it describes, for copying a row group. */
  metadata: FileMetaData;
  readBytes: ByteSource["read"];
}

/** Enough for most footers, and for the whole of a small file. */
const TAIL_BYTES = 128 * 1024;

/** A row group up to this size is fetched in one request, which costs less than one for each column. */
const SMALL_GROUP_BYTES = 512 * 1024;

// hyparquet turns INT96 into a Date whatever its annotation; under any converted type it leaves it be.
const UNCONVERTED = "INT_64";

/** Reads the footer. Fields named in `ignore` are left out of the top-level structs, and never read. */
export async function openValues(source: ByteSource, options: { ignore?: string[] } = {}): Promise<ValueReader> {
  const { footer, read } = await readTail(source, TAIL_BYTES);
  const metadata = parquetMetadata(footer, { geoparquet: false });
  const root = parquetSchema(metadata);
  const chunkIndex = new Map(leavesOf(root).map((leaf, index) => [leaf, index]));
  const columns = root.children.map((column) => ({
    ...column,
    children: column.children.filter((child) => !options.ignore?.includes(child.element.name)),
    original: column,
  }));
  const julian = julianIn(metadata);
  const decoders = columns.map((column) => decoderOf(column, julian));
  const rowGroups = metadata.row_groups.map((group) => Number(group.num_rows));

  const chunksOf = (group: number, column: number): ColumnMetaData[] => {
    const node = columns[column];
    return leavesOf(node.children.length > 0 ? node : node.original).map((leaf) => {
      const chunk = metadata.row_groups[group].columns[chunkIndex.get(leaf) as number]?.meta_data;
      if (!chunk) throw new Error(`column ${leaf.path.join(".")} is encrypted or absent`);
      return chunk;
    });
  };

  let held: { group: number; bytes: Promise<Uint8Array> } | undefined;
  const chunkReader = (group: number): ByteSource["read"] => {
    const ranges = metadata.row_groups[group].columns.flatMap((chunk) =>
      chunk.meta_data ? [rangeOf(chunk.meta_data)] : [],
    );
    const first = Math.min(...ranges.map(([start]) => start));
    const last = Math.max(...ranges.map(([, end]) => end));
    if (last - first > SMALL_GROUP_BYTES) return read;
    if (held?.group !== group) held = { group, bytes: read(first, last) };
    const { bytes } = held;
    return async (start, end) => (await bytes).subarray(start - first, end - first);
  };

  return {
    fields: columns.map((column, index) => fieldOf(column, decoders[index])),
    rowGroups,
    metadata,
    readBytes: read,
    isNull: (group, column) =>
      chunksOf(group, column).every((chunk) => chunk.statistics?.null_count === chunk.num_values),
    async read(group, column): Promise<Value[]> {
      if (rowGroups[group] === 0) return [];
      const chunks = chunksOf(group, column);
      const stored = await readStored(
        chunkReader(group),
        unannotated(columns[column], ["0"]),
        chunks,
        rowGroups[group],
      );
      return stored.map(decoders[column].decode);
    },
  };
}

export function rangeOf(chunk: ColumnMetaData): [start: number, end: number] {
  const start = Number(chunk.dictionary_page_offset || chunk.data_page_offset);
  return [start, start + Number(chunk.total_compressed_size)];
}

function leavesOf(node: SchemaTree): SchemaTree[] {
  return node.children.length === 0 ? [node] : node.children.flatMap(leavesOf);
}

/** For each leaf, the nodes from this one down to it. */
function branchesOf(node: SchemaTree): SchemaTree[][] {
  return node.children.length === 0 ? [[node]] : node.children.flatMap(branchesOf).map((below) => [node, ...below]);
}

/**
 * A column without its annotations, which hyparquet would apply with loss (decimals and times to doubles, map keys to
 * text), and with positions for names, so that no name can clash.
 */
function unannotated({ element, children, count }: SchemaTree, path: string[]): SchemaTree {
  const { type, type_length, repetition_type } = element;
  return {
    element: { name: path[path.length - 1], type, type_length, repetition_type, converted_type: UNCONVERTED },
    children: children.map((child, index) => unannotated(child, [...path, String(index)])),
    count,
    path,
  };
}

async function readStored(
  read: ByteSource["read"],
  column: SchemaTree,
  chunks: ColumnMetaData[],
  rows: number,
): Promise<never[]> {
  const root: SchemaTree = { element: { name: "" }, children: [column], count: column.count + 1, path: [] };
  const leaves = await Promise.all(
    branchesOf(root).map(async (schemaPath, index) => {
      const { element, path } = schemaPath[schemaPath.length - 1];
      const { type, codec } = chunks[index];
      const bytes = await read(...rangeOf(chunks[index]));
      const pages = readColumn(
        { view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length), offset: 0 },
        { groupStart: 0, selectStart: 0, selectEnd: rows, groupRows: rows },
        {
          pathInSchema: path,
          schemaPath,
          type,
          element,
          codec,
          compressors: await decompressorsFor(codec),
          parsers: DEFAULT_PARSERS,
          utf8: false,
        },
      );
      const found = pages.numRows ?? pages.data.reduce((sum, page) => sum + page.length, 0);
      if (found !== rows) throw new Error(`a column has ${found} rows where the footer says ${rows}`);
      return [path.join("."), pages] as const;
    }),
  );
  const [[, first]] = leaves;
  if (first.numRows === undefined) return first.data.flatMap((page) => Array.from<unknown>(page)) as never[];
  return assembleColumn(column, new Map(leaves), DEFAULT_PARSERS, 0, rows) as never[];
}
