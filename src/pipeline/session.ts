/** A pipeline's connections, its locks, and what it reads before it looks at any table. */

import { setMaxListeners } from "node:events";
import type { Config } from "../config/schema.js";
import type { KnownKeys } from "../delta/merge/known-keys.js";
import type { Connection } from "../postgres/connection.js";
import type { LockScope } from "../postgres/locks.js";
import { SlotLocks } from "../postgres/locks.js";
import { ConnectionPool } from "../postgres/pool.js";
import type { Replica } from "../postgres/replica.js";
import { readServer } from "../postgres/server.js";
import { openSource } from "../postgres/source.js";
import type { Runtime } from "../runtime.js";
import type { StateFiles } from "../state/files.js";
import { readScope } from "../state/scope.js";
import { StateStore } from "../state/store.js";
import type { Storage } from "../storage/storage.js";
import { chooseTables } from "../tables/choose.js";
import type { Context } from "../tables/context.js";

export interface PipelineOptions extends Runtime {
  /** The lake's storage, instead of the one that the configuration names. */
  storage?: Storage;
}

/** What outlasts a session, in a pipeline that reconnects. */
export interface Lasting {
  lake: Storage;
  /** Spares parsing a large state again. */
  files: StateFiles;
  /** The subjects that were warned of, since a watch finds the same thing in every turn. */
  warned: Set<string>;
  knownKeys: KnownKeys;
}

export class Session {
  /** Holds the locks, and each turn's snapshot. */
  readonly connection: Connection;
  readonly #pool: ConnectionPool;
  readonly #locks: SlotLocks;
  readonly #config: Config;
  readonly #options: PipelineOptions;
  readonly #lasting: Lasting;
  readonly #end: AbortController;
  /** Kept only while the slot's lock is, since jobs record their tables in it. */
  #state: StateStore | undefined;
  #replica: Replica | undefined;

  private constructor(
    connection: Connection,
    config: Config,
    options: PipelineOptions,
    lasting: Lasting,
    end: AbortController,
  ) {
    this.connection = connection;
    this.#pool = new ConnectionPool(config.source.connections - 1, () => connection.openAnother());
    this.#locks = new SlotLocks(connection, config.source.slot);
    this.#config = config;
    this.#options = options;
    this.#lasting = lasting;
    this.#end = end;
  }

  static async open(config: Config, options: PipelineOptions, lasting: Lasting): Promise<Session> {
    const end = new AbortController();
    const signal = options.signal ? AbortSignal.any([options.signal, end.signal]) : end.signal;
    // Every connection and thread listens to it.
    setMaxListeners(0, signal);
    return new Session(await openSource(config.source, signal), config, { ...options, signal }, lasting, end);
  }

  lock(scope: LockScope): Promise<void> {
    return this.#locks.take(scope);
  }

  areLocksWanted(): Promise<boolean> {
    return this.#locks.areWanted();
  }

  /** Once the slot's lock is free, others may change the state and the lake. */
  async unlock(scope: LockScope): Promise<void> {
    if (scope === "slot") this.#state = undefined;
    await this.#locks.release(scope);
  }

  /** Reads the server and the state, and discovers tables: `config.tables` of the result has all of them. */
  async read(adopt = false): Promise<Context> {
    const { connection } = this;
    const { lake, files, warned, knownKeys } = this.#lasting;
    const [config, { storage, ...runtime }] = [this.#config, this.#options];
    if (config.source.replica)
      this.#replica ??= new (await import("../postgres/replica.js")).Replica(config.source, runtime);
    const [server, saved, scope] = await Promise.all([
      readServer(connection),
      this.#state?.exists ? this.#state.current : files.read(runtime.logger),
      readScope(lake, config.source.slot),
    ]);
    const source = `${server.systemId}/${server.database}`;
    const state = this.#state ?? new StateStore(files, source, saved, connection);
    if (this.#locks.holds("slot")) this.#state = state;
    const warnOnce = (message: string, subject = message): void => {
      if (!warned.has(subject)) runtime.logger?.warn(message);
      warned.add(subject);
    };
    const opened = {
      config,
      runtime,
      connection,
      pool: this.#pool,
      replica: this.#replica,
      server,
      lake,
      state,
      warnOnce,
      knownKeys,
      ownStorage: !!storage,
    };
    return chooseTables(opened, { lake, source, state: saved, scope }, adopt);
  }

  /** One connection is kept for the next turn. */
  async rest(): Promise<void> {
    await Promise.all([this.#pool.trim(1), this.#replica?.trim(1)]);
  }

  /** Ends whatever still runs on it. */
  interrupt(): void {
    this.#end.abort();
  }

  async close(): Promise<void> {
    await this.#locks.releaseAll();
    await Promise.all([this.connection.close(), this.#pool.trim(0), this.#replica?.close()]);
  }
}
