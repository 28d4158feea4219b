import { head, setWord, word } from "./cells";

function hash(at: usize, length: u32): u32 {
  let state: u32 = 0;
  for (let i: u32 = 0; i < length; i += 8) {
    const part = head(at + i, length - i);
    state = mix(mix(state ^ u32(part)) ^ u32(part >> 32));
  }
  return state;
}

function mix(value: u32): u32 {
  const product = value * 0x9e3779b1;
  return product ^ (product >> 15);
}

function isSame(cells: usize, offsets: usize, row: u32, other: u32): bool {
  const a = word(offsets, row);
  const b = word(offsets, other);
  const length = word(offsets, row + 1) - a;
  if (length !== word(offsets, other + 1) - b) return false;
  for (let i: u32 = 0; i < length; i += 8)
    if (head(cells + a + i, length - i) !== head(cells + b + i, length - i)) return false;
  return true;
}

/**
 * Numbers the distinct cells as they appear. `numbers` gets each row's, or each of those that is not null, and `firsts`
 * each one's first row. Returns how many there are, or -1 if over `most`. `slots` are `mask + 1` words for a hash
 * table; the first ends up as the count of `numbers`.
 */
export function numberCells(
  cells: usize,
  offsets: usize,
  rows: u32,
  skipsNulls: bool,
  most: u32,
  slots: usize,
  mask: u32,
  numbers: usize,
  firsts: usize,
): i32 {
  memory.fill(slots, 0, 4 * (mask + 1));
  let count: u32 = 0;
  let numbered: u32 = 0;
  for (let row: u32 = 0; row < rows; row++) {
    const length = word(offsets, row + 1) - word(offsets, row);
    if (skipsNulls && length === 0) continue;
    // A column that merges have edited is mostly runs.
    if (row > 0 && isSame(cells, offsets, row, row - 1)) {
      setWord(numbers, numbered, word(numbers, numbered - 1));
      numbered++;
      continue;
    }
    // A slot holds a number plus one, or zero if it is free.
    let slot = hash(cells + word(offsets, row), length) & mask;
    while (word(slots, slot) !== 0 && !isSame(cells, offsets, row, word(firsts, word(slots, slot) - 1)))
      slot = (slot + 1) & mask;
    if (word(slots, slot) === 0) {
      if (count === most) return -1;
      setWord(firsts, count++, row);
      setWord(slots, slot, count);
    }
    setWord(numbers, numbered++, word(slots, slot) - 1);
  }
  setWord(slots, 0, numbered);
  return count;
}

/** Sorts the rows by their `numbers`, of which there are `count`, into `sorted`. `ends` gets where each one's rows end. */
export function groupRows(numbers: usize, rows: u32, count: u32, sorted: usize, ends: usize): void {
  memory.fill(ends, 0, 4 * count);
  for (let row: u32 = 0; row < rows; row++) setWord(ends, word(numbers, row), word(ends, word(numbers, row)) + 1);
  for (let group: u32 = 0, start: u32 = 0; group < count; group++) {
    const size = word(ends, group);
    setWord(ends, group, start);
    start += size;
  }
  for (let row: u32 = 0; row < rows; row++) {
    const place = word(ends, word(numbers, row));
    setWord(sorted, place, row);
    setWord(ends, word(numbers, row), place + 1);
  }
}
