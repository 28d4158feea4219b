/**
 * A column is a run of cells: row `i` is `bytes[offsets[i] .. offsets[i + 1])`, and a null is an empty cell.
 *
 * A cell is the value in Parquet's PLAIN encoding, so `bytes` is a data page as it stands, and moving, comparing
 * and hashing rows need not know their types. Two cells differ from PLAIN: a boolean takes a whole byte, and an
 * array is a 32-bit count followed, for each element, by a byte that says whether it is there and then its value.
 */
export class Column {
  readonly bytes: Buffer;
  readonly view: DataView;
  readonly offsets: Uint32Array;

  constructor(bytes: Uint8Array, offsets: Uint32Array) {
    this.bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.view = viewOf(bytes);
    this.offsets = offsets;
  }

  /** `rows` copies of one cell. */
  static repeat(cell: Uint8Array, rows: number): Column {
    const offsets = new Uint32Array(rows + 1);
    for (let row = 1; row <= rows; row++) offsets[row] = row * cell.length;
    return new Column(cell.length === 0 ? cell : Buffer.allocUnsafe(rows * cell.length).fill(cell), offsets);
  }

  get rows(): number {
    return this.offsets.length - 1;
  }

  /** The cells' bytes, end to end. */
  get data(): Buffer {
    return this.bytes.subarray(this.offsets[0], this.offsets[this.rows]);
  }

  /** What the column takes in memory. */
  get size(): number {
    return this.offsets[this.rows] - this.offsets[0] + 4 * this.rows;
  }

  isNull(row: number): boolean {
    return this.offsets[row] === this.offsets[row + 1];
  }

  cell(row: number): Buffer {
    return this.bytes.subarray(this.offsets[row], this.offsets[row + 1]);
  }

  /** Shares this column's memory. */
  slice(start: number, end: number): Column {
    return new Column(this.bytes, this.offsets.subarray(start, end + 1));
  }

  sameCell(row: number, other: Column, otherRow: number): boolean {
    const start = this.offsets[row];
    const otherStart = other.offsets[otherRow];
    const length = this.offsets[row + 1] - start;
    if (length !== other.offsets[otherRow + 1] - otherStart) return false;
    for (let i = 0; i < length; i++) if (this.bytes[start + i] !== other.bytes[otherStart + i]) return false;
    return true;
  }
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

interface Memory {
  bytes: Buffer;
  view: DataView;
}

export function copyBytes(from: Memory, start: number, length: number, to: Memory, at: number): void {
  // Below this size a loop beats making the view that a native copy needs.
  if (length > 96) {
    to.bytes.set(new Uint8Array(from.bytes.buffer, from.bytes.byteOffset + start, length), at);
    return;
  }
  const source = from.view;
  const target = to.view;
  let i = 0;
  for (; i + 4 <= length; i += 4) target.setInt32(at + i, source.getInt32(start + i, true), true);
  for (; i < length; i++) target.setUint8(at + i, source.getUint8(start + i));
}

/** Grows a column. To write a cell by hand: `reserve`, write through `view`, then `endCell`. */
export class ColumnBuilder {
  bytes: Buffer;
  view: DataView;
  length = 0;
  rows = 0;
  #offsets: Uint32Array;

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
      const larger = Buffer.allocUnsafe(Math.max(this.length, Math.ceil(this.bytes.length * 1.5)));
      this.bytes.copy(larger, 0, 0, at);
      this.bytes = larger;
      this.view = viewOf(larger);
    }
    return at;
  }

  /** Ends the open cell; it is null if nothing was reserved. */
  endCell(): void {
    if (this.rows + 1 === this.#offsets.length) this.#reserveRows(1);
    this.#offsets[++this.rows] = this.length;
  }

  /** Appends the rows from `start` up to `end`. */
  appendRange(column: Column, start: number, end: number): void {
    const from = column.offsets;
    const length = from[end] - from[start];
    const at = this.reserve(length);
    copyBytes(column, from[start], length, this, at);
    this.#reserveRows(end - start);
    const shift = at - from[start];
    for (let row = start + 1; row <= end; row++) this.#offsets[++this.rows] = from[row] + shift;
  }

  appendRows(column: Column, rows: Uint32Array): void {
    const from = column.offsets;
    let total = 0;
    for (let i = 0; i < rows.length; i++) total += from[rows[i] + 1] - from[rows[i]];
    let at = this.reserve(total);
    this.#reserveRows(rows.length);
    const offsets = this.#offsets;
    for (let i = 0; i < rows.length; i++) {
      const start = from[rows[i]];
      const length = from[rows[i] + 1] - start;
      copyBytes(column, start, length, this, at);
      at += length;
      offsets[this.rows + i + 1] = at;
    }
    this.rows += rows.length;
  }

  /** The cells so far. The column shares the builder's memory, so it is good until `clear`. */
  column(): Column {
    return new Column(this.bytes.subarray(0, this.length), this.#offsets.subarray(0, this.rows + 1));
  }

  clear(): void {
    this.length = 0;
    this.rows = 0;
  }

  #reserveRows(count: number): void {
    const needed = this.rows + count + 1;
    if (needed <= this.#offsets.length) return;
    const larger = new Uint32Array(Math.max(needed, Math.ceil(this.#offsets.length * 1.5)));
    larger.set(this.#offsets);
    this.#offsets = larger;
  }
}
