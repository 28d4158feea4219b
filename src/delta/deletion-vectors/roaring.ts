/**
 * The 64-bit roaring bitmap of deletion vectors, for positions under 2^32. All of it is little-endian.
 * https://github.com/RoaringBitmap/RoaringFormatSpec
 */

const MAGIC = 1681511377;
const WITHOUT_RUNS = 12346;
const WITH_RUNS = 12347;
const LARGEST_ARRAY = 4096;
const BITSET_BYTES = 8192;
/** The magic number, the count of buckets and the first bucket's key come before its 32-bit bitmap. */
const BITMAP_START = 16;

/** `positions` must ascend. */
export function encodeRoaring(positions: Uint32Array): Buffer {
  const containers: Uint32Array[] = [];
  for (let start = 0, end = 1; end <= positions.length; end++) {
    if (positions[end] <= positions[end - 1]) throw new Error("the positions of a deletion vector must ascend");
    if (end < positions.length && positions[end] >>> 16 === positions[start] >>> 16) continue;
    containers.push(positions.subarray(start, end));
    start = end;
  }
  const header = Buffer.alloc(BITMAP_START + 8 + 8 * containers.length);
  header.writeUInt32LE(MAGIC, 0);
  header.writeBigUInt64LE(1n, 4);
  header.writeUInt32LE(WITHOUT_RUNS, BITMAP_START);
  header.writeUInt32LE(containers.length, BITMAP_START + 4);
  let offset = header.length - BITMAP_START;
  const bodies = containers.map((values, index) => {
    const description = BITMAP_START + 8 + 4 * index;
    header.writeUInt16LE(values[0] >>> 16, description);
    header.writeUInt16LE(values.length - 1, description + 2);
    header.writeUInt32LE(offset, description + 4 * containers.length);
    const body = encodeContainer(values);
    offset += body.length;
    return body;
  });
  return Buffer.concat([header, ...bodies]);
}

function encodeContainer(values: Uint32Array): Buffer {
  const dense = values.length > LARGEST_ARRAY;
  const body = Buffer.alloc(dense ? BITSET_BYTES : 2 * values.length);
  values.forEach((value, index) => {
    if (dense) body[(value & 0xffff) >>> 3] |= 1 << (value & 7);
    else body.writeUInt16LE(value & 0xffff, 2 * index);
  });
  return body;
}

export function decodeRoaring(bytes: Buffer, cardinality: number): Uint32Array {
  if (bytes.readUInt32LE(0) !== MAGIC) throw new Error("it is not a roaring bitmap");
  const buckets = bytes.readBigUInt64LE(4);
  if (buckets > 1n || (buckets === 1n && bytes.readUInt32LE(12) !== 0)) throw new Error("it has rows beyond 2^32");
  const positions = new Uint32Array(cardinality);
  const found = buckets === 0n ? 0 : decodeBitmap(bytes.subarray(BITMAP_START), positions);
  if (found !== cardinality) throw new Error(`it holds ${found} rows where the log says ${cardinality}`);
  return positions;
}

/** Fills `positions` and tells how many the bitmap holds. */
function decodeBitmap(bytes: Buffer, positions: Uint32Array): number {
  const hasRuns = bytes.readUInt16LE(0) === WITH_RUNS;
  if (!hasRuns && bytes.readUInt32LE(0) !== WITHOUT_RUNS) throw new Error("it is not a roaring bitmap");
  const count = hasRuns ? bytes.readUInt16LE(2) + 1 : bytes.readUInt32LE(4);
  const descriptions = hasRuns ? 4 + Math.ceil(count / 8) : 8;
  let at = descriptions + count * (hasRuns && count < 4 ? 4 : 8);
  let found = 0;
  for (let index = 0; index < count; index++) {
    const high = bytes.readUInt16LE(descriptions + 4 * index) * 0x10000;
    const size = bytes.readUInt16LE(descriptions + 4 * index + 2) + 1;
    if (hasRuns && (bytes[4 + (index >>> 3)] >>> (index & 7)) & 1) {
      const end = at + 2 + 4 * bytes.readUInt16LE(at);
      for (at += 2; at < end; at += 4) {
        const first = bytes.readUInt16LE(at);
        const last = first + bytes.readUInt16LE(at + 2);
        for (let low = first; low <= last; low++) positions[found++] = high + low;
      }
    } else if (size > LARGEST_ARRAY) {
      for (let low = 0; low < 0x10000; low++) {
        if ((bytes[at + (low >>> 3)] >>> (low & 7)) & 1) positions[found++] = high + low;
      }
      at += BITSET_BYTES;
    } else {
      for (const end = at + 2 * size; at < end; at += 2) positions[found++] = high + bytes.readUInt16LE(at);
    }
  }
  return found;
}
