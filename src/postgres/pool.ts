import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "./connection.js";
import { sqlState } from "./failures.js";

const TOO_MANY_CONNECTIONS = "53300";
/** A connection that was just closed counts against the role's limit until its process has ended. */
const EXIT_PATIENCE_MS = 1000;

/** Connections that are opened when first needed. If the server allows fewer than `size`, it makes do with those. */
export class ConnectionPool {
  readonly #connect: () => Promise<Connection>;
  readonly #idle: Connection[] = [];
  #size: number;
  #inUse = 0;
  #lent = 0;
  /** Requests are served one at a time: the server may refuse all of several connections that arrive together. */
  #queue: Promise<unknown> = Promise.resolve();
  #onReturn: () => void = () => {};

  constructor(size: number, connect: () => Promise<Connection>) {
    this.#size = size;
    this.#connect = connect;
  }

  get size(): number {
    return Math.max(1, this.#size - this.#lent);
  }

  /** Makes room, for the length of `work`, for so many connections that threads open for themselves. */
  async lend<T>(count: number, work: () => Promise<T>): Promise<T> {
    this.#lent += count;
    try {
      await this.trim(Math.max(0, this.size - this.#inUse));
      return await work();
    } finally {
      this.#lent -= count;
    }
  }

  /** `work` must end any transaction that it begins, and must not ask for a second connection. */
  async use<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    const taken = this.#queue.then(() => this.#take());
    this.#queue = taken.catch(() => {});
    const connection = await taken;
    try {
      return await work(connection);
    } finally {
      this.#inUse--;
      this.#idle.push(connection);
      this.#onReturn();
    }
  }

  /** Opens a connection in the background, for work that is about to need one. */
  warmUp(): void {
    const open = async (): Promise<void> => {
      if (this.#inUse + this.#idle.length === 0) this.#idle.push(await this.#connect());
    };
    // If it fails, so will the request that follows, which says why.
    this.#queue = this.#queue.then(open).catch(() => {});
  }

  /** Closes all but `keep` of the idle connections. */
  async trim(keep: number): Promise<void> {
    await this.#queue;
    await Promise.all(this.#idle.splice(keep).map((connection) => connection.close()));
  }

  async #take(): Promise<Connection> {
    const deadline = Date.now() + EXIT_PATIENCE_MS;
    for (;;) {
      const connection =
        this.#idle.pop() ?? (this.#inUse < this.size ? await this.#open(deadline) : await this.#wait());
      if (connection?.failure) await connection.close();
      else if (connection) {
        this.#inUse++;
        return connection;
      }
    }
  }

  async #open(deadline: number): Promise<Connection | undefined> {
    try {
      return await this.#connect();
    } catch (error) {
      const open = this.#inUse + this.#idle.length;
      if (sqlState(error) !== TOO_MANY_CONNECTIONS || (open === 0 && Date.now() > deadline)) throw error;
      if (open > 0) this.#size = open;
      else await sleep(50);
      return undefined;
    }
  }

  #wait(): Promise<undefined> {
    return new Promise((resolve) => {
      this.#onReturn = () => resolve(undefined);
    });
  }
}
