/**
 * zstd, off the main thread. Node has its own from 22.15. Before that it is MongoDB's addon, whose 1.x line ships its
 * binaries in npm packages, or wasm on a platform that has none.
 */
import { createRequire } from "node:module";
import { promisify } from "node:util";
import zlib from "node:zlib";

export interface Zstd {
  /** `bytes` must not change until it resolves. */
  compress(bytes: Uint8Array): Promise<Uint8Array>;
  decompress(bytes: Uint8Array, size: number): Promise<Uint8Array>;
}

type Callback = (error: Error | null, result: Buffer) => void;

interface BuiltIn {
  zstdCompress(bytes: Uint8Array, options: object, done: Callback): void;
  zstdDecompress(bytes: Uint8Array, options: object, done: Callback): void;
  zstdDecompressSync(bytes: Uint8Array, options: object): Buffer;
}

/** Higher levels cost much more time for a few percent of space. */
const LEVEL = 1;
const ZSTD_c_compressionLevel = 100;

const builtIn = "zstdCompress" in zlib ? (zlib as unknown as BuiltIn) : undefined;
const load = createRequire(import.meta.url);

let chosen: Zstd | undefined;

export function zstd(): Zstd {
  chosen ??= builtInZstd() ?? addonZstd() ?? wasmZstd();
  return chosen;
}

/** For hyparquet, which cannot wait for a thread. */
export async function blockingDecompressor(): Promise<(bytes: Uint8Array, size: number) => Uint8Array> {
  if (builtIn) return (bytes, size) => builtIn.zstdDecompressSync(bytes, inOneChunk(size));
  const { decompress } = await loadWasm();
  return (bytes, size) => decompress(bytes, { defaultHeapSize: size });
}

function inOneChunk(size: number): { chunkSize: number } {
  return { chunkSize: Math.max(1024, size + 1) };
}

function builtInZstd(): Zstd | undefined {
  if (!builtIn) return undefined;
  const [compress, decompress] = [builtIn.zstdCompress, builtIn.zstdDecompress].map((call) => promisify(call));
  const params = { [ZSTD_c_compressionLevel]: LEVEL };
  return {
    compress: (bytes) => compress(bytes, { params, pledgedSrcSize: bytes.length, ...inOneChunk(bytes.length >> 1) }),
    decompress: (bytes, size) => decompress(bytes, inOneChunk(size)),
  };
}

/** The package's own entry ignores the level, and its loader can block on reverse DNS, so the binary is loaded directly. */
export function addonZstd(): Zstd | undefined {
  const bufferOf = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  for (const libc of ["-gnu", "-musl", "-msvc", ""]) {
    try {
      const name = `@mongodb-js/zstd-${process.platform}-${process.arch}${libc}`;
      const addon: typeof import("@mongodb-js/zstd") = createRequire(load.resolve("@mongodb-js/zstd"))(name);
      return {
        compress: (bytes) => addon.compress(bufferOf(bytes), LEVEL),
        decompress: (bytes) => addon.decompress(bufferOf(bytes)),
      };
    } catch {
      // Not this platform's binary.
    }
  }
  return undefined;
}

export function wasmZstd(): Zstd {
  return {
    compress: async (bytes) => (await loadWasm()).compress(bytes, LEVEL),
    decompress: async (bytes, size) => (await loadWasm()).decompress(bytes, { defaultHeapSize: size }),
  };
}

type Wasm = typeof import("@bokuweb/zstd-wasm");
let loadingWasm: Promise<Wasm> | undefined;

function loadWasm(): Promise<Wasm> {
  const wasm: Wasm = load("@bokuweb/zstd-wasm");
  loadingWasm ??= wasm.init().then(() => wasm);
  return loadingWasm;
}
