/**
 * Page compression: zstd for the files that we write, and every codec of other engines' files.
 * https://github.com/apache/parquet-format/blob/master/Compression.md
 */
import { brotliDecompressSync, gunzipSync } from "node:zlib";
import type { CompressionCodec, Compressors } from "hyparquet";
import { decompressBlock } from "lz4js";
import { viewOf } from "../../columnar/column.js";
import { blockingDecompressor } from "./zstd.js";

/** What hyparquet needs, beyond its own snappy, to read pages of this codec. */
export async function decompressorsFor(codec: CompressionCodec): Promise<Compressors> {
  if (codec === "ZSTD") return { ZSTD: await blockingDecompressor() };
  return {
    GZIP: (bytes) => gunzipSync(bytes),
    BROTLI: (bytes) => brotliDecompressSync(bytes),
    LZ4: (bytes, size) => lz4(hadoopBlocks(bytes, size) ?? [bytes], size),
    LZ4_RAW: (bytes, size) => lz4([bytes], size),
  };
}

/** Hadoop puts two lengths before each block; other writers have used the same codec name for one bare block. */
function hadoopBlocks(bytes: Uint8Array, size: number): Uint8Array[] | undefined {
  const view = viewOf(bytes);
  const blocks: Uint8Array[] = [];
  let [at, total] = [0, 0];
  while (at + 8 <= bytes.length) {
    const end = at + 8 + view.getUint32(at + 4);
    blocks.push(bytes.subarray(at + 8, end));
    total += view.getUint32(at);
    at = end;
  }
  return at === bytes.length && total === size ? blocks : undefined;
}

function lz4(blocks: Uint8Array[], size: number): Uint8Array {
  const page = new Uint8Array(size);
  const written = blocks.reduce((at, block) => decompressBlock(block, page, 0, block.length, at), 0);
  // The library reads zeros past the end of a block. A whole one ends in a literal, the page's last byte.
  if (written !== size || (size > 0 && page.at(-1) !== blocks.at(-1)?.at(-1)))
    throw new Error("an LZ4 block is cut short");
  return page;
}
