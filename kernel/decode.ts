/**
 * One field of each row of a binary COPY, into a column. `starts` has the field's place in each row, from `wire`, and
 * `next` gets that of the field after it. Each returns false if it meets a value that needs more care.
 */
import { copy, setWord, word } from "./cells";

const NEGATIVE: u32 = 0x4000;

function int32At(at: usize): i32 {
  return bswap<i32>(load<i32>(at));
}

function digitAt(at: usize): u32 {
  return (u32(load<u8>(at)) << 8) | load<u8>(at + 1);
}

/** The length of the row's field, which is negative for a null. It also notes where the next field starts. */
function enter(wire: usize, starts: usize, next: usize, row: u32): i32 {
  const length = int32At(wire + word(starts, row));
  setWord(next, row, word(starts, row) + 4 + max(length, 0));
  return length;
}

export function decodeBooleans(wire: usize, starts: usize, next: usize, rows: u32, cells: usize, offsets: usize): bool {
  for (let row: u32 = 0, to: u32 = 0; row < rows; row++) {
    if (enter(wire, starts, next, row) >= 0) store<u8>(cells + to++, load<u8>(wire + word(starts, row) + 4));
    setWord(offsets, row + 1, to);
  }
  return true;
}

/** Takes values from `least` to `most`, and adds `shift`. */
export function decodeInt32s(
  wire: usize,
  starts: usize,
  next: usize,
  rows: u32,
  cells: usize,
  offsets: usize,
  shift: i32,
  least: i32,
  most: i32,
): bool {
  for (let row: u32 = 0, to: u32 = 0; row < rows; row++) {
    if (enter(wire, starts, next, row) >= 0) {
      const value = int32At(wire + word(starts, row) + 4);
      if (value < least || value > most) return false;
      store<i32>(cells + to, value + shift);
      to += 4;
    }
    setWord(offsets, row + 1, to);
  }
  return true;
}

export function decodeInt64s(
  wire: usize,
  starts: usize,
  next: usize,
  rows: u32,
  cells: usize,
  offsets: usize,
  shift: i64,
  least: i64,
  most: i64,
): bool {
  for (let row: u32 = 0, to: u32 = 0; row < rows; row++) {
    if (enter(wire, starts, next, row) >= 0) {
      const value = bswap<i64>(load<i64>(wire + word(starts, row) + 4));
      if (value < least || value > most) return false;
      store<i64>(cells + to, value + shift);
      to += 8;
    }
    setWord(offsets, row + 1, to);
  }
  return true;
}

export function decodeBytes(wire: usize, starts: usize, next: usize, rows: u32, cells: usize, offsets: usize): bool {
  for (let row: u32 = 0, to: u32 = 0; row < rows; row++) {
    const length = enter(wire, starts, next, row);
    if (length >= 0) {
      store<i32>(cells + to, length);
      copy(cells + to + 4, wire + word(starts, row) + 4, length);
      to += 4 + length;
    }
    setWord(offsets, row + 1, to);
  }
  return true;
}

/** Into `width` bytes, as whole units of the `scale`. Takes those of up to 18 digits that need no rounding, below `limit`. */
export function decodeDecimals(
  wire: usize,
  starts: usize,
  next: usize,
  rows: u32,
  cells: usize,
  offsets: usize,
  width: u32,
  scale: i32,
  limit: i64,
): bool {
  for (let row: u32 = 0, to: u32 = 0; row < rows; row++) {
    if (enter(wire, starts, next, row) >= 0) {
      // A count, a weight, a sign and a scale, then digits in base 10,000.
      const at = wire + word(starts, row) + 4;
      const count = i32(digitAt(at));
      const sign = digitAt(at + 4);
      let shift = 4 * (i32(i16(digitAt(at + 2))) + 1 - count) + scale;
      if (sign > NEGATIVE || count > 4 || 4 * count + shift > 18 || shift < -3) return false;
      let units: i64 = 0;
      for (let i = 0; i < count; i++) units = units * 10_000 + digitAt(at + 8 + 2 * i);
      for (; shift > 0; shift--) units *= 10;
      for (; shift < 0; shift++) {
        if (units % 10 !== 0) return false;
        units /= 10;
      }
      if (units >= limit) return false;
      // The next cell overwrites what a narrow one leaves over.
      store<i64>(cells + to, sign === NEGATIVE ? -units : units);
      to += width;
    }
    setWord(offsets, row + 1, to);
  }
  return true;
}
