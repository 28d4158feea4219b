import type { Column } from "../../columnar/column.js";
import { extremes } from "../../columnar/order.js";
import type { ColumnType } from "../../columnar/types.js";

/** A chunk's minimum and maximum, in PLAIN encoding without a length. Long text is truncated to looser bounds. */
export interface Bounds {
  min: Buffer;
  max: Buffer;
}

const LONGEST = 64;
const LAST_CHARACTER = Buffer.from("\u{10ffff}");

export function boundsOf(type: ColumnType, column: Column): Bounds | undefined {
  if (type.kind === "array") return undefined;
  const rows = extremes(type, column);
  if (!rows) return undefined;
  const [min, max] = [column.cell(rows.min), column.cell(rows.max)];
  switch (type.kind) {
    case "string":
      return textBounds(min.subarray(4), max.subarray(4));
    case "binary":
      if (max.length > LONGEST) return undefined;
      return { min: Buffer.from(min.subarray(4, LONGEST)), max: Buffer.from(max.subarray(4)) };
    case "float":
    case "double":
      return floatBounds(Buffer.from(min), Buffer.from(max), column);
    default:
      return { min: Buffer.from(min), max: Buffer.from(max) };
  }
}

/** Text is cut at the start of a character, which takes up to four bytes. */
export function mayBeTruncated(text: Buffer): boolean {
  return text.length > LONGEST - 4;
}

function textBounds(min: Buffer, max: Buffer): Bounds | undefined {
  const cut = prefix(max);
  const next = max.subarray(cut.length, cut.length + 4);
  if (next.equals(LAST_CHARACTER)) return undefined;
  // A prefix sorts before its text, so a maximum needs a character above the one that was cut.
  const above = next.length === 0 ? next : next[0] < 0x7f ? Buffer.of(0x7f) : LAST_CHARACTER;
  return { min: Buffer.from(prefix(min)), max: Buffer.concat([cut, above]) };
}

function prefix(text: Buffer): Buffer {
  let end = Math.min(text.length, LONGEST);
  while ((text[end] & 0xc0) === 0x80) end--;
  return text.subarray(0, end);
}

/** Readers disagree on where NaN sorts, and the log's JSON has no infinity: such chunks get no bounds. */
function floatBounds(min: Buffer, max: Buffer, column: Column): Bounds | undefined {
  const read = (bytes: Buffer, at: number): number =>
    min.length === 4 ? bytes.readFloatLE(at) : bytes.readDoubleLE(at);
  const { data } = column;
  for (let at = 0; at < data.length; at += min.length) if (!Number.isFinite(read(data, at))) return undefined;
  // Some readers order -0 below +0.
  if (read(min, 0) === 0) min[min.length - 1] = 0x80;
  if (read(max, 0) === 0) max[max.length - 1] = 0;
  return { min, max };
}
