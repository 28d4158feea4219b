import { type Column, ColumnBuilder } from "./column.js";
import { encodeRows } from "./row-encoding.js";

const LARGE_BATCH_BYTES = 64 * 2 ** 10;

/** From this many bytes a row travels alone, and is not copied on its way. */
export const LARGE_ROW = 4 * 2 ** 20;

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

  /**
   * For an empty builder: makes room at once for `size` bytes of rows like `sample`, unless that is so small that no
   * more may come. Growing by steps copies the rows, and each step brings a full garbage collection nearer.
   */
  expect(sample: Batch, size: number): void {
    if (sizeOf(sample) < LARGE_BATCH_BYTES) return;
    const rows = (rowsOf(sample) * size) / sizeOf(sample);
    for (const [index, column] of sample.entries()) this.columns[index].expect(column, rows);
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

  release(): void {
    for (const column of this.columns) column.release();
  }

  clear(): void {
    for (const column of this.columns) column.clear();
  }
}
