/** Shares jobs out among workers: one on this thread, and one on each further core that there is a connection for. */

import { availableParallelism } from "node:os";
import type { Config } from "../../config/schema.js";
import { messageOf, type Pg2DeltaError } from "../../errors.js";
import type { SourceOptions } from "../../postgres/source.js";
import type { Watchdog } from "../../postgres/watchdog.js";
import type { Runtime } from "../../runtime.js";
import type { Context } from "../../tables/context.js";
import type { RangeWorker } from "./range-reader.js";

/** Less than this takes no longer to read than a thread takes to start. */
const BYTES_PER_WORKER = 16 * 2 ** 20;
/** A thread compiles and collects for itself, which only so much work repays on a core that compression would use. */
const BYTES_FOR_LAST_CORE = 256 * 2 ** 20;

/** How many workers should read `bytes` of rows. A thread cannot use the caller's own `storage`. */
export function workerCount({ ownStorage }: Context, connections: number, bytes: number): number {
  if (ownStorage) return 1;
  const cores = availableParallelism() - (bytes < BYTES_FOR_LAST_CORE ? 1 : 0);
  return Math.max(1, Math.min(cores, connections, Math.round(bytes / BYTES_PER_WORKER)));
}

/** Each of `count` workers' part of the memory for rows. Some of it goes to the runtimes of their threads. */
export function memoryShareOf(count: number): number {
  return 1 / (1.5 * count - 0.5);
}

export class Workers<Job, Event, Result> {
  #workers: RangeWorker<Job, Event, Result>[];
  readonly #all: RangeWorker<Job, Event, Result>[];
  readonly #runtime: Runtime;
  readonly #watchdog: Watchdog | undefined;

  /** `watchdog` watches the server that they read from. */
  constructor(workers: RangeWorker<Job, Event, Result>[], runtime: Runtime, watchdog: Watchdog | undefined) {
    this.#workers = workers;
    this.#all = workers;
    this.#runtime = runtime;
    this.#watchdog = watchdog;
  }

  /**
   * Gives each item to `work`, with a free worker to run its job. After a failure it starts no more, and waits for the
   * rest. A worker that cannot connect, as at a role's connection limit, leaves its share to the others.
   */
  async forEach<Item>(
    items: Item[],
    work: (item: Item, run: RangeWorker<Job, Event, Result>["run"], worker: number) => Promise<void>,
  ): Promise<void> {
    const queue = [...items];
    const failures: unknown[] = [];
    const isOver = (): boolean => queue.length === 0 || failures.length > 0;
    const drain = async (worker: RangeWorker<Job, Event, Result>): Promise<void> => {
      while (!isOver()) {
        this.#runtime.signal?.throwIfAborted();
        let isConnected = false;
        const step = async (pid: number): Promise<void> => {
          isConnected = true;
          const run: typeof worker.run = (job, emit) => this.#watched(pid, () => worker.run(job, emit));
          if (!isOver()) await work(queue.shift() as Item, run, this.#all.indexOf(worker));
        };
        try {
          await worker.connected(step);
        } catch (error) {
          if (isConnected) throw error;
          return this.#retire(worker, error);
        }
      }
    };
    await Promise.all(this.#workers.map((worker) => drain(worker).catch((error) => failures.push(error))));
    if (failures.length > 0) throw failures[0];
  }

  async close(): Promise<void> {
    await Promise.all(this.#all.map((worker) => worker.close()));
  }

  #retire(worker: RangeWorker<Job, Event, Result>, error: unknown): undefined {
    if (this.#workers.length === 1) throw error;
    this.#workers = this.#workers.filter((other) => other !== worker);
    this.#runtime.logger?.debug(`going on with one worker fewer: ${messageOf(error)}`);
  }

  /** The watchdog ends the server's process, so the worker itself sees only a lost connection. */
  async #watched(pid: number, run: () => Promise<Result>): Promise<Result> {
    let reason: Pg2DeltaError | undefined;
    const destroy = (given: Pg2DeltaError): void => {
      reason ??= given;
    };
    try {
      return await (this.#watchdog?.watch({ pid, destroy }, run) ?? run());
    } catch (error) {
      throw reason ?? error;
    }
  }
}

/** For a worker that reads the primary, or `replica`. It takes the pipeline's time zone, since the default may change. */
export function workerConfig({ config, connection }: Context, replica?: SourceOptions): Config {
  const source = { ...config.source, ...replica, lock_timeout: config.source.lock_timeout };
  return { ...config, tables: [], source: { ...source, time_zone: connection.timeZone } };
}
