import { Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import type { FileWriter, Storage } from "../storage/storage.js";
import type { Action } from "./log/actions.js";
import { commit, type Operation } from "./log/commit.js";
import type { Snapshot } from "./log/snapshot.js";

/** Row groups being compressed or written while the next ones are gathered; files being made durable, which mostly wait. */
const MOST_IN_FLIGHT = { writes: 8, closes: 32 };

/**
 * The next version of a table. Files are written first and no reader sees them until `commit` adds them to the log.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#optimistic-concurrency-control
 */
export class Transaction {
  readonly storage: Storage;
  /** The version that it builds on; undefined if it creates the table. */
  base: Snapshot | undefined;
  /** False if it only rearranges rows, as compaction does. */
  readonly dataChange: boolean;
  /** Goes into the name of each data file, so that those which are never committed can be found. */
  readonly fileTag: string | undefined;
  /** Plain JSON, so that they can be stored, or made in another process. Complete after `settle`. */
  readonly actions: Action[] = [];
  readonly #files: Pick<FileWriter, "abort">[] = [];
  readonly #memoryShare: number;
  readonly #inFlight = { writes: new Set<Promise<void>>(), closes: new Set<Promise<void>>() };
  readonly #failures: unknown[] = [];

  constructor(
    storage: Storage,
    base: Snapshot | undefined,
    options: { dataChange?: boolean; fileTag?: string; memoryShare?: number } = {},
  ) {
    this.storage = storage;
    this.base = base;
    this.dataChange = options.dataChange ?? true;
    this.fileTag = options.fileTag;
    this.#memoryShare = options.memoryShare ?? 1;
  }

  /** The files that the actions name must be durable. */
  add(...actions: Action[]): void {
    for (const action of actions) this.actions.push(action);
  }

  /** For a base that was never committed: the transaction now creates the table, with `actions` in place of its own. */
  createTable(actions: Action[]): void {
    this.base = undefined;
    this.actions.length = 0;
    for (const action of actions) this.actions.push(action);
  }

  /** Starts a file, which `discard` removes. */
  createFile(path: string): FileWriter {
    const file = this.storage.create(path);
    this.#files.push(file);
    return file;
  }

  /** Has `discard` also free something, such as a temporary file. `abort` must not fail. */
  onDiscard(abort: () => Promise<void>): void {
    this.#files.push({ abort });
  }

  /** Lets a write go on in the background, waiting only while too many do. */
  async track(write: Promise<void>, kind: keyof typeof MOST_IN_FLIGHT = "writes"): Promise<void> {
    const inFlight = this.#inFlight[kind];
    const tracked = write.catch((error) => void this.#failures.push(error)).finally(() => inFlight.delete(tracked));
    inFlight.add(tracked);
    while (inFlight.size > Math.ceil(MOST_IN_FLIGHT[kind] * this.#memoryShare)) await Promise.race(inFlight);
    if (this.#failures.length > 0) throw this.#failures[0];
  }

  /** When it resolves, every closed file is durable and in `actions`. */
  async settle(): Promise<void> {
    await Promise.all([...this.#inFlight.writes, ...this.#inFlight.closes]);
    if (this.#failures.length > 0) throw this.#failures[0];
  }

  /** Runs `write` and settles. If either fails, the files are discarded. */
  async write<T>(write: () => Promise<T>): Promise<T> {
    try {
      const result = await write();
      await this.settle();
      return result;
    } catch (error) {
      await this.discard();
      throw error;
    }
  }

  /** Removes the files from `createFile`. It does nothing once a commit was tried, since that may have landed. */
  async discard(): Promise<void> {
    await Promise.all([...this.#inFlight.writes, ...this.#inFlight.closes]);
    for (const file of this.#files.splice(0)) await file.abort();
  }

  /** Returns the new version, or `base` if there are no actions. */
  async commit(operation: Operation, runtime: Runtime = {}): Promise<Snapshot> {
    const snapshot = await this.tryCommit(operation, runtime);
    if (snapshot) return snapshot;
    throw new Pg2DeltaError("COMMIT_CONFLICT", "another writer kept changing the table during the run", {
      remedy: "Stop that writer, or run again.",
    });
  }

  /** As `commit`, but returns undefined on a conflict. Both discard the files then. */
  async tryCommit(operation: Operation, runtime: Runtime = {}): Promise<Snapshot | undefined> {
    await this.settle();
    if (this.base && this.actions.length === 0) return this.base;
    const files = this.#files.splice(0);
    const result = await commit(this.storage, this.base, this.actions, operation, runtime);
    if (result.outcome === "committed") return result.snapshot;
    for (const file of files) await file.abort();
    return undefined;
  }
}
