/**
 * Delta Lake tables, read and written without Postgres. Each subfolder imports only those before it: log, schema,
 * deletion-vectors, read, write, merge, iceberg, maintenance. All writing goes through transaction.ts.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md
 */

import type { RecordBatch } from "apache-arrow";
import { interruptible, messageOf, Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { openStorage } from "../storage/open.js";
import type { S3Options, Storage } from "../storage/storage.js";
import type { Add } from "./log/actions.js";
import { type HistoryEntry, readHistory } from "./log/history.js";
import type { StructType } from "./log/schema.js";
import { loadSnapshot, type Snapshot } from "./log/snapshot.js";
import type { OptimizeOptions } from "./maintenance/optimize.js";
import { publish } from "./maintenance/publish.js";
import { vacuumRetention } from "./maintenance/retention.js";
import { type VacuumResult, vacuum } from "./maintenance/vacuum.js";
import type { MergeCounts } from "./merge/merge.js";
import type { Changes, InputRow, NewTable } from "./merge/object-rows.js";
import { type Row, type RowOptions, readRows } from "./read/rows.js";

/** A Delta table at one version, on a disk, in S3 or on Azure. */
export class DeltaTable {
  readonly storage: Storage;
  readonly snapshot: Snapshot;

  constructor(storage: Storage, snapshot: Snapshot) {
    this.storage = storage;
    this.snapshot = snapshot;
  }

  /** Opens the table at a folder's path or at an object store's URL, by default at its latest version. */
  static async open(
    location: string | Storage,
    options: { version?: number; s3?: S3Options } = {},
  ): Promise<DeltaTable> {
    const storage = await storageAt(location, options.s3);
    const snapshot = await loadSnapshot(storage, options.version);
    if (snapshot) return new DeltaTable(storage, snapshot);
    throw new Pg2DeltaError("NOT_FOUND", `there is no Delta table at ${storage.location}`, {
      remedy: "Check the location; a table of a pipeline appears with the first `pg2delta sync`.",
    });
  }

  /** Makes an empty table. */
  static async create(
    location: string | Storage,
    table: NewTable,
    options: { s3?: S3Options } = {},
  ): Promise<DeltaTable> {
    const storage = await storageAt(location, options.s3);
    return new DeltaTable(storage, await (await import("./merge/object-rows.js")).createTable(storage, table));
  }

  get version(): number {
    return this.snapshot.version;
  }

  get schema(): StructType {
    return this.snapshot.schema;
  }

  get properties(): Record<string, string> {
    return this.snapshot.metadata.configuration;
  }

  /** The data files of this version. */
  get files(): Add[] {
    return this.snapshot.files;
  }

  /** Streams rows of exact values, holding one row group in memory. */
  rows(options: RowOptions = {}): AsyncIterable<Row> {
    return readRows(this.storage, this.snapshot, options);
  }

  /** Streams the same rows as Apache Arrow record batches. The library is loaded at the first call. */
  async *recordBatches(options: RowOptions = {}): AsyncIterable<RecordBatch> {
    yield* (await import("./read/arrow.js")).readRecordBatches(this.storage, this.snapshot, options);
  }

  /** The commits up to this version, newest first. */
  history({ limit = Number.POSITIVE_INFINITY }: { limit?: number } = {}): Promise<HistoryEntry[]> {
    return readHistory(this.storage, this.version, limit);
  }

  /** Adds rows to a table with no key, in one commit, and gives the new version. */
  append(rows: Iterable<InputRow> | AsyncIterable<InputRow>, runtime: Runtime = {}): Promise<DeltaTable> {
    return interruptible(runtime.signal, async () => {
      const { appendRows } = await import("./merge/object-rows.js");
      return this.#published(await appendRows(this.storage, this.snapshot, rows, runtime), runtime);
    });
  }

  /** Inserts, updates and deletes by key, in one commit; in none if nothing changes. `table` is the new version. */
  merge(changes: Changes, runtime: Runtime = {}): Promise<MergeCounts & { table: DeltaTable }> {
    return interruptible(runtime.signal, async () => {
      const { mergeRows } = await import("./merge/object-rows.js");
      const { snapshot, ...counts } = await mergeRows(this.storage, this.snapshot, changes, runtime);
      return { ...counts, table: await this.#published(snapshot, runtime) };
    });
  }

  /** Joins small files and drops deleted rows. `table` is the new version. */
  optimize(options: OptimizeOptions = {}): Promise<{ removed: number; added: number; table: DeltaTable }> {
    return interruptible(options.signal, async () => {
      const { optimize } = await import("./maintenance/optimize.js");
      const { snapshot, ...counts } = await optimize(this.storage, this.snapshot, options);
      return { ...counts, table: await this.#published(snapshot, options) };
    });
  }

  /** Deletes the files that no version of the last `retainMs` needs; by default, of the table's own retention. */
  vacuum(options: Runtime & { retainMs?: number; dryRun?: boolean } = {}): Promise<VacuumResult> {
    return interruptible(options.signal, async () => {
      // The retention is the table's as it is now, whichever version this object shows.
      const latest = (await loadSnapshot(this.storage)) ?? this.snapshot;
      const retainMs = vacuumRetention(latest.metadata, { asked: options.retainMs, force: true });
      if (retainMs === "forever") return { files: [], bytes: 0 };
      return vacuum(this.storage, latest, { retainMs, dryRun: options.dryRun }, options);
    });
  }

  /** The commit stands whatever happens here, and the next one makes up for it. */
  async #published(snapshot: Snapshot, { logger, signal }: Runtime): Promise<DeltaTable> {
    if (snapshot !== this.snapshot) {
      await publish(this.storage, snapshot, { logger, signal }).catch((error) =>
        logger?.warn(`version ${snapshot.version} is committed, but not published as Iceberg: ${messageOf(error)}`),
      );
    }
    return new DeltaTable(this.storage, snapshot);
  }
}

async function storageAt(location: string | Storage, s3: S3Options | undefined): Promise<Storage> {
  return typeof location === "string" ? openStorage(location, s3) : location;
}
