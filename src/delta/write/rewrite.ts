import { type Batch, pick, rowsOf, rowsWhere, sizeOf, slices, take } from "../../columnar/batch.js";
import type { Bitmap } from "../../columnar/bitmap.js";
import { DROP, splice } from "../../columnar/splice.js";
import { type Chunk, encodeChunk } from "../../parquet/native/chunk.js";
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
  const { fields } = reader.footer;
  const newRows = pick(edits.rows ?? [], storedIndexes(layout));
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
    const { rows, metadata, edited, sources } = group;
    if (edited.length === 0) {
      await output.add(rows, chunks);
      continue;
    }
    const before = await Promise.all(chunks.map((chunk, index) => reader.decode(metadata, index, chunk)));
    const after = before.map((column, index) => splice(column, edited, sources, newRows[index]));
    const full = rowGroupBytes(layout, rowsOf(after), sizeOf(after));
    for (const slice of sizeOf(after) > 3 * full ? slices(after, full) : [after]) {
      const encoded = slice.map((column, index) =>
        column === before[index] ? chunks[index] : encodeChunk(fields[index].type, column),
      );
      await output.add(rowsOf(slice), encoded);
    }
  }
  await output.close();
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
