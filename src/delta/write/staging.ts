import { randomUUID } from "node:crypto";
import type { Field } from "../../columnar/types.js";
import type { Chunk } from "../../parquet/native/chunk.js";
import { ParquetWriter } from "../../parquet/native/writer.js";
import type { FileWriter, Storage } from "../../storage/storage.js";
import type { Action, PartitionValues } from "../log/actions.js";
import { newDataFile } from "../log/paths.js";
import type { Layout } from "../schema/layout.js";
import { encodeStatistics } from "./statistics.js";

/** Marks the files whose statistics are ours. */
export const FILE_SUFFIX = ".pg2delta.zstd.parquet";

/** Row groups being compressed or written while the next ones are gathered. */
const ROW_GROUPS_IN_FLIGHT = 8;

/** Rows that compress very well would otherwise make a file that is small but slow to read. */
export const LARGEST_EXPANSION = 16;

export type FileKind = "data" | "changes";

/** The new files of a commit to come. Until it lands, no reader knows of them. */
export class Staging {
  readonly storage: Storage;
  readonly dataChange: boolean;
  readonly actions: Action[] = [];
  readonly #files: FileWriter[] = [];
  readonly #inFlight = new Set<Promise<void>>();
  readonly #failures: unknown[] = [];

  constructor(storage: Storage, dataChange: boolean) {
    this.storage = storage;
    this.dataChange = dataChange;
  }

  create(path: string): FileWriter {
    const file = this.storage.create(path);
    this.#files.push(file);
    return file;
  }

  /** Lets `work` go on in the background, unless too much already does. */
  async track(work: Promise<void>): Promise<void> {
    const tracked = work
      .catch((error) => void this.#failures.push(error))
      .finally(() => this.#inFlight.delete(tracked));
    this.#inFlight.add(tracked);
    while (this.#inFlight.size > ROW_GROUPS_IN_FLIGHT) await Promise.race(this.#inFlight);
    if (this.#failures.length > 0) throw this.#failures[0];
  }

  /** When it resolves, every closed file is durable and in `actions`. */
  async settle(): Promise<void> {
    await Promise.all(this.#inFlight);
    if (this.#failures.length > 0) throw this.#failures[0];
  }

  /** Only for files that no commit can refer to. */
  async discard(): Promise<void> {
    await Promise.all(this.#inFlight);
    for (const file of this.#files.splice(0)) await file.abort();
  }
}

/** Writes the row groups of one partition in order, into as many files as their size calls for. */
export class FileSequence {
  readonly #staging: Staging;
  readonly #layout: Layout;
  readonly #fields: Field[];
  readonly #values: PartitionValues;
  readonly #kind: FileKind;
  #current: { writer: ParquetWriter; logPath: string } | undefined;
  #tail: Promise<void> = Promise.resolve();

  constructor(staging: Staging, layout: Layout, values: PartitionValues, kind: FileKind = "data") {
    this.#staging = staging;
    this.#layout = layout;
    this.#fields = layout.fields.filter(({ name }) => !layout.partitionBy.includes(name));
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
    return this.#staging.track(this.#tail);
  }

  close(): Promise<void> {
    return this.#staging.track(this.#tail.then(() => this.#closeFile()));
  }

  #open(): { writer: ParquetWriter; logPath: string } {
    const [folder, stem] = this.#kind === "data" ? ["", "part"] : ["_change_data/", "cdc"];
    const name = `${stem}-${randomUUID()}${FILE_SUFFIX}`;
    const { path, logPath } = newDataFile(this.#layout.partitionBy, this.#values, name);
    const writer = new ParquetWriter(this.#staging.create(folder + path), this.#fields);
    this.#current = { writer, logPath: folder + logPath };
    return this.#current;
  }

  async #closeFile(): Promise<void> {
    if (!this.#current) return;
    const { writer, logPath } = this.#current;
    this.#current = undefined;
    await writer.close();
    const file = { path: logPath, partitionValues: this.#values, size: writer.size };
    const { actions, dataChange } = this.#staging;
    if (this.#kind === "changes") actions.push({ cdc: { ...file, dataChange: false } });
    else {
      const stats = encodeStatistics(writer.footer, this.#layout.key);
      actions.push({ add: { ...file, modificationTime: Date.now(), dataChange, stats } });
    }
  }
}
