/**
 * Levels and dictionary indexes, each as a single run of Parquet's RLE and bit-packing hybrid. zstd finds the repeats
 * within a packed run. https://parquet.apache.org/docs/file-format/data-pages/encodings/#RLE
 */

/** A width is at most 16 bits. */
export type Unpacked = Uint8Array | Uint16Array;

export function packBits(values: Unpacked, bitWidth: number): Buffer {
  const packed = Buffer.alloc(Math.ceil(values.length / 8) * bitWidth);
  let word = 0;
  let at = 0;
  for (let i = 0, bits = 0; i < values.length; i++) {
    word |= values[i] << bits;
    for (bits += bitWidth; bits >= 8; bits -= 8) {
      packed[at++] = word;
      word >>>= 8;
    }
  }
  if (at < packed.length) packed[at] = word;
  return packed;
}

export function unpackBits<T extends Unpacked>(packed: Uint8Array, values: T, bitWidth: number): T {
  const mask = (1 << bitWidth) - 1;
  for (let i = 0, word = 0, bits = 0, at = 0; i < values.length; i++) {
    for (; bits < bitWidth; bits += 8) word |= packed[at++] << bits;
    values[i] = word & mask;
    word >>>= bitWidth;
    bits -= bitWidth;
  }
  return values;
}

/** `count` times a value of at most 8 bits. */
export function repeatedRun(value: number, count: number): Buffer {
  return Buffer.concat([repeatedHeader(count), Uint8Array.of(value)]);
}

export function encodeRun(values: Unpacked, bitWidth: number): Buffer {
  if (bitWidth <= 8 && isConstant(values)) return repeatedRun(values[0], values.length);
  return Buffer.concat([packedHeader(values.length), packBits(values, bitWidth)]);
}

export function isRepeatedRun(run: Buffer): boolean {
  return (run[0] & 1) === 0;
}

/** Fills `values`. */
export function decodeRun<T extends Unpacked>(run: Buffer, values: T, bitWidth: number): T {
  const repeated = isRepeatedRun(run);
  const header = repeated ? repeatedHeader(values.length) : packedHeader(values.length);
  const body = run.subarray(header.length);
  const size = repeated ? 1 : Math.ceil(values.length / 8) * bitWidth;
  if (!run.subarray(0, header.length).equals(header) || body.length !== size) {
    throw new Error("a page's levels or indexes do not match its values");
  }
  return repeated ? (values.fill(body[0]) as T) : unpackBits(body, values, bitWidth);
}

/** In a page, levels come after their length. */
export function withLength(run: Buffer): Buffer {
  const levels = Buffer.concat([new Uint8Array(4), run]);
  levels.writeUInt32LE(run.length);
  return levels;
}

/** The levels are a `Buffer`, whose `includes` is many times as fast as that of other arrays. */
export function decodeLevels(page: Buffer, count: number, bitWidth: number): { levels: Buffer; rest: Buffer } {
  const end = 4 + page.readUInt32LE(0);
  return { levels: decodeRun(page.subarray(4, end), Buffer.alloc(count), bitWidth), rest: page.subarray(end) };
}

/** Values are all equal if their bytes equal themselves shifted by one value. */
function isConstant({ buffer, byteOffset, byteLength, BYTES_PER_ELEMENT: size }: Unpacked): boolean {
  const bytes = Buffer.from(buffer, byteOffset, byteLength);
  return bytes.subarray(size).equals(bytes.subarray(0, -size));
}

function repeatedHeader(count: number): Uint8Array {
  return varint(count * 2);
}

function packedHeader(count: number): Uint8Array {
  return varint(Math.ceil(count / 8) * 2 + 1);
}

function varint(value: number): Uint8Array {
  const bytes: number[] = [];
  for (; value >= 0x80; value >>>= 7) bytes.push((value & 0x7f) | 0x80);
  return Uint8Array.of(...bytes, value);
}
