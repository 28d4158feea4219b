/** What writing ranges and comparing them have in common: a connection of their own, and the lake. */
import type { Config } from "../../config/schema.js";
import { aborted } from "../../errors.js";
import { openLake, openSession } from "../../pipeline/pipeline.js";
import type { Connection } from "../../postgres/connection.js";
import { ConnectionPool } from "../../postgres/pool.js";
import { type AnalysedQuery, QueryReader } from "../../query/reader.js";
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
  /** Connects, unless it is connected, and returns the server's process id. */
  connect(): Promise<number>;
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
  #lake: Storage | undefined;

  /** Without `lake`, it opens the one that the configuration names. */
  constructor(setup: Setup, signal?: AbortSignal, lake?: Storage) {
    this.setup = setup;
    this.signal = signal;
    this.#lake = lake;
    this.#pool = new ConnectionPool(1, async () => (await openSession(setup.config, { signal })).main);
  }

  abstract run(job: Job, emit: Emit<Event>): Promise<Result>;

  async connect(): Promise<number> {
    return (await this.#connection()).pid;
  }

  close(): Promise<void> {
    return this.#pool.trim(0);
  }

  protected async lake(): Promise<Storage> {
    this.#lake ??= await openLake(this.setup.config);
    return this.#lake;
  }

  protected async readerFor(query: AnalysedQuery): Promise<QueryReader> {
    const connection = await this.#connection();
    return new QueryReader(connection, query, { cancel: async () => connection.destroy(aborted()) });
  }

  #connection(): Promise<Connection> {
    return this.#pool.use(async (connection) => connection);
  }
}
