/** The end of a Parquet file: the footer, its length, and the magic. https://parquet.apache.org/docs/file-format/ */

export const MAGIC = Buffer.from("PAR1");

/** After the footer: its length in four bytes, and the magic. */
export const TRAILER_BYTES = 8;

export interface ByteSource {
  size: number;
  read(start: number, end: number): Promise<Uint8Array>;
}

/** The bytes of a range, or an error if the file lacks some of them. */
export async function readExactly(source: ByteSource, start: number, end: number): Promise<Buffer> {
  const bytes = start >= 0 && end <= source.size ? await source.read(start, end) : undefined;
  if (bytes?.length !== end - start) throw new Error("it is cut short");
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/**
 * Fetches the last `guess` bytes, and more only if the footer is longer. Returns the footer with its trailer, and a
 * `read` that does not fetch those last bytes again.
 */
export async function readTail(
  source: ByteSource,
  guess: number,
): Promise<{ footer: Buffer; read: ByteSource["read"] }> {
  const { size } = source;
  const first = Math.max(0, size - guess);
  const tail = await readExactly(source, first, size);
  const read = async (start: number, end: number): Promise<Buffer> =>
    start >= first && end <= size ? tail.subarray(start - first, end - first) : readExactly(source, start, end);
  if (size < TRAILER_BYTES || !tail.subarray(-MAGIC.length).equals(MAGIC)) {
    throw new Error("it is not a Parquet file, or is cut short");
  }
  const length = tail.readUInt32LE(tail.length - TRAILER_BYTES) + TRAILER_BYTES;
  return { footer: await read(size - length, size), read };
}
