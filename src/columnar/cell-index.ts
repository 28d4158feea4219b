import type { Column } from "./column.js";

export const ABSENT = -1;

/** A hash table from a column's cells to its rows, kept off the JavaScript heap. */
export class CellIndex {
  /** For each row, the first row with the same cell. */
  readonly firsts: Uint32Array;
  readonly #column: Column;
  /** Pairs: a row's number plus one (zero marks a free slot), then its hash, which saves most comparisons of cells. */
  readonly #slots: Int32Array;
  /** Set at each indexed cell's `markOf`. With few cells, that rules out most others for less than their hash costs. */
  #marks: Uint8Array | undefined;

  constructor(column: Column) {
    this.#column = column;
    this.#slots = new Int32Array(2 * 2 ** Math.ceil(Math.log2(1.5 * column.rows + 2)));
    this.firsts = new Uint32Array(column.rows);
    for (let row = 0; row < column.rows; row++) {
      const hash = hashCell(column, row);
      const slot = this.#slotOf(hash, column, row);
      if (this.#slots[slot] === 0) {
        this.#slots[slot] = row + 1;
        this.#slots[slot + 1] = hash;
      }
      this.firsts[row] = this.#slots[slot] - 1;
    }
  }

  /** The first indexed row whose cell equals that of `column` at `row`, or `ABSENT`. */
  find(column: Column, row: number): number {
    return this.#slots[this.#slotOf(hashCell(column, row), column, row)] - 1;
  }

  /** The first row of `column` from `start` on whose cell is indexed; else its number of rows. */
  nextFound(column: Column, start: number): number {
    this.#marks ??= marksOf(this.#column);
    let row = nextMarked(this.#marks, column, start);
    while (row < column.rows && this.find(column, row) === ABSENT) row = nextMarked(this.#marks, column, row + 1);
    return row;
  }

  /** The rows of each distinct cell, in order. */
  groups(): Uint32Array[] {
    const { firsts } = this;
    const cursors = new Uint32Array(firsts.length);
    for (let row = 0; row < firsts.length; row++) cursors[firsts[row]]++;
    const rows = new Uint32Array(firsts.length);
    const groups: Uint32Array[] = [];
    for (let row = 0, used = 0; row < firsts.length; row++) {
      if (firsts[row] === row) {
        const count = cursors[row];
        groups.push(rows.subarray(used, used + count));
        cursors[row] = used;
        used += count;
      }
      rows[cursors[firsts[row]]++] = row;
    }
    return groups;
  }

  #slotOf(hash: number, column: Column, row: number): number {
    const slots = this.#slots;
    const mask = slots.length - 2;
    for (let slot = hash & mask; ; slot = (slot + 2) & mask) {
      if (slots[slot] === 0) return slot;
      if (slots[slot + 1] === hash && this.#column.sameCell(slots[slot] - 1, column, row)) return slot;
    }
  }
}

function markOf(view: DataView, start: number, end: number): number {
  if (end - start < 4) return 0;
  return Math.imul((view.getInt32(start, true) << 1) ^ view.getInt32(end - 4, true), 0x9e3779b1) >>> 16;
}

function marksOf({ view, offsets, rows }: Column): Uint8Array {
  const marks = new Uint8Array(2 ** 16);
  for (let row = 0; row < rows; row++) marks[markOf(view, offsets[row], offsets[row + 1])] = 1;
  return marks;
}

function nextMarked(marks: Uint8Array, { view, offsets, rows }: Column, start: number): number {
  let row = start;
  while (row < rows && marks[markOf(view, offsets[row], offsets[row + 1])] === 0) row++;
  return row;
}

export function hashCell({ view, offsets }: Column, row: number): number {
  const end = offsets[row + 1];
  let at = offsets[row];
  let state = 0;
  for (; at + 4 <= end; at += 4) state = mix(state ^ view.getInt32(at, true));
  for (; at < end; at++) state = mix(state ^ view.getUint8(at));
  return mix(state);
}

function mix(value: number): number {
  const product = Math.imul(value, 0x9e3779b1);
  return product ^ (product >>> 15);
}
