import xxhash from "xxhash-wasm";
import { type Batch, encodeRows } from "../../columnar/batch.js";
import { Column } from "../../columnar/column.js";

let loading: ReturnType<typeof xxhash> | undefined;

/** Each row's XXH64, with seed 0, over `encodeRows`. Lakes store these, so neither may ever change. */
export async function checksums(batch: Batch): Promise<Column> {
  loading ??= xxhash();
  const { h64Raw } = await loading;
  const { bytes, offsets, rows } = encodeRows(batch);
  const { buffer, byteOffset } = bytes;
  const sums = Column.repeat(new Uint8Array(8), rows);
  for (let row = 0; row < rows; row++) {
    const cells = new Uint8Array(buffer, byteOffset + offsets[row], offsets[row + 1] - offsets[row]);
    sums.view.setBigUint64(8 * row, h64Raw(cells), true);
  }
  return sums;
}
