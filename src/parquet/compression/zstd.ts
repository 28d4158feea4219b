/** zstd, off the main thread: MongoDB's addon, whose 1.x line ships its binaries in npm packages, or else wasm. */
import { createRequire } from "node:module";

export interface Zstd {
  /** `bytes` must not change until it resolves. */
  compress(bytes: Uint8Array): Promise<Uint8Array>;
  decompress(bytes: Uint8Array, size: number): Promise<Uint8Array>;
}

/** Higher levels cost much more time for a few percent of space. */
const LEVEL = 1;

const load = createRequire(import.meta.url);

let chosen: Zstd | undefined;

export function zstd(): Zstd {
  chosen ??= addonZstd() ?? wasmZstd();
  return chosen;
}

/** For hyparquet, which cannot wait for a thread. */
export async function blockingDecompressor(): Promise<(bytes: Uint8Array, size: number) => Uint8Array> {
  const { decompress } = await loadWasm();
  return (bytes, size) => decompress(bytes, { defaultHeapSize: size });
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
