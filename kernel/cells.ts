/** A column is two addresses: its row `i` is the bytes from `cells + offsets[i]` up to `cells + offsets[i + 1]`. */

export function word(array: usize, index: u32): u32 {
  return load<u32>(array + (index << 2));
}

export function setWord(array: usize, index: u32, value: u32): void {
  store<u32>(array + (index << 2), value);
}

/** It may read and write up to seven bytes more, for which every allocation has room. */
export function copy(to: usize, from: usize, length: u32): void {
  if (length > 128) memory.copy(to, from, length);
  else for (let i: u32 = 0; i < length; i += 8) store<u64>(to + i, load<u64>(from + i));
}

/** Up to eight of the `length` bytes at an address, with zeros after them. */
export function head(at: usize, length: u32): u64 {
  return length >= 8 ? load<u64>(at) : load<u64>(at) & ((u64(1) << (length << 3)) - 1);
}
