import { open } from "node:fs/promises";

const CHUNK_BYTES = 2 ** 16;

/** Each chunk is valid only until the next, since one buffer serves them all. */
export async function* readChunks(path: string): AsyncGenerator<Buffer> {
  const file = await open(path);
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  try {
    for (let position = 0; ; ) {
      const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES, position);
      if (bytesRead === 0) return;
      position += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
}

/** A file's first `length` bytes, or all of a shorter one. */
export async function readStart(path: string, length: number): Promise<Buffer> {
  const file = await open(path);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, 0).finally(() => file.close());
  return buffer.subarray(0, bytesRead);
}
