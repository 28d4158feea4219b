/**
 * Definition and repetition levels, as one run of Parquet's RLE and bit-packing hybrid, after its length.
 * https://parquet.apache.org/docs/file-format/data-pages/encodings/#RLE
 */

export function packBits(values: Uint8Array, bitWidth: 1 | 2): Buffer {
  const packed = Buffer.alloc(Math.ceil(values.length / 8) * bitWidth);
  for (let i = 0, bit = 0; i < values.length; i++, bit += bitWidth) packed[bit >> 3] |= values[i] << (bit & 7);
  return packed;
}

export function unpackBits(packed: Uint8Array, count: number, bitWidth: 1 | 2): Uint8Array {
  const values = new Uint8Array(count);
  const mask = (1 << bitWidth) - 1;
  for (let i = 0, bit = 0; i < count; i++, bit += bitWidth) values[i] = (packed[bit >> 3] >> (bit & 7)) & mask;
  return values;
}

export function encodeLevels(levels: Uint8Array, bitWidth: 1 | 2): Buffer {
  if (Buffer.compare(levels.subarray(1), levels.subarray(0, -1)) === 0) return encodeRun(levels[0], levels.length);
  return withLength(Math.ceil(levels.length / 8) * 2 + 1, packBits(levels, bitWidth));
}

export function encodeRun(level: number, count: number): Buffer {
  return withLength(count * 2, Uint8Array.of(level));
}

function withLength(header: number, body: Uint8Array): Buffer {
  const encoded = Buffer.concat([new Uint8Array(4), varint(header), body]);
  encoded.writeUInt32LE(encoded.length - 4);
  return encoded;
}

export function decodeLevels(page: Buffer, count: number, bitWidth: 1 | 2): { levels: Uint8Array; rest: Buffer } {
  const end = 4 + page.readUInt32LE(0);
  const repeated = (page[4] & 1) === 0;
  const header = varint(repeated ? count * 2 : Math.ceil(count / 8) * 2 + 1);
  const body = 4 + header.length;
  if (!page.subarray(4, body).equals(header)) throw new Error("a page's levels do not match its values");
  const levels = repeated ? new Uint8Array(count).fill(page[body]) : unpackBits(page.subarray(body), count, bitWidth);
  return { levels, rest: page.subarray(end) };
}

function varint(value: number): Uint8Array {
  const bytes: number[] = [];
  for (; value >= 0x80; value >>>= 7) bytes.push((value & 0x7f) | 0x80);
  return Uint8Array.of(...bytes, value);
}
