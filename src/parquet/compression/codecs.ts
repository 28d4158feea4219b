/**
 * Page compression: zstd for the files that we write, and every codec of other engines' files.
 * https://github.com/apache/parquet-format/blob/master/Compression.md
 */
import { brotliDecompressSync, gunzipSync } from "node:zlib";
import type { CompressionCodec, Compressors } from "hyparquet";
import { loadZstd } from "./zstd.js";

/** What hyparquet needs, beyond its own snappy, to read pages of this codec. */
export async function decompressorsFor(codec: CompressionCodec): Promise<Compressors> {
  if (codec === "ZSTD") return { ZSTD: (await loadZstd()).decompress };
  if (codec === "LZ4" || codec === "LZ4_RAW") {
    const { decompressLz4, decompressLz4Raw } = await import("hyparquet-compressors");
    const decompress = codec === "LZ4" ? decompressLz4 : decompressLz4Raw;
    return {
      [codec]: (bytes: Uint8Array, size: number) => {
        const page = decompress(bytes, size);
        // The library pads a short block with zeros. A whole block ends in a literal, which is the page's last byte.
        if (size > 0 && page.at(-1) !== bytes.at(-1)) throw new Error("an LZ4 block is cut short");
        return page;
      },
    };
  }
  return { GZIP: (bytes) => gunzipSync(bytes), BROTLI: (bytes) => brotliDecompressSync(bytes) };
}
