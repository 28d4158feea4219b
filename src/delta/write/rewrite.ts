import { type Batch, rowsOf, rowsWhere, slices, take } from "../../columnar/batch.js";
import type { Bitmap } from "../../columnar/bitmap.js";
import type { Column } from "../../columnar/column.js";
import { DROP, splice } from "../../columnar/splice.js";
import { type Chunk, encodeChunk } from "../../parquet/native/chunk.js";
import { decodedSize } from "../../parquet/native/footer.js";
import type { ParquetReader } from "../../parquet/native/reader.js";
import { removeAction } from "../log/paths.js";
import { type DataFile, type RowGroup, rowGroupsOf } from "../read/data-file.js";
import { allIndexes, type Layout, rowGroupBytes, storedIndexes } from "../schema/layout.js";
import type { Transaction } from "../transaction.js";
import { FileSequence } from "./file-sequence.js";
import { RowWriter } from "./row-writer.js";

/** How much of a file is requested at once, since each request may be a round trip to an object store. */
const READ_AHEAD_BYTES = 4 * 2 ** 20;

/** What becomes of a file's rows. Its deletion vector's rows go too. */
export interface Edits {
  dropped: Bitmap;
  /** Only for a copyable file. */
  replacements?: Replacements;
  rows?: Batch;
  /** For a row group that loses no row: which of the layout's columns may differ. The others are not decoded. */
  mayDiffer?(group: EditedGroup, rows: Batch): Promise<number[]>;
}

export interface EditedGroup {
  /** Decodes one of the layout's columns, once. */
  read(index: number): Promise<Column>;
  /** Its edited rows, ascending, and for each the row that takes its place, or `DROP`. */
  edited: Int32Array;
  sources: Int32Array;
}

/** Dropped positions, each with the row of `Edits.rows` that takes its place. */
export interface Replacements {
  positions: number[];
  sources: number[];
}

/** Replaces a file with an edited copy. */
export async function rewrite(transaction: Transaction, layout: Layout, file: DataFile, edits: Edits): Promise<void> {
  transaction.add({ remove: removeAction(file.add, transaction.dataChange) });
  const reader = await file.open();
  if (reader && file.copyable && !file.damaged && !layout.deletionVectors)
    return patch(transaction, layout, file, reader, edits);
  const writer = new RowWriter(transaction, layout);
  for await (const { start, rows, columns } of file.scan(allIndexes(layout))) {
    const kept = (row: number): boolean => !edits.dropped.has(start + row) && !file.deleted.has(start + row);
    await writer.write(take(columns, rowsWhere(rows, kept)));
  }
  if (edits.rows && edits.replacements)
    await writer.write(take(edits.rows, Uint32Array.from(edits.replacements.sources)));
  await writer.close();
}

/** Copies as bytes every row group without an edit, and every column chunk that its edits leave as it was. */
async function patch(
  transaction: Transaction,
  layout: Layout,
  file: DataFile,
  reader: ParquetReader,
  edits: Edits,
): Promise<void> {
  // Room to grow, or a full file would overflow into a tiny one at each rewrite.
  const output = new FileSequence(transaction, { ...layout, fileSize: 2 * layout.fileSize }, file.add.partitionValues);
  const sourceAt = sourcesByPosition(edits.replacements);
  const kept = rowGroupsOf(reader).flatMap((group) => {
    const { start, rows } = group;
    const edited = edits.dropped.between(start, start + rows).concat(file.deleted.between(start, start + rows));
    const positions = new Int32Array(edited).sort();
    const sources = positions.map((position) => sourceAt[position] ?? DROP);
    const isEmptied = positions.length === rows && sources.every((source) => source === DROP);
    return isEmptied ? [] : { ...group, edited: positions.map((position) => position - start), sources };
  });
  for await (const [group, chunks] of readAhead(reader, kept)) {
    const isEdited = group.edited.length > 0;
    const pieces = isEdited ? editGroup(layout, reader, group, chunks, edits) : [{ rows: group.rows, chunks }];
    for await (const piece of pieces) await output.add(piece.rows, piece.chunks);
  }
  await output.close();
}

/** Gives the row group with its edits made: as several, if it has grown far too large. */
async function* editGroup(
  layout: Layout,
  reader: ParquetReader,
  { rows, metadata, edited, sources }: Required<RowGroup> & Omit<EditedGroup, "read">,
  chunks: Chunk[],
  { rows: newRows = [], mayDiffer }: Edits,
): AsyncGenerator<{ rows: number; chunks: (Chunk | Promise<Chunk>)[] }> {
  const stored = storedIndexes(layout);
  const places = new Map(stored.map((index, place) => [index, place]));
  const decoding: Promise<Column>[] = [];
  const read = (index: number): Promise<Column> => {
    const place = places.get(index) as number;
    decoding[place] ??= reader.decode(metadata, place, chunks[place]);
    return decoding[place];
  };
  /** By index, those of the columns that the edits change. */
  const changed = new Map<number, Column>();
  let size = decodedSize(metadata) + 4 * rows * stored.length;
  const edit = async (index: number): Promise<void> => {
    const before = await read(index);
    const after = splice(before, edited, sources, newRows[index]);
    if (after !== before) changed.set(index, after);
    size += after.size - before.size;
  };
  const drops = sources.filter((source) => source === DROP).length;
  await Promise.all(
    (mayDiffer && drops === 0 ? await mayDiffer({ read, edited, sources }, newRows) : stored).map(edit),
  );

  const encode = (index: number, column: Column): Promise<Chunk> => encodeChunk(layout.fields[index].type, column);
  const full = rowGroupBytes(layout, rows - drops, size);
  if (size <= 3 * full || rows - drops === 1) {
    const chunkOf = (index: number, place: number): Chunk | Promise<Chunk> => {
      const column = changed.get(index);
      return column ? encode(index, column) : chunks[place];
    };
    return yield { rows: rows - drops, chunks: stored.map(chunkOf) };
  }
  const after = await Promise.all(stored.map((index) => changed.get(index) ?? read(index)));
  for (const slice of slices(after, full))
    yield { rows: rowsOf(slice), chunks: slice.map((column, place) => encode(stored[place], column)) };
}

async function* readAhead<Group extends Required<RowGroup>>(
  reader: ParquetReader,
  groups: Group[],
): AsyncGenerator<[Group, Chunk[]]> {
  for (let next = 0; next < groups.length; ) {
    const window: Group[] = [];
    for (let bytes = 0; next < groups.length && bytes < READ_AHEAD_BYTES; next++) {
      window.push(groups[next]);
      for (const { size } of groups[next].metadata.chunks) bytes += size;
    }
    yield* await Promise.all(
      window.map(async (group): Promise<[Group, Chunk[]]> => [group, await reader.readChunks(group.metadata)]),
    );
  }
}

function sourcesByPosition({ positions, sources }: Replacements = { positions: [], sources: [] }): Int32Array {
  const sourceAt = new Int32Array(positions.reduce((end, position) => Math.max(end, position + 1), 0)).fill(DROP);
  for (let i = 0; i < positions.length; i++) sourceAt[positions[i]] = sources[i];
  return sourceAt;
}
