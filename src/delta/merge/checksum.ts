import xxhash from "xxhash-wasm";
import { type Batch, encodeRows, pick, sizeOf } from "../../columnar/batch.js";
import { Column, ColumnBuilder } from "../../columnar/column.js";

const SCRATCH_BYTES = 8 * 2 ** 20;

/** Reused, because allocating large buffers triggers full garbage collections. */
const scratch = new ColumnBuilder();

let loading: ReturnType<typeof xxhash> | undefined;

/**
 * Each row's XXH64, with seed 0, over `encodeRows`. Lakes store these, so neither may ever change. The `added` columns
 * come last, in that order, and the nulls that end them are left out: so adding a column changes no stored checksum.
 */
export async function checksums(columns: Batch, added: number[] = []): Promise<Column> {
  loading ??= xxhash();
  const { h64Raw } = await loading;
  const tail = pick(columns, added);
  const batch = [...columns.filter((_, index) => !added.includes(index)), ...tail];
  const { bytes, offsets, rows } = encodeRows(batch, sizeOf(batch) < SCRATCH_BYTES ? scratch : undefined);
  const { buffer, byteOffset } = bytes;
  const sums = Column.repeat(new Uint8Array(8), rows);
  for (let row = 0; row < rows; row++) {
    let length = offsets[row + 1] - offsets[row];
    // A null is encoded as one byte.
    for (let last = tail.length - 1; last >= 0 && tail[last].isNull(row); last--) length--;
    const cells = new Uint8Array(buffer, byteOffset + offsets[row], length);
    sums.view.setBigUint64(8 * row, h64Raw(cells), true);
  }
  return sums;
}
