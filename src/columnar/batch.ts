import { Column, ColumnBuilder, copyBytes } from "./column.js";

/** Columns of equal length, at least one. A batch that a stream yields is valid until the next is asked for. */
export type Batch = Column[];

export function rowsOf(batch: Batch): number {
  return batch[0].rows;
}

export function sizeOf(batch: Batch): number {
  return batch.reduce((size, column) => size + column.size, 0);
}

export function pick<T>(items: T[], indexes: number[]): T[] {
  return indexes.map((index) => items[index]);
}

/** The row numbers below `count` that pass the test. */
export function rowsWhere(count: number, test: (row: number) => boolean): Uint32Array {
  const rows = new Uint32Array(count);
  let kept = 0;
  for (let row = 0; row < count; row++) if (test(row)) rows[kept++] = row;
  return rows.subarray(0, kept);
}

export function take(batch: Batch, rows: Uint32Array): Batch {
  const builder = new BatchBuilder(batch.length);
  builder.appendRows(batch, rows);
  return builder.batch();
}

export async function* tap(batches: AsyncIterable<Batch>, look: (batch: Batch) => void): AsyncGenerator<Batch> {
  for await (const batch of batches) {
    look(batch);
    yield batch;
  }
}

/** Cuts a batch into slices of at most `limit` bytes; a larger row stands alone. */
export function* slices(batch: Batch, limit: number): Generator<Batch> {
  const total = rowsOf(batch);
  for (let start = 0; start < total; ) {
    let end = total;
    let slice = batch.map((column) => column.slice(start, end));
    while (end - start > 1 && sizeOf(slice) > limit) {
      end = start + Math.max(1, Math.floor(((end - start) * limit) / sizeOf(slice)));
      slice = batch.map((column) => column.slice(start, end));
    }
    yield slice;
    start = end;
  }
}

/**
 * One cell a row: for each column, a byte that is 0 for null and 1 otherwise, then that column's cell.
 * The result lies at the start of what `allocate` gives.
 */
export function encodeRows(batch: Batch, allocate: (size: number) => Uint8Array = Buffer.allocUnsafe): Column {
  const rows = rowsOf(batch);
  const offsets = new Uint32Array(rows + 1);
  const fixed = batch.reduce((size, column) => size + 1 + column.evenWidth, 0);
  for (let row = 1; row <= rows; row++) offsets[row] = row * fixed;
  for (const column of batch) if (column.evenWidth === 0) addLengths(column.offsets, offsets);
  const encoded = new Column(allocate(offsets[rows]), offsets);
  const cursors = offsets.slice(0, rows);
  for (const column of batch) {
    if (column.evenWidth === 4 || column.evenWidth === 8) scatterNumbers(column, encoded.view, cursors);
    else scatter(column, encoded.view, cursors);
  }
  return encoded;
}

function addLengths(from: Uint32Array, offsets: Uint32Array): void {
  const base = from[0];
  for (let row = 1; row < offsets.length; row++) offsets[row] += from[row] - base;
}

function scatterNumbers({ view, offsets, evenWidth }: Column, target: DataView, cursors: Uint32Array): void {
  for (let row = 0, from = offsets[0]; row < cursors.length; row++, from += evenWidth) {
    const at = cursors[row];
    target.setUint8(at, 1);
    target.setInt32(at + 1, view.getInt32(from, true), true);
    if (evenWidth === 8) target.setInt32(at + 5, view.getInt32(from + 4, true), true);
    cursors[row] = at + 1 + evenWidth;
  }
}

function scatter({ view, offsets }: Column, target: DataView, cursors: Uint32Array): void {
  for (let row = 0; row < cursors.length; row++) {
    const length = offsets[row + 1] - offsets[row];
    const at = cursors[row];
    target.setUint8(at, length === 0 ? 0 : 1);
    copyBytes(view, offsets[row], length, target, at + 1);
    cursors[row] = at + 1 + length;
  }
}

/** One cell a row, equal exactly where the rows are equal. */
export function combine(batch: Batch): Column {
  return batch.length === 1 ? batch[0] : encodeRows(batch);
}

export class BatchBuilder {
  readonly columns: ColumnBuilder[];

  constructor(width: number) {
    this.columns = Array.from({ length: width }, () => new ColumnBuilder());
  }

  get rows(): number {
    return this.columns[0].rows;
  }

  get size(): number {
    return this.columns.reduce((size, column) => size + column.size, 0);
  }

  append(batch: Batch): void {
    for (const [index, column] of batch.entries()) this.columns[index].appendRange(column, 0, column.rows);
  }

  appendRows(batch: Batch, rows: Uint32Array): void {
    for (const [index, column] of batch.entries()) this.columns[index].appendRows(column, rows);
  }

  /** Shares the builder's memory, so it is valid until `clear`. */
  batch(): Batch {
    return this.columns.map((column) => column.column());
  }

  clear(): void {
    for (const column of this.columns) column.clear();
  }
}
