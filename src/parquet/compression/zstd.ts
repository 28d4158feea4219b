/** zstd, off the main thread: MongoDB's addon, whose 1.x line ships its binaries in npm packages, or else wasm. */
import { createRequire } from "node:module";

export interface Zstd {
  /** `bytes` must not change until it resolves. */
  compress(bytes: Uint8Array): Promise<Uint8Array>;
  /** One frame, in pieces, of a short `head` and then `bytes`, which are too large to copy. */
  compressAfter(head: Uint8Array, bytes: Uint8Array): Promise<Uint8Array[]>;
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
      const compress: Zstd["compress"] = (bytes) => addon.compress(bufferOf(bytes), LEVEL);
      return {
        compress,
        compressAfter: async (head, bytes) => withRawBlock(head, await compress(bytes)),
        decompress: (bytes) => addon.decompress(bufferOf(bytes)),
      };
    } catch {
      // Not this platform's binary.
    }
  }
  return undefined;
}

/**
 * The addon's frames state neither their content's size nor its checksum, so a block can be put in front of the others.
 * https://www.rfc-editor.org/rfc/rfc8878#name-zstandard-frames
 */
function withRawBlock(content: Uint8Array, frame: Uint8Array): Uint8Array[] {
  const [descriptorAt, blocksAt] = [4, 6];
  if (frame[descriptorAt] !== 0) throw new Error("zstd wrote a frame with an unexpected header");
  const blockHeader = Buffer.alloc(3);
  blockHeader.writeUIntLE(content.length << 3, 0, 3);
  return [frame.subarray(0, blocksAt), blockHeader, content, frame.subarray(blocksAt)];
}

export function wasmZstd(): Zstd {
  const compress: Zstd["compress"] = async (bytes) => (await loadWasm()).compress(bytes, LEVEL);
  return {
    compress,
    compressAfter: async (head, bytes) => [await compress(Buffer.concat([head, bytes]))],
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
