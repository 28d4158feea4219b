/** Each writes two words to `found`: the rows with the least and the greatest value. `first` is the first that is not null. */
import { head, setWord, word } from "./cells";

function extremes<T extends number>(cells: usize, offsets: usize, rows: u32, first: u32, found: usize): void {
  let least = load<T>(cells + word(offsets, first));
  let most = least;
  setWord(found, 0, first);
  setWord(found, 1, first);
  for (let row = first + 1; row < rows; row++) {
    if (word(offsets, row) === word(offsets, row + 1)) continue;
    const value = load<T>(cells + word(offsets, row));
    if (value < least) {
      least = value;
      setWord(found, 0, row);
    } else if (value > most) {
      most = value;
      setWord(found, 1, row);
    }
  }
}

export function int32Extremes(cells: usize, offsets: usize, rows: u32, first: u32, found: usize): void {
  extremes<i32>(cells, offsets, rows, first, found);
}

export function int64Extremes(cells: usize, offsets: usize, rows: u32, first: u32, found: usize): void {
  extremes<i64>(cells, offsets, rows, first, found);
}

export function bytesExtremes(cells: usize, offsets: usize, rows: u32, first: u32, found: usize): void {
  setWord(found, 0, first);
  setWord(found, 1, first);
  for (let row = first + 1; row < rows; row++) {
    if (word(offsets, row) === word(offsets, row + 1)) continue;
    const cell = cells + word(offsets, row);
    if (isBelow(cell, cells + word(offsets, word(found, 0)))) setWord(found, 0, row);
    else if (isBelow(cells + word(offsets, word(found, 1)), cell)) setWord(found, 1, row);
  }
}

/** Of two cells that start with their lengths. */
function isBelow(a: usize, b: usize): bool {
  const shared = min(load<u32>(a), load<u32>(b));
  for (let i: u32 = 0; i < shared; i += 8) {
    const left = head(a + 4 + i, shared - i);
    const right = head(b + 4 + i, shared - i);
    if (left !== right) return bswap<u64>(left) < bswap<u64>(right);
  }
  return load<u32>(a) < load<u32>(b);
}
