/**
 * Rows in memory, between Postgres and Parquet, held by column in Buffers.
 *
 * A column is a run of cells: row `i` is `bytes[offsets[i] .. offsets[i + 1])`, and a null is an empty cell.
 *
 * A cell is the value in Parquet's PLAIN encoding, so `bytes` is a data page as it stands, and moving, comparing
 * and hashing rows need not know their types. Two cells differ from PLAIN: a boolean takes a whole byte, and an
 * array is a 32-bit count followed, for each element, by a byte that says whether it is there and then its value.
 * https://parquet.apache.org/docs/file-format/data-pages/encodings/#PLAIN
 */
import { borrowBuffer, returnBuffer } from "./buffer-pool.js";

export class Column {
  readonly bytes: Buffer;
  readonly view: DataView;
  readonly offsets: Uint32Array;
  readonly rows: number;
  #evenWidth: number | undefined;

  /** `evenWidth` may be given if it is known. */
  constructor(bytes: Uint8Array, offsets: Uint32Array, evenWidth?: number) {
    this.bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.view = viewOf(bytes);
    this.offsets = offsets;
    this.rows = offsets.length - 1;
    this.#evenWidth = evenWidth;
  }

  /** `rows` copies of one cell. */
  static repeat(cell: Uint8Array, rows: number): Column {
    const bytes = cell.length === 0 ? cell : Buffer.allocUnsafe(rows * cell.length).fill(cell);
    return new Column(bytes, evenOffsets(cell.length, rows), cell.length);
  }

  /** The cells' bytes, end to end. */
  get data(): Buffer {
    return this.bytes.subarray(this.offsets[0], this.offsets[this.rows]);
  }

  /** What the column takes in memory. */
  get size(): number {
    return this.offsets[this.rows] - this.offsets[0] + 4 * this.rows;
  }

  /** The size of every cell, or 0 if they differ. Numbers with no null among them have one, and are copied faster. */
  get evenWidth(): number {
    if (this.#evenWidth !== undefined) return this.#evenWidth;
    const { offsets, rows } = this;
    let width = rows > 0 ? offsets[1] - offsets[0] : 0;
    for (let row = 1; row < rows && width > 0; row++) if (offsets[row + 1] - offsets[row] !== width) width = 0;
    this.#evenWidth = width;
    return width;
  }

  isNull(row: number): boolean {
    return this.offsets[row] === this.offsets[row + 1];
  }

  cell(row: number): Buffer {
    return this.bytes.subarray(this.offsets[row], this.offsets[row + 1]);
  }

  /** Shares this column's memory. */
  slice(start: number, end: number): Column {
    return new Column(this.bytes, this.offsets.subarray(start, end + 1), this.#evenWidth || undefined);
  }

  sameCell(row: number, other: Column, otherRow: number): boolean {
    const start = this.offsets[row];
    const otherStart = other.offsets[otherRow];
    const length = this.offsets[row + 1] - start;
    if (length !== other.offsets[otherRow + 1] - otherStart) return false;
    let i = 0;
    for (; i + 4 <= length; i += 4) {
      if (this.view.getInt32(start + i, true) !== other.view.getInt32(otherStart + i, true)) return false;
    }
    for (; i < length; i++) if (this.bytes[start + i] !== other.bytes[otherStart + i]) return false;
    return true;
  }
}

const WIDEST_SCALAR = 16;
const EXPECTED_SLACK = 1.1;
const sharedOffsets: Uint32Array[] = [];

/** The offsets of cells that all have one width. Columns never change theirs, so they can share them. */
export function evenOffsets(width: number, rows: number): Uint32Array {
  const known = sharedOffsets[width] ?? new Uint32Array(0);
  if (known.length > rows) return known.subarray(0, rows + 1);
  const offsets = new Uint32Array(rows + 1);
  offsets.set(known);
  for (let row = known.length; row <= rows; row++) offsets[row] = row * width;
  if (width <= WIDEST_SCALAR) sharedOffsets[width] = offsets;
  return offsets;
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function copyBytes(from: DataView, start: number, length: number, to: DataView, at: number): void {
  // Below this size a loop beats making the views that a native copy needs.
  if (length > 128) copyLong(from, start, length, to, at);
  else if (length < 4) for (let i = 0; i < length; i++) to.setUint8(at + i, from.getUint8(start + i));
  else {
    // The last word may overlap the one before.
    const last = length - 4;
    for (let i = 0; i < last; i += 4) to.setInt32(at + i, from.getInt32(start + i, true), true);
    to.setInt32(at + last, from.getInt32(start + last, true), true);
  }
}

function copyLong(from: DataView, start: number, length: number, to: DataView, at: number): void {
  new Uint8Array(to.buffer, to.byteOffset + at, length).set(
    new Uint8Array(from.buffer, from.byteOffset + start, length),
  );
}

/** Grows a column. To write a cell by hand: `reserve`, write through `view`, then `endCell`. */
export class ColumnBuilder {
  bytes: Buffer;
  view: DataView;
  length = 0;
  rows = 0;
  #offsets: Uint32Array;
  /** While it is not 0, every cell has this size and `#offsets` is not kept, which halves the memory of numbers. */
  #evenWidth = 0;
  #borrowed: Buffer | undefined;

  constructor(bytes = 64, rows = 8) {
    this.bytes = Buffer.allocUnsafe(bytes);
    this.view = viewOf(this.bytes);
    this.#offsets = new Uint32Array(rows + 1);
  }

  get size(): number {
    return this.length + 4 * this.rows;
  }

  /** Adds `count` bytes to the open cell and returns where they start. It may replace `bytes` and `view`. */
  reserve(count: number): number {
    const at = this.length;
    this.length += count;
    if (this.length > this.bytes.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.length, 2 * this.bytes.length));
      this.bytes.copy(larger, 0, 0, at);
      this.#use(larger);
    }
    return at;
  }

  /** For an empty builder: makes room at once for `rows` rows like those of `sample`. */
  expect(sample: Column, rows: number): void {
    this.#borrowed = borrowBuffer(Math.ceil((EXPECTED_SLACK * rows * sample.data.length) / sample.rows));
    this.#use(this.#borrowed);
    if (sample.evenWidth === 0 || sample.evenWidth > WIDEST_SCALAR) this.#reserveRows(Math.ceil(EXPECTED_SLACK * rows));
  }

  /** Empties it, and lets others have the memory that `expect` took. */
  release(): void {
    if (this.#borrowed) returnBuffer(this.#borrowed);
    this.#borrowed = undefined;
    this.#use(Buffer.alloc(0));
    this.clear();
  }

  /** Ends the open cell; it is null if nothing was reserved. */
  endCell(): void {
    if (this.#evenWidth !== 0 || this.rows + 1 === this.#offsets.length) this.#reserveRows(1);
    this.#offsets[++this.rows] = this.length;
  }

  /** Appends the rows from `start` up to `end`. */
  appendRange(column: Column, start: number, end: number): void {
    const from = column.offsets;
    const length = from[end] - from[start];
    const at = this.reserve(length);
    copyBytes(column.view, from[start], length, this.view, at);
    if (end - start === column.rows && this.#staysEven(column, column.rows)) return;
    this.#reserveRows(end - start);
    const shift = at - from[start];
    const [offsets, first] = [this.#offsets, this.rows - start];
    for (let row = start + 1; row <= end; row++) offsets[first + row] = from[row] + shift;
    this.rows += end - start;
  }

  appendRows(column: Column, rows: Uint32Array): void {
    const { view, offsets, evenWidth: width } = column;
    const at = this.reserve(width * rows.length || totalLength(offsets, rows));
    const gather = EVEN_GATHERS[width];
    if (gather && this.#staysEven(column, rows.length)) gather(view, offsets[0], rows, this.view, at);
    else {
      this.#reserveRows(rows.length);
      gatherCells(view, offsets, rows, this.view, at, this.#offsets, this.rows + 1);
      this.rows += rows.length;
    }
  }

  /** The cells so far. The column shares the builder's memory, so it is valid until `clear`. */
  column(): Column {
    const [bytes, width] = [this.bytes.subarray(0, this.length), this.#evenWidth];
    if (width !== 0) return new Column(bytes, evenOffsets(width, this.rows), width);
    return new Column(bytes, this.#offsets.subarray(0, this.rows + 1));
  }

  clear(): void {
    this.length = 0;
    this.rows = 0;
    this.#evenWidth = 0;
  }

  #use(bytes: Buffer): void {
    this.bytes = bytes;
    this.view = viewOf(bytes);
  }

  /** Counts `count` more rows of `column`, if that needs no offsets. */
  #staysEven({ evenWidth }: Column, count: number): boolean {
    if (evenWidth === 0 || evenWidth > WIDEST_SCALAR || (this.rows > 0 && this.#evenWidth !== evenWidth)) return false;
    this.#evenWidth = evenWidth;
    this.rows += count;
    return true;
  }

  /** Makes `#offsets` current, with room for `count` more rows. */
  #reserveRows(count: number): void {
    const needed = this.rows + count + 1;
    if (needed > this.#offsets.length) {
      const larger = new Uint32Array(Math.max(needed, 2 * this.#offsets.length));
      larger.set(this.#offsets);
      this.#offsets = larger;
    }
    if (this.#evenWidth !== 0) this.#offsets.set(evenOffsets(this.#evenWidth, this.rows));
    this.#evenWidth = 0;
  }
}

function totalLength(offsets: Uint32Array, rows: Uint32Array): number {
  let total = 0;
  for (let i = 0; i < rows.length; i++) total += offsets[rows[i] + 1] - offsets[rows[i]];
  return total;
}

/** Also writes where each cell ends into `ends`, from `first` on. */
function gatherCells(
  from: DataView,
  offsets: Uint32Array,
  rows: Uint32Array,
  to: DataView,
  at: number,
  ends: Uint32Array,
  first: number,
): void {
  for (let i = 0; i < rows.length; i++) {
    const start = offsets[rows[i]];
    const length = offsets[rows[i] + 1] - start;
    copyBytes(from, start, length, to, at);
    at += length;
    ends[first + i] = at;
  }
}

type EvenGather = (from: DataView, base: number, rows: Uint32Array, to: DataView, at: number) => void;

/** By the cells' width. Each loop is a function of its own, which V8 compiles early and only once. */
const EVEN_GATHERS: Record<number, EvenGather | undefined> = {
  1(from, base, rows, to, at): void {
    for (let i = 0; i < rows.length; i++) to.setUint8(at + i, from.getUint8(base + rows[i]));
  },
  4(from, base, rows, to, at): void {
    for (let i = 0; i < rows.length; i++) to.setInt32(at + 4 * i, from.getInt32(base + 4 * rows[i], true), true);
  },
  8(from, base, rows, to, at): void {
    for (let i = 0; i < rows.length; i++, at += 8) {
      const start = base + 8 * rows[i];
      to.setInt32(at, from.getInt32(start, true), true);
      to.setInt32(at + 4, from.getInt32(start + 4, true), true);
    }
  },
};
