/** tables/ finds which tables a pipeline has, and prepares each: its lake table, its analysis and its definition. */

import type { Config } from "../config/schema.js";
import type { KnownKeys } from "../delta/merge/known-keys.js";
import type { Connection } from "../postgres/connection.js";
import type { ConnectionPool } from "../postgres/pool.js";
import type { Replica } from "../postgres/replica.js";
import type { Server } from "../postgres/server.js";
import type { Runtime } from "../runtime.js";
import type { StateStore } from "../state/store.js";
import type { Storage } from "../storage/storage.js";

/** One database and one lake, as a turn or a command found them. */
export interface Context {
  /** Its `tables` include the discovered ones. */
  config: Config;
  runtime: Runtime;
  /** Holds the locks. A turn's snapshot may be open on it, so a job sends it only statements that cannot fail. */
  connection: Connection;
  /** For analysing tables, and for reading them if there is no replica. */
  pool: ConnectionPool;
  replica?: Replica;
  server: Server;
  lake: Storage;
  /** The lake is the caller's own `Storage`, which no other thread can open. */
  ownStorage: boolean;
  state: StateStore;
  knownKeys: KnownKeys;
  /** `subject` tells warnings apart. */
  warnOnce(message: string, subject?: string): void;
  /** Records how the tables were chosen. Call it, holding the lock, before writing any of them. */
  saveScope(): Promise<void>;
}
