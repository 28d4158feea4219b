import { createRequire } from "node:module";
import zlib from "node:zlib";

export interface Zstd {
  compress(bytes: Uint8Array): Uint8Array;
  decompress(bytes: Uint8Array, size: number): Uint8Array;
}

interface NativeZstd {
  zstdCompress(bytes: Uint8Array, options: object, done: (error: Error | null, result: Buffer) => void): void;
  zstdCompressSync(bytes: Uint8Array, options: object): Buffer;
  zstdDecompressSync(bytes: Uint8Array, options: object): Buffer;
}

/** Higher levels cost much more time for a few percent of space. */
export const LEVEL = 1;

/** Node has zstd of its own from 22.15. */
export const native = "zstdCompress" in zlib ? (zlib as unknown as NativeZstd) : undefined;

export function nativeOptions(size: number): object {
  const ZSTD_c_compressionLevel = 100;
  return { params: { [ZSTD_c_compressionLevel]: LEVEL }, pledgedSrcSize: size, chunkSize: Math.max(1024, size >> 1) };
}

export function wasmModulePath(): string {
  return createRequire(import.meta.url).resolve("@bokuweb/zstd-wasm");
}

let loading: Promise<Zstd> | undefined;

export function loadZstd(): Promise<Zstd> {
  loading ??= native ? Promise.resolve(nativeZstd(native)) : wasmZstd();
  return loading;
}

function nativeZstd(codec: NativeZstd): Zstd {
  return {
    compress: (bytes) => codec.zstdCompressSync(bytes, nativeOptions(bytes.length)),
    decompress: (bytes, size) => codec.zstdDecompressSync(bytes, { chunkSize: Math.max(1024, size + 1) }),
  };
}

async function wasmZstd(): Promise<Zstd> {
  const codec: typeof import("@bokuweb/zstd-wasm") = createRequire(import.meta.url)(wasmModulePath());
  await codec.init();
  return {
    compress: (bytes) => codec.compress(bytes, LEVEL),
    decompress: (bytes, size) => codec.decompress(bytes, { defaultHeapSize: size }),
  };
}
