/** What writing ranges and comparing them have in common: a connection of their own, and the lake. */

import type { Config } from "../../config/schema.js";
import { aborted } from "../../errors.js";
import type { Connection } from "../../postgres/connection.js";
import { ConnectionPool } from "../../postgres/pool.js";
import { openSource } from "../../postgres/source.js";
import { type AnalysedQuery, QueryReader } from "../../query/reader.js";
import { openLake } from "../../storage/open.js";
import type { Storage } from "../../storage/storage.js";

/** Plain data, so that it can be sent to a thread. */
export interface WorkerSetup {
  /** Its `source.url` is where ranges are read. */
  config: Config;
  memoryShare: number;
}

/** Reports from a job under way. It resolves when the report has been dealt with. */
export type Emit<Event> = (event: Event) => void | Promise<void>;

/** Runs jobs one at a time, on this thread or on another. */
export interface RangeWorker<Job, Event, Result> {
  /** Has a connection for the length of `work`, which is given the server's process id. */
  connected<T>(work: (pid: number) => Promise<T>): Promise<T>;
  run(job: Job, emit: Emit<Event>): Promise<Result>;
  close(): Promise<void>;
}

export abstract class RangeReader<Job, Event, Result, Setup extends WorkerSetup = WorkerSetup>
  implements RangeWorker<Job, Event, Result>
{
  protected readonly setup: Setup;
  protected readonly signal: AbortSignal | undefined;
  /** Of one connection, which it replaces when that is lost. */
  readonly #pool: ConnectionPool;
  readonly #shared: ConnectionPool | undefined;
  #borrowed: Connection | undefined;
  #lake: Storage | undefined;

  /** Without `lake`, it opens the one that the configuration names. With `shared`, it takes turns at those connections. */
  constructor(setup: Setup, signal?: AbortSignal, lake?: Storage, shared?: ConnectionPool) {
    this.#shared = shared;
    this.setup = setup;
    this.signal = signal;
    this.#lake = lake;
    this.#pool = new ConnectionPool(1, () => openSource(setup.config.source, signal));
  }

  abstract run(job: Job, emit: Emit<Event>): Promise<Result>;

  async connected<T>(work: (pid: number) => Promise<T>): Promise<T> {
    if (!this.#shared) return work((await this.#connection()).pid);
    return this.#shared.use((connection) => {
      this.#borrowed = connection;
      return work(connection.pid);
    });
  }

  close(): Promise<void> {
    return this.#pool.trim(0);
  }

  protected async lake(): Promise<Storage> {
    this.#lake ??= await openLake(this.setup.config, this.signal);
    return this.#lake;
  }

  protected async readerFor(query: AnalysedQuery): Promise<QueryReader> {
    const connection = await this.#connection();
    return new QueryReader(connection, query, { cancel: async () => connection.destroy(aborted()) });
  }

  async #connection(): Promise<Connection> {
    return this.#borrowed ?? this.#pool.use(async (connection) => connection);
  }
}
