import { Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { openStorage, type S3Options } from "../storage/open.js";
import type { Storage } from "../storage/storage.js";
import type { Add } from "./actions.js";
import { type HistoryEntry, readHistory } from "./history.js";
import { fileRetention } from "./properties.js";
import { type Row, type RowOptions, readRows } from "./rows.js";
import type { StructType } from "./schema.js";
import { loadSnapshot, type Snapshot } from "./snapshot.js";
import { type VacuumResult, vacuum } from "./vacuum.js";

/** A Delta table at one version, on a disk or in S3. */
export class DeltaTable {
  readonly storage: Storage;
  readonly snapshot: Snapshot;

  constructor(storage: Storage, snapshot: Snapshot) {
    this.storage = storage;
    this.snapshot = snapshot;
  }

  /** Opens the table at a folder's path or at `s3://bucket/prefix`, by default at its latest version. */
  static async open(
    location: string | Storage,
    options: { version?: number; s3?: S3Options } = {},
  ): Promise<DeltaTable> {
    const storage = typeof location === "string" ? await openStorage(location, options.s3) : location;
    const snapshot = await loadSnapshot(storage, options.version);
    if (snapshot) return new DeltaTable(storage, snapshot);
    throw new Pg2DeltaError("NOT_FOUND", `there is no Delta table at ${storage.location}`, {
      remedy: "Check the location; a table of a pipeline appears with the first `pg2delta sync`.",
    });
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

  /** The commits up to this version, newest first. */
  history({ limit = Number.POSITIVE_INFINITY }: { limit?: number } = {}): Promise<HistoryEntry[]> {
    return readHistory(this.storage, this.version, limit);
  }

  /** Deletes the files that no version of the last `retainMs` needs; by default, of the table's own retention. */
  async vacuum(options: { retainMs?: number; dryRun?: boolean } = {}, runtime?: Runtime): Promise<VacuumResult> {
    // The retention is the table's as it is now, whichever version this object shows.
    const latest = (await loadSnapshot(this.storage)) ?? this.snapshot;
    const retainMs = options.retainMs ?? fileRetention(latest.metadata);
    if (retainMs === "forever") return { files: [], bytes: 0 };
    return vacuum(this.storage, latest, { retainMs, dryRun: options.dryRun }, runtime);
  }
}
