/**
 * Writing data files into a transaction: new rows (here), or an edited copy of an old file (rewrite.ts).
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#add-file-and-remove-file
 */

import {
  type Batch,
  BatchBuilder,
  combine,
  LARGE_ROW,
  pick,
  rowsOf,
  rowsWhere,
  sizeOf,
  slices,
} from "../../columnar/batch.js";
import { caseClasses, isInByteOrder } from "../../columnar/case-classes.js";
import { CellIndex } from "../../columnar/cell-index.js";
import { Column, evenOffsets } from "../../columnar/column.js";
import { textAt } from "../../columnar/values.js";
import { type Chunk, encodeChunk } from "../../parquet/native/chunk.js";
import { TemporaryFile } from "../../storage/temporary-file.js";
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
import { Spill } from "./spill.js";

/** Partitions are written directly while they number no more than this, and have no more columns than this in all. */
const MOST_OPEN_PARTITIONS = 64;
const MOST_OPEN_COLUMNS = 2048;

/** An open partition gives up its place once this much has gone to others, as when rows come sorted by partition. */
const IDLE_BYTES = 8 * 2 ** 20;

/** Of each other partition, twice the size of a file is gathered before it is written, within these limits. */
const FEWEST_SPILLED_BYTES = 4 * 2 ** 20;
const MOST_SPILLED_BYTES = 32 * 2 ** 20;

interface Output {
  buffer: BatchBuilder;
  files: FileSequence;
  /** How much had been written when it last took a row. */
  lastUsed: number;
}

interface Partition {
  values: PartitionValues;
}

/** Sorts rows into their partitions and writes them in the order given, in memory that does not grow with either. */
export class RowWriter {
  readonly #transaction: Transaction;
  readonly #layout: Layout;
  readonly #kind: FileKind;
  readonly #stored: number[];
  readonly #partitions = new Map<string, Partition>();
  /** The rows of the other partitions go through the spill. */
  readonly #open = new Map<Partition, Output>();
  readonly #spill: Spill<Partition>;
  readonly #bufferBytes: number;
  #spare: BatchBuilder | undefined;
  /** Whether keys have come in a collation's order, and not in that of their bytes. */
  #isCollated = false;
  #buffered = 0;
  #written = 0;

  constructor(transaction: Transaction, layout: Layout, memory = memoryBudget(), kind: FileKind = "data") {
    this.#bufferBytes = memory.partitions;
    this.#transaction = transaction;
    this.#layout = layout;
    this.#kind = kind;
    this.#stored = storedIndexes(layout);
    const spilledBytes = Math.min(MOST_SPILLED_BYTES, Math.max(FEWEST_SPILLED_BYTES, 2 * layout.fileSize));
    const file = new TemporaryFile();
    transaction.onDiscard(() => file.close());
    this.#spill = new Spill(this.#stored.length, spilledBytes, file);
  }

  /** `batch` has every column of the layout. It is not used after this resolves. */
  async write(batch: Batch): Promise<void> {
    for (const slice of slices(batch, rowGroupBytes(this.#layout, 1, ROW_GROUP_BYTES))) {
      const stored = pick(slice, this.#stored);
      const routed = [...this.#route(slice)];
      for (const { partition, rows, isNew } of routed) {
        if (isNew) await this.#tryToOpen(partition, stored, routed.length);
        const output = this.#open.get(partition);
        if (output) await this.#append(output, stored, rows);
        else this.#spill.add(partition, stored, rows);
      }
      this.#written += sizeOf(slice);
      if (this.#spill.inMemory > this.#bufferBytes / 4) {
        for (const partition of await this.#spill.flush()) await this.#writeSpilled(partition);
      }
      if (this.#buffered > this.#bufferBytes) await this.#flushFullest();
    }
  }

  /** The files are durable once the transaction has settled. */
  async close(): Promise<void> {
    for (const partition of this.#partitions.values()) {
      const output = this.#open.get(partition);
      this.#open.delete(partition);
      await (output ? this.#finish(output) : this.#writeSpilled(partition));
    }
    this.#partitions.clear();
    await this.#spill.close();
  }

  /** `sample` is the batch that brings it, among so many `partitions`. */
  async #tryToOpen(partition: Partition, sample: Batch, partitions: number): Promise<void> {
    const { size } = this.#open;
    if (size >= MOST_OPEN_PARTITIONS || size * this.#stored.length >= MOST_OPEN_COLUMNS) {
      const idle = [...this.#open].find(([, { lastUsed }]) => this.#written - lastUsed > IDLE_BYTES);
      if (!idle) return;
      this.#open.delete(idle[0]);
      await this.#finish(idle[1]);
    }
    const buffer = new BatchBuilder(this.#stored.length);
    const full = rowGroupBytes(this.#layout, rowsOf(sample), sizeOf(sample));
    buffer.expect(sample, Math.min(full, this.#bufferBytes / partitions));
    this.#open.set(partition, this.#outputFor(partition, buffer));
  }

  #outputFor({ values }: Partition, buffer: BatchBuilder): Output {
    return {
      buffer,
      files: new FileSequence(this.#transaction, this.#layout, values, this.#kind),
      lastUsed: this.#written,
    };
  }

  async #writeSpilled(partition: Partition): Promise<void> {
    this.#spare ??= new BatchBuilder(this.#stored.length);
    const output = this.#outputFor(partition, this.#spare);
    for await (const batch of this.#spill.take(partition)) {
      await this.#append(
        output,
        batch,
        rowsWhere(rowsOf(batch), () => true),
      );
    }
    await this.#finish(output);
  }

  async #finish(output: Output): Promise<void> {
    await this.#flush(output);
    if (output.buffer !== this.#spare) output.buffer.release();
    await output.files.close();
  }

  async #append(output: Output, batch: Batch, rows: Uint32Array): Promise<void> {
    const { buffer } = output;
    output.lastUsed = this.#written;
    if (rowsOf(batch) === 1 && sizeOf(batch) >= LARGE_ROW) {
      await this.#flush(output);
      return output.files.add(1, await Promise.all(this.#encode(batch, true)));
    }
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
        await this.#flush(output);
    }
  }

  *#route(batch: Batch): Generator<{ partition: Partition; rows: Uint32Array; isNew: boolean }> {
    const layout = this.#layout;
    const indexes = indexesOf(layout, layout.partitionBy);
    const groupBy = pick(batch, indexes);
    // Current and past rows go to different files.
    if (layout.closedAt && this.#kind === "data")
      groupBy.push(nullFlags(batch[indexesOf(layout, [layout.closedAt])[0]]));
    const [first] = indexesOf(layout, layout.key);
    if (this.#kind === "data" && layout.fields[first]?.type.kind === "string") {
      this.#isCollated ||= !isInByteOrder(batch[first]);
      if (this.#isCollated) groupBy.push(caseClasses(batch[first]));
    }
    const cells = groupBy.length > 0 ? combine(groupBy) : undefined;
    for (const rows of cells ? new CellIndex(cells).groups() : [rowsWhere(rowsOf(batch), () => true)]) {
      const id = cells?.cell(rows[0]).toString("latin1") ?? "";
      let partition = this.#partitions.get(id);
      const isNew = !partition;
      if (!partition) {
        const values: PartitionValues = Object.fromEntries(
          indexes.map((index) => [layout.fields[index].name, this.#partitionValue(batch, index, rows[0])]),
        );
        partition = { values };
        this.#partitions.set(id, partition);
      }
      yield { partition, rows, isNew };
    }
  }

  #partitionValue(batch: Batch, index: number, row: number): string | null {
    const { type } = this.#layout.fields[index];
    const text = textAt(type, batch[index], row) || null;
    return type.kind === "timestamp_ntz" ? (text?.replace("T", " ") ?? null) : text;
  }

  async #flush({ buffer, files }: Output): Promise<void> {
    const { rows, size } = buffer;
    if (rows === 0) return;
    const chunks = this.#encode(buffer.batch());
    buffer.clear();
    this.#buffered -= size;
    await files.add(rows, chunks);
  }

  #encode(batch: Batch, inPlace = false): Promise<Chunk>[] {
    return batch.map((column, index) => encodeChunk(this.#layout.fields[this.#stored[index]].type, column, inPlace));
  }

  async #flushFullest(): Promise<void> {
    for (const output of [...this.#open.values()].sort((a, b) => b.buffer.size - a.buffer.size)) {
      if (this.#buffered <= this.#bufferBytes / 2 && output.buffer.rows > 0) continue;
      // A buffer of ordinary size is used again, since those that are dropped wait long for a full collection.
      const { size } = output.buffer;
      await this.#flush(output);
      if (size === 0 || size > (2 * this.#bufferBytes) / this.#open.size)
        output.buffer = new BatchBuilder(this.#stored.length);
    }
  }
}

function nullFlags(column: Column): Column {
  const flags = new Uint8Array(column.rows).map((_, row) => Number(column.isNull(row)));
  return new Column(flags, evenOffsets(1, column.rows));
}
