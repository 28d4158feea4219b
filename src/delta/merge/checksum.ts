import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { endianness } from "node:os";
import { join } from "node:path";
import { type Batch, pick, rowsOf } from "../../columnar/batch.js";
import { Column, evenOffsets } from "../../columnar/column.js";
import { rowOffsets, writeRows } from "../../columnar/row-encoding.js";

interface Xxhash {
  mem: { buffer: ArrayBuffer; grow(pages: number): void };
  xxh64(start: number, length: number, seed: bigint): bigint;
  init64(state: number, seed: bigint): void;
  update64(state: number, start: number, length: number): void;
  digest64(state: number): bigint;
}

/** Node has it, but its types come only with the browser's. */
declare const WebAssembly: { instantiate(code: Uint8Array): Promise<{ instance: { exports: Xxhash } }> };

const WASM_PAGE = 2 ** 16;

/** Rows are encoded and hashed this much at a time, which stays in the processor's cache. */
const SLICE_BYTES = WASM_PAGE / 2;
/** Wide rows are taken this much at a time instead, since each slice has a cost for each column. */
const WIDE_SLICE = { rows: 32, bytes: 2 ** 19 };
/** The size of the state of a hash that is fed piece by piece. */
const STATE_BYTES = 88;

let loading: Promise<Xxhash> | undefined;

/**
 * The wasm module of xxhash-wasm, without its wrapper, which copies each input in and on narrow rows takes several
 * times as long as the hash. Rows are encoded straight into its memory instead.
 */
async function loadXxhash(): Promise<Xxhash> {
  const file = join(createRequire(import.meta.url).resolve("xxhash-wasm"), "../../workerd/xxhash.wasm");
  const xxhash = (await WebAssembly.instantiate(readFileSync(file))).instance.exports;
  xxhash.mem.grow(WIDE_SLICE.bytes / WASM_PAGE);
  return xxhash;
}

/**
 * Each row's XXH64, with seed 0, over its row encoding. Lakes store these, so neither may ever change. The `added` columns
 * come last, in that order, and the nulls that end them are left out: so adding a column changes no stored checksum.
 */
export async function checksums(columns: Batch, added: number[] = []): Promise<Column> {
  loading ??= loadXxhash();
  const xxhash = await loading;
  const batch = [...columns.filter((_, index) => !added.includes(index)), ...pick(columns, added)];
  const starts = rowOffsets(batch);
  const ends = hashedEnds(starts, pick(columns, added));
  const sums = new BigInt64Array(rowsOf(batch));
  const memory = new DataView(xxhash.mem.buffer);
  for (let start = 0, end = 0; start < sums.length; start = end) {
    end = sliceEnd(starts, start);
    if (starts[end] - starts[start] > WIDE_SLICE.bytes) {
      sums[start] = hashLargeRow(xxhash, batch, start, ends[start] - starts[start]);
      continue;
    }
    writeRows(batch, starts.subarray(start, end), start, memory);
    hashRows(xxhash.xxh64, starts, ends, start, end, sums);
  }
  const bytes = Buffer.from(sums.buffer);
  return new Column(endianness() === "LE" ? bytes : bytes.swap64(), evenOffsets(8, sums.length), 8);
}

/** Where each row's hashed bytes end: before the nulls, of one byte each, that end its `added` columns. */
function hashedEnds(starts: Uint32Array, added: Batch): Uint32Array {
  if (added.length === 0) return starts.subarray(1);
  return starts.subarray(1).map((end, row) => end - (added.length - 1 - added.findLastIndex((it) => !it.isNull(row))));
}

function sliceEnd(starts: Uint32Array, start: number): number {
  let end = start + 1;
  for (; end < starts.length - 1; end++) {
    const most = end - start < WIDE_SLICE.rows ? WIDE_SLICE.bytes : SLICE_BYTES;
    if (starts[end + 1] - starts[start] > most) break;
  }
  return end;
}

/** Of the first `length` bytes of its encoding, a piece at a time, since the module's memory never shrinks. */
function hashLargeRow(xxhash: Xxhash, batch: Batch, row: number, length: number): bigint {
  const memory = new Uint8Array(xxhash.mem.buffer).fill(0, 0, STATE_BYTES);
  xxhash.init64(0, 0n);
  for (const part of batch.flatMap((column) => [Uint8Array.of(column.isNull(row) ? 0 : 1), column.cell(row)])) {
    for (let at = 0; at < part.length && length > 0; at += WIDE_SLICE.bytes) {
      const piece = part.subarray(at, at + WIDE_SLICE.bytes);
      memory.set(piece, STATE_BYTES);
      xxhash.update64(0, STATE_BYTES, piece.length);
      length -= piece.length;
    }
  }
  return xxhash.digest64(0);
}

function hashRows(
  xxh64: Xxhash["xxh64"],
  starts: Uint32Array,
  ends: Uint32Array,
  start: number,
  end: number,
  sums: BigInt64Array,
): void {
  for (let row = start; row < end; row++) sums[row] = xxh64(starts[row] - starts[start], ends[row] - starts[row], 0n);
}
