/**
 * A language's collation puts "ma", "Ma" and "mb" side by side, while statistics compare bytes, so a run of such keys
 * seems to span half of all keys. Parted by the case of their first letters, they span little again.
 */
import { Column, evenOffsets } from "./column.js";

/** A cell of text starts with its length. */
const HEADER = 4;

/** Whether a column of text, with no nulls, ascends by its bytes. */
export function isInByteOrder({ bytes, offsets, rows }: Column): boolean {
  for (let row = 1; row < rows; row++) {
    let [before, at] = [offsets[row - 1] + HEADER, offsets[row] + HEADER];
    while (before < offsets[row] && at < offsets[row + 1] && bytes[before] === bytes[at]) {
      before++;
      at++;
    }
    if (before < offsets[row] && (at === offsets[row + 1] || bytes[before] > bytes[at])) return false;
  }
  return true;
}

/** For each text, one byte that tells the case of the two characters after the prefix that all of them share. */
export function caseClasses({ bytes, offsets, rows }: Column): Column {
  const byteAt = (row: number, place: number): number =>
    offsets[row] + place < offsets[row + 1] ? bytes[offsets[row] + place] : 0;
  let shared = offsets[1] - offsets[0];
  for (let row = 1; row < rows && shared > HEADER; row++) {
    for (let place = HEADER; place < shared; place++) if (byteAt(row, place) !== byteAt(0, place)) shared = place;
  }
  const isUpper = (byte: number): number => Number(byte >= 0x41 && byte <= 0x5a);
  const classes = new Uint8Array(rows).map((_, row) => {
    const first = byteAt(row, shared);
    return first >= 0x80 ? 4 : 2 * isUpper(first) + isUpper(byteAt(row, shared + 1));
  });
  return new Column(classes, evenOffsets(1, rows));
}
