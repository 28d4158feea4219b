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

/** So few bytes hardly shrink, and are stored raw. */
const TINY_BYTES = 64;
/** As the addon starts every frame: the magic number, no optional field, and a window of 512 kB. */
const FRAME_HEADER = Buffer.from("28b52ffd0048", "hex");
const LARGEST_BLOCK = 2 ** 17;

const load = createRequire(import.meta.url);

let chosen: Zstd | undefined;

export function zstd(): Zstd {
  chosen ??= withRawFrames(addonZstd() ?? wasmZstd());
  return chosen;
}

/** A trip to a thread costs far more than a copy, and many pages are tiny or, like checksums, will not shrink. */
function withRawFrames(codec: Zstd): Zstd {
  const headOf = (size: number): Buffer => Buffer.concat([FRAME_HEADER, rawBlockHeader(size, true)]);
  return {
    ...codec,
    compress: async (bytes) =>
      bytes.length <= TINY_BYTES ? Buffer.concat([headOf(bytes.length), bytes]) : codec.compress(bytes),
    async decompress(bytes, size) {
      const start = bytes.length - size;
      const isRaw = start > 0 && size <= LARGEST_BLOCK && headOf(size).equals(bytes.subarray(0, start));
      return isRaw ? Buffer.from(bytes.subarray(start)) : codec.decompress(bytes, size);
    },
  };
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

/** The addon's frames state neither their content's size nor its checksum, so a block can be put in front of the others. */
function withRawBlock(content: Uint8Array, frame: Uint8Array): Uint8Array[] {
  const [header, blocks] = [frame.subarray(0, FRAME_HEADER.length), frame.subarray(FRAME_HEADER.length)];
  if (!FRAME_HEADER.equals(header)) throw new Error("zstd wrote a frame with an unexpected header");
  return [header, rawBlockHeader(content.length, false), content, blocks];
}

/** https://www.rfc-editor.org/rfc/rfc8878#name-blocks */
function rawBlockHeader(size: number, isLast: boolean): Buffer {
  const header = Buffer.allocUnsafe(3);
  header.writeUIntLE((size << 3) | Number(isLast), 0, 3);
  return header;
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
