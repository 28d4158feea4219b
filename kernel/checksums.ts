import { copy, word } from "./cells";

export declare function xxh64(start: usize, length: u32, seed: u64): u64;

/**
 * Hashes each row's encoding, which it builds at `scratch`. `columns` holds the two addresses of each column. The nulls
 * that end a row are left out, except in its first `kept` columns.
 */
export function checksums(columns: usize, count: u32, kept: u32, rows: u32, scratch: usize, sums: usize): void {
  for (let row: u32 = 0; row < rows; row++) {
    let at = scratch;
    let end = scratch;
    for (let column: u32 = 0; column < count; column++) {
      const offsets = word(columns, 2 * column + 1);
      const start = word(offsets, row);
      const length = word(offsets, row + 1) - start;
      store<u8>(at, length > 0 ? 1 : 0);
      copy(at + 1, word(columns, 2 * column) + start, length);
      at += 1 + length;
      if (length > 0 || column < kept) end = at;
    }
    store<u64>(sums + (row << 3), xxh64(scratch, u32(end - scratch), 0));
  }
}
