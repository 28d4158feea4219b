/** Parquet's bit packing, of values of up to 16 bits. Unpacked, each takes `size` bytes: one or four. */

export function packBits(values: usize, size: u32, count: u32, bitWidth: u32, packed: usize): void {
  let pending: u32 = 0;
  for (let i: u32 = 0, bits: u32 = 0; i < count; i++) {
    pending |= (size === 1 ? u32(load<u8>(values + i)) : load<u32>(values + (i << 2))) << bits;
    // The bytes that are not full yet are written again with the next value.
    store<u32>(packed, pending);
    bits += bitWidth;
    packed += bits >> 3;
    pending >>= bits & ~7;
    bits &= 7;
  }
}

export function unpackBits(packed: usize, bitWidth: u32, count: u32, size: u32, values: usize): void {
  for (let i: u32 = 0, bit: u64 = 0; i < count; i++, bit += bitWidth) {
    const value = (load<u32>(packed + usize(bit >> 3)) >> u32(bit & 7)) & ((1 << bitWidth) - 1);
    store<u32>(values + i * size, value);
  }
}
