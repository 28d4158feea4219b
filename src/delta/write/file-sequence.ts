import { randomUUID } from "node:crypto";
import type { Field } from "../../columnar/types.js";
import type { Chunk } from "../../parquet/native/chunk.js";
import { ParquetWriter } from "../../parquet/native/writer.js";
import type { PartitionValues } from "../log/actions.js";
import { newDataFile } from "../log/paths.js";
import { ICEBERG_MARK } from "../schema/field-ids.js";
import { VALID_FROM } from "../schema/keep.js";
import { FILE_SUFFIX, type Layout, storedIndexes } from "../schema/layout.js";
import type { Transaction } from "../transaction.js";
import { encodeStatistics } from "./statistics.js";

/** A file is also closed once it decodes to this many times `fileSize`: small as it is, it would be slow to read. */
export const LARGEST_EXPANSION = 16;

export type FileKind = "data" | "changes";

/** Writes the row groups of one partition in order, into as many files as their size calls for. */
export class FileSequence {
  readonly #transaction: Transaction;
  readonly #layout: Layout;
  readonly #fields: Field[];
  readonly #values: PartitionValues;
  readonly #kind: FileKind;
  #current: { writer: ParquetWriter; logPath: string } | undefined;
  #tail: Promise<void> = Promise.resolve();

  constructor(transaction: Transaction, layout: Layout, values: PartitionValues, kind: FileKind = "data") {
    this.#transaction = transaction;
    this.#layout = layout;
    this.#fields = storedIndexes(layout).map((index) => ({ ...layout.fields[index], id: layout.fieldIds?.[index] }));
    this.#values = values;
    this.#kind = kind;
  }

  add(rows: number, chunks: (Chunk | Promise<Chunk>)[]): Promise<void> {
    this.#tail = Promise.all([Promise.all(chunks), this.#tail]).then(async ([ready]) => {
      const { writer } = this.#current ?? this.#open();
      await writer.addRowGroup(rows, ready);
      const { fileSize, deletionVectors } = this.#layout;
      const full = writer.size >= fileSize || writer.decodedSize >= LARGEST_EXPANSION * fileSize;
      if (full || deletionVectors) await this.#closeFile();
    });
    return this.#transaction.track(this.#tail);
  }

  close(): Promise<void> {
    return this.#transaction.track(
      this.#tail.then(() => this.#closeFile()),
      "closes",
    );
  }

  #open(): { writer: ParquetWriter; logPath: string } {
    const [folder, stem] = this.#kind === "data" ? ["", "part"] : ["_change_data/", "cdc"];
    const suffix = this.#layout.fieldIds ? ICEBERG_MARK + FILE_SUFFIX : FILE_SUFFIX;
    const name = [stem, this.#transaction.fileTag, randomUUID()].filter(Boolean).join("-") + suffix;
    const { path, logPath } = newDataFile(this.#layout.partitionBy, this.#values, name);
    const writer = new ParquetWriter(this.#transaction.createFile(folder + path), this.#fields);
    this.#current = { writer, logPath: folder + logPath };
    return this.#current;
  }

  async #closeFile(): Promise<void> {
    if (!this.#current) return;
    const { writer, logPath } = this.#current;
    this.#current = undefined;
    await writer.close();
    const file = { path: logPath, partitionValues: this.#values, size: writer.size };
    const { actions, dataChange } = this.#transaction;
    if (this.#kind === "changes") actions.push({ cdc: { ...file, dataChange: false } });
    else {
      const { key, closedAt, partitionBy } = this.#layout;
      const stats = encodeStatistics(writer.footer, closedAt ? [...key, closedAt, VALID_FROM] : key, partitionBy);
      actions.push({ add: { ...file, modificationTime: Date.now(), dataChange, stats } });
    }
  }
}
