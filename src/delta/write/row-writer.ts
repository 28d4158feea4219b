/**
 * Writing data files into a transaction: new rows (here), or an edited copy of an old file (rewrite.ts).
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#add-file-and-remove-file
 */

import { type Batch, BatchBuilder, combine, pick, rowsOf, rowsWhere, slices } from "../../columnar/batch.js";
import { CellIndex } from "../../columnar/cell-index.js";
import { Column, evenOffsets } from "../../columnar/column.js";
import { textAt } from "../../columnar/values.js";
import { encodeChunk } from "../../parquet/native/chunk.js";
import type { PartitionValues } from "../log/actions.js";
import {
  indexesOf,
  type Layout,
  ROW_GROUP_BYTES,
  rowGroupBytes,
  storedIndexes,
  VECTOR_ROWS,
} from "../schema/layout.js";
import type { Transaction } from "../transaction.js";
import { type FileKind, FileSequence } from "./file-sequence.js";
import { memoryBudget } from "./memory.js";

interface Partition {
  buffer: BatchBuilder;
  files: FileSequence;
}

/** Sorts rows into their partitions and writes them in the order given. */
export class RowWriter {
  readonly #transaction: Transaction;
  readonly #layout: Layout;
  readonly #kind: FileKind;
  readonly #stored: number[];
  readonly #partitions = new Map<string, Partition>();
  readonly #bufferBytes: number;
  #buffered = 0;

  constructor(transaction: Transaction, layout: Layout, memory = memoryBudget(), kind: FileKind = "data") {
    this.#bufferBytes = memory.partitions;
    this.#transaction = transaction;
    this.#layout = layout;
    this.#kind = kind;
    this.#stored = storedIndexes(layout);
  }

  /** `batch` has every column of the layout. It is not used after this resolves. */
  async write(batch: Batch): Promise<void> {
    for (const slice of slices(batch, ROW_GROUP_BYTES)) {
      const stored = pick(slice, this.#stored);
      for (const { partition, rows } of this.#route(slice)) await this.#append(partition, stored, rows);
      if (this.#buffered > this.#bufferBytes) await this.#flushFullest();
    }
  }

  /** The files are durable once the transaction has settled. */
  async close(): Promise<void> {
    for (const partition of this.#partitions.values()) {
      await this.#flush(partition);
      await partition.files.close();
    }
    this.#partitions.clear();
  }

  async #append(partition: Partition, batch: Batch, rows: Uint32Array): Promise<void> {
    const { buffer } = partition;
    const most = this.#layout.deletionVectors ? VECTOR_ROWS : Number.POSITIVE_INFINITY;
    for (let done = 0; done < rows.length; ) {
      const next = rows.subarray(done, Math.min(rows.length, done + most - buffer.rows));
      const before = buffer.size;
      if (next.length === rowsOf(batch)) buffer.append(batch);
      else buffer.appendRows(batch, next);
      this.#buffered += buffer.size - before;
      done += next.length;
      const { size } = buffer;
      if (size >= 0.9 * rowGroupBytes(this.#layout, buffer.rows, size) || buffer.rows >= most)
        await this.#flush(partition);
    }
  }

  *#route(batch: Batch): Generator<{ partition: Partition; rows: Uint32Array }> {
    const layout = this.#layout;
    const indexes = indexesOf(layout, layout.partitionBy);
    const groupBy = pick(batch, indexes);
    // Current and past rows go to different files.
    if (layout.closedAt && this.#kind === "data")
      groupBy.push(nullFlags(batch[indexesOf(layout, [layout.closedAt])[0]]));
    const cells = groupBy.length > 0 ? combine(groupBy) : undefined;
    for (const rows of cells ? new CellIndex(cells).groups() : [rowsWhere(rowsOf(batch), () => true)]) {
      const id = cells?.cell(rows[0]).toString("latin1") ?? "";
      let partition = this.#partitions.get(id);
      if (!partition) {
        const values: PartitionValues = Object.fromEntries(
          indexes.map((index) => [layout.fields[index].name, this.#partitionValue(batch, index, rows[0])]),
        );
        const files = new FileSequence(this.#transaction, layout, values, this.#kind);
        partition = { buffer: new BatchBuilder(this.#stored.length), files };
        this.#partitions.set(id, partition);
      }
      yield { partition, rows };
    }
  }

  #partitionValue(batch: Batch, index: number, row: number): string | null {
    const { type } = this.#layout.fields[index];
    const text = textAt(type, batch[index], row) || null;
    return type.kind === "timestamp_ntz" ? (text?.replace("T", " ") ?? null) : text;
  }

  async #flush({ buffer, files }: Partition): Promise<void> {
    const { rows, size } = buffer;
    if (rows === 0) return;
    const chunks = buffer
      .batch()
      .map((column, index) => encodeChunk(this.#layout.fields[this.#stored[index]].type, column));
    buffer.clear();
    this.#buffered -= size;
    await files.add(rows, chunks);
  }

  async #flushFullest(): Promise<void> {
    for (const partition of [...this.#partitions.values()].sort((a, b) => b.buffer.size - a.buffer.size)) {
      if (this.#buffered <= this.#bufferBytes / 2 && partition.buffer.rows > 0) continue;
      await this.#flush(partition);
      partition.buffer = new BatchBuilder(this.#stored.length);
    }
  }
}

function nullFlags(column: Column): Column {
  const flags = new Uint8Array(column.rows).map((_, row) => Number(column.isNull(row)));
  return new Column(flags, evenOffsets(1, column.rows));
}
