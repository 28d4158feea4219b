import { type Batch, BatchBuilder } from "../../columnar/batch.js";
import { ColumnBuilder, copyBytes, viewOf } from "../../columnar/column.js";
import type { TemporaryFile } from "../../storage/temporary-file.js";
import { ROW_GROUP_BYTES } from "../schema/layout.js";

/** One partition's rows, each cell after its length: the earlier ones on disk, the later ones in memory. */
interface Queue {
  /** Where its part of the file starts, once it has one. It fills and empties that part in turn. */
  position?: number;
  onDisk: number;
  inMemory: ColumnBuilder;
}

/**
 * Gathers the rows of very many partitions in a temporary file, until a partition has enough for a data file. Keeping
 * them all open instead takes a buffer for each column of each, and makes row groups too small to be worth their footers.
 */
export class Spill<Partition> {
  /** Bytes that `flush` would free. */
  inMemory = 0;
  readonly #columns: number;
  readonly #partitionBytes: number;
  readonly #file: TemporaryFile;
  readonly #queues = new Map<Partition, Queue>();
  #decoded: BatchBuilder | undefined;

  constructor(columns: number, partitionBytes: number, file: TemporaryFile) {
    this.#file = file;
    this.#columns = columns;
    this.#partitionBytes = partitionBytes;
  }

  add(partition: Partition, batch: Batch, rows: Uint32Array): void {
    const queue = this.#queues.get(partition) ?? { onDisk: 0, inMemory: new ColumnBuilder() };
    this.#queues.set(partition, queue);
    const out = queue.inMemory;
    const before = out.length;
    for (const row of rows) {
      for (const { view, offsets } of batch) {
        const length = offsets[row + 1] - offsets[row];
        const at = out.reserve(4 + length);
        out.view.setUint32(at, length, true);
        copyBytes(view, offsets[row], length, out.view, at + 4);
      }
    }
    this.inMemory += out.length - before;
  }

  /** Moves rows to the disk, except those of the partitions that it returns: these are full, and must be taken. */
  async flush(): Promise<Partition[]> {
    const full: Partition[] = [];
    for (const [partition, queue] of this.#queues) {
      const { bytes, length } = queue.inMemory;
      if (queue.onDisk + length > this.#partitionBytes) full.push(partition);
      else if (length > 0) {
        queue.position ??= this.#file.allocate(this.#partitionBytes);
        await this.#file.write(queue.position + queue.onDisk, bytes.subarray(0, length));
        queue.onDisk += length;
        queue.inMemory = new ColumnBuilder();
        this.inMemory -= length;
      }
    }
    return full;
  }

  /** Removes a partition's rows, and gives them in the order that they came. */
  async *take(partition: Partition): AsyncGenerator<Batch> {
    const queue = this.#queues.get(partition);
    if (!queue) return;
    const stored = await this.#file.read(queue.position ?? 0, queue.onDisk);
    const { bytes, length } = queue.inMemory;
    Object.assign(queue, { onDisk: 0, inMemory: new ColumnBuilder() });
    this.inMemory -= length;
    yield* this.#decode(stored);
    yield* this.#decode(bytes.subarray(0, length));
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  *#decode(bytes: Buffer): Generator<Batch> {
    const view = viewOf(bytes);
    this.#decoded ??= new BatchBuilder(this.#columns);
    for (let at = 0; at < bytes.length; ) {
      this.#decoded.clear();
      for (const end = Math.min(bytes.length, at + ROW_GROUP_BYTES / 8); at < end; ) {
        for (const column of this.#decoded.columns) {
          const length = view.getUint32(at, true);
          const to = column.reserve(length);
          copyBytes(view, at + 4, length, column.view, to);
          column.endCell();
          at += 4 + length;
        }
      }
      yield this.#decoded.batch();
    }
  }
}
