import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Batch, BatchBuilder } from "../../columnar/batch.js";
import { ColumnBuilder, copyBytes, viewOf } from "../../columnar/column.js";
import { diskFailure } from "../../storage/local.js";
import { ROW_GROUP_BYTES } from "../schema/layout.js";

/** One partition's rows, each cell after its length: the earlier ones on disk, the later ones in memory. */
interface Queue {
  /** Where its part of the file starts, once it has one. */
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
  readonly #onOpen: () => void;
  readonly #queues = new Map<Partition, Queue>();
  #file: FileHandle | undefined;
  #end = 0;
  #decoded: BatchBuilder | undefined;

  /** After `onOpen`, it holds a file until it is closed. */
  constructor(columns: number, partitionBytes: number, onOpen: () => void) {
    this.#onOpen = onOpen;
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
        await this.#transfer("write", queue, bytes.subarray(0, length), queue.onDisk);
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
    const stored = Buffer.allocUnsafe(queue.onDisk);
    if (stored.length > 0) await this.#transfer("read", queue, stored, 0);
    const { bytes, length } = queue.inMemory;
    Object.assign(queue, { onDisk: 0, inMemory: new ColumnBuilder() });
    this.inMemory -= length;
    yield* this.#decode(stored);
    yield* this.#decode(bytes.subarray(0, length));
  }

  async close(): Promise<void> {
    await this.#file?.close().catch(() => {});
    this.#file = undefined;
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

  /** Each partition has a fixed part of one sparse file, which it fills and empties in turn. */
  async #transfer(direction: "read" | "write", queue: Queue, bytes: Buffer, offset: number): Promise<void> {
    try {
      const file = this.#file ?? (await this.#open());
      if (queue.position === undefined) {
        queue.position = this.#end;
        this.#end += this.#partitionBytes;
      }
      for (let done = 0; done < bytes.length; ) {
        const range = [bytes, done, bytes.length - done, queue.position + offset + done] as const;
        const moved =
          direction === "read" ? (await file.read(...range)).bytesRead : (await file.write(...range)).bytesWritten;
        if (moved === 0) throw new Error("it is truncated");
        done += moved;
      }
    } catch (error) {
      throw diskFailure(`${direction} a temporary file in`, tmpdir(), error);
    }
  }

  async #open(): Promise<FileHandle> {
    const path = join(tmpdir(), `pg2delta-spill-${randomUUID()}`);
    this.#file = await open(path, "wx+", 0o600);
    this.#onOpen();
    // With no name, it is gone even if the process is killed.
    await unlink(path);
    return this.#file;
  }
}
