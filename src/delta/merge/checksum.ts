import xxhash from "xxhash-wasm";
import { type Batch, encodeRows, sizeOf } from "../../columnar/batch.js";
import { Column, ColumnBuilder } from "../../columnar/column.js";

const SCRATCH_BYTES = 8 * 2 ** 20;

/** Reused, because allocating large buffers triggers full garbage collections. */
const scratch = new ColumnBuilder();

let loading: ReturnType<typeof xxhash> | undefined;

/** Each row's XXH64, with seed 0, over `encodeRows`. Lakes store these, so neither may ever change. */
export async function checksums(batch: Batch): Promise<Column> {
  loading ??= xxhash();
  const { h64Raw } = await loading;
  const { bytes, offsets, rows } = encodeRows(batch, sizeOf(batch) < SCRATCH_BYTES ? scratch : undefined);
  const { buffer, byteOffset } = bytes;
  const sums = Column.repeat(new Uint8Array(8), rows);
  for (let row = 0; row < rows; row++) {
    const cells = new Uint8Array(buffer, byteOffset + offsets[row], offsets[row + 1] - offsets[row]);
    sums.view.setBigUint64(8 * row, h64Raw(cells), true);
  }
  return sums;
}
