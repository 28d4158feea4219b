import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { type Batch, encodeRows, pick, rowsOf, slices } from "../../columnar/batch.js";
import { Column, evenOffsets } from "../../columnar/column.js";

interface Xxhash {
  mem: { buffer: ArrayBuffer; grow(pages: number): void };
  xxh64(start: number, length: number, seed: bigint): bigint;
}

/** Node has it, but its types come only with the browser's. */
declare const WebAssembly: { instantiate(code: Uint8Array): Promise<{ instance: { exports: Xxhash } }> };

const WASM_PAGE = 2 ** 16;

/** wasm memory never shrinks, so a large batch is hashed this much at a time. */
const SLICE_BYTES = 2 * 2 ** 20;

let loading: Promise<Xxhash> | undefined;

/**
 * The wasm module of xxhash-wasm, without its wrapper, which copies each input in and on narrow rows takes several
 * times as long as the hash. Rows are encoded straight into its memory instead.
 */
async function loadXxhash(): Promise<Xxhash> {
  const file = join(createRequire(import.meta.url).resolve("xxhash-wasm"), "../../workerd/xxhash.wasm");
  return (await WebAssembly.instantiate(readFileSync(file))).instance.exports;
}

/**
 * Each row's XXH64, with seed 0, over `encodeRows`. Lakes store these, so neither may ever change. The `added` columns
 * come last, in that order, and the nulls that end them are left out: so adding a column changes no stored checksum.
 */
export async function checksums(columns: Batch, added: number[] = []): Promise<Column> {
  loading ??= loadXxhash();
  const { mem, xxh64 } = await loading;
  const memory = (size: number): Uint8Array => {
    if (size > mem.buffer.byteLength) mem.grow(Math.ceil((size - mem.buffer.byteLength) / WASM_PAGE));
    return new Uint8Array(mem.buffer);
  };
  const batch = [...columns.filter((_, index) => !added.includes(index)), ...pick(columns, added)];
  const sums = new Column(Buffer.allocUnsafe(8 * rowsOf(batch)), evenOffsets(8, rowsOf(batch)));
  let done = 0;
  for (const slice of slices(batch, SLICE_BYTES)) {
    const { offsets, rows } = encodeRows(slice, memory);
    const tail = slice.slice(slice.length - added.length);
    for (let row = 0; row < rows; row++) {
      let length = offsets[row + 1] - offsets[row];
      // A null is encoded as one byte.
      for (let last = tail.length - 1; last >= 0 && tail[last].isNull(row); last--) length--;
      sums.view.setBigInt64(8 * done++, xxh64(offsets[row], length, 0n), true);
    }
  }
  return sums;
}
