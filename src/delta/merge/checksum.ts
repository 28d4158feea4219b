import { type Batch, LARGE_ROW, pick, rowsOf, sizeOf, slices } from "../../columnar/batch.js";
import { Column, evenOffsets } from "../../columnar/column.js";
import { emptyKernel } from "../../columnar/kernel.js";

/** The size of the state of a hash that is fed piece by piece. */
const STATE_BYTES = 88;
const PIECE_BYTES = 2 ** 16;

/**
 * Each row's XXH64, with seed 0, over its row encoding. Lakes store these, so neither may ever change. The `added` columns
 * come last, in that order, and the nulls that end them are left out: so adding a column changes no stored checksum.
 */
export function checksums(columns: Batch, added: number[] = []): Column {
  const batch = [...columns.filter((_, index) => !added.includes(index)), ...pick(columns, added)];
  const kept = batch.length - added.length;
  const parts = sizeOf(batch) > LARGE_ROW ? [...slices(batch, LARGE_ROW)] : [batch];
  const sums = parts.map((part) => (sizeOf(part) > LARGE_ROW ? hashLargeRow : hashRows)(part, kept));
  return new Column(sums.length === 1 ? sums[0] : Buffer.concat(sums), evenOffsets(8, rowsOf(batch)), 8);
}

function hashRows(batch: Batch, kept: number): Buffer {
  const [kernel, rows] = [emptyKernel(), rowsOf(batch)];
  const columns = kernel.put(new Uint32Array(batch.flatMap((column) => kernel.putColumn(column))));
  const [sums, scratch] = [kernel.allocate(8 * rows), kernel.allocate(sizeOf(batch))];
  kernel.loops.checksums(columns, batch.length, kept, rows, scratch, sums);
  return kernel.bytes(sums, 8 * rows);
}

/** A piece at a time, which spares two copies of it. */
function hashLargeRow(row: Batch, kept: number): Buffer {
  const kernel = emptyKernel();
  const [state, scratch] = [kernel.put(new Uint8Array(STATE_BYTES)), kernel.allocate(PIECE_BYTES)];
  const hashed = row.slice(0, Math.max(kept, row.findLastIndex((column) => !column.isNull(0)) + 1));
  kernel.xxhash.init64(state, 0n);
  for (const part of hashed.flatMap((column) => [Uint8Array.of(column.isNull(0) ? 0 : 1), column.data])) {
    for (let at = 0; at < part.length; at += PIECE_BYTES) {
      const piece = part.subarray(at, at + PIECE_BYTES);
      kernel.memory.set(piece, scratch);
      kernel.xxhash.update64(state, scratch, piece.length);
    }
  }
  return Buffer.from(BigInt64Array.of(kernel.xxhash.digest64(state)).buffer);
}
