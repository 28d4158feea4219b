import { brotliDecompressSync, gunzipSync } from "node:zlib";
import type { CompressionCodec, Compressors } from "hyparquet";
import { loadZstd } from "./zstd.js";

/** What hyparquet needs, beyond its own snappy, to read pages of this codec. */
export async function decompressorsFor(codec: CompressionCodec): Promise<Compressors> {
  if (codec === "ZSTD") {
    const zstd = await loadZstd();
    return { ZSTD: (bytes, size) => zstd.decompress(bytes, size) };
  }
  return {
    GZIP: (bytes) => gunzipSync(bytes),
    BROTLI: (bytes) => brotliDecompressSync(bytes),
    LZ4: (bytes, size) => hadoopLz4(bytes, size) ?? rawLz4(bytes, size),
    LZ4_RAW: rawLz4,
  };
}

/** Hadoop puts two lengths before each block; other writers have used the same codec name for one bare block. */
function hadoopLz4(bytes: Uint8Array, size: number): Uint8Array | undefined {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const blocks: { start: number; end: number; size: number }[] = [];
  let at = 0;
  while (at + 8 <= bytes.length) {
    const block = { start: at + 8, end: at + 8 + view.getUint32(at + 4), size: view.getUint32(at) };
    blocks.push(block);
    at = block.end;
  }
  if (at !== bytes.length || blocks.reduce((sum, block) => sum + block.size, 0) !== size) return undefined;
  return Buffer.concat(blocks.map((block) => rawLz4(bytes.subarray(block.start, block.end), block.size)));
}

function rawLz4(input: Uint8Array, size: number): Uint8Array {
  const output = new Uint8Array(size);
  let read = 0;
  let written = 0;
  const length = (nibble: number): number => {
    let total = nibble;
    for (let more = nibble === 15; more; more = input[read++] === 255) total += input[read];
    return total;
  };
  while (read < input.length) {
    const token = input[read++];
    const literals = length(token >>> 4);
    output.set(input.subarray(read, read + literals), written);
    read += literals;
    written += literals;
    if (read >= input.length) break;
    const distance = input[read++] | (input[read++] << 8);
    const end = written + length(token & 15) + 4;
    if (distance === 0 || distance > written || !(end <= size)) throw new Error("an LZ4 block is invalid");
    // Byte by byte, because a match may overlap what it writes.
    for (; written < end; written++) output[written] = output[written - distance];
  }
  if (read !== input.length || written !== size) throw new Error("an LZ4 block is cut short");
  return output;
}
