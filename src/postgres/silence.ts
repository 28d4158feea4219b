/** A server that is frozen, or a proxy that is paused, keeps its sockets open, so TCP's keep-alive notices nothing. */
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Pg2DeltaError } from "../errors.js";
import { formatDuration, SECOND } from "../units.js";
import type { Connection } from "./connection.js";
import { timeoutValue } from "./sql.js";

/** A busy server may take this long over one of our short statements. */
const SHORTEST_MS = 10 * SECOND;
const PING_MS = 2 * SECOND;

/** Cuts every connection to a replica once one that runs only short statements gets no answer. A read may take any time. */
export class SilenceLimit {
  /** Open the connections with this. */
  readonly signal: AbortSignal;
  readonly #exceeded = new AbortController();
  readonly #ms: number;

  constructor(ms: number, signal: AbortSignal) {
    this.#ms = Math.max(ms, SHORTEST_MS);
    this.signal = AbortSignal.any([signal, this.#exceeded.signal]);
    setMaxListeners(0, this.signal);
  }

  async on<T>(answer: Promise<T>): Promise<T> {
    const exceed = (): void => {
      const message = `the replica has not answered for ${formatDuration(this.#ms)}`;
      const remedy = "Get it answering again, raise source.replica_timeout, or remove source.replica.";
      this.#exceeded.abort(new Pg2DeltaError("CONNECTION_FAILED", message, { remedy }));
    };
    const timer = setTimeout(exceed, timeoutValue(this.#ms));
    return answer.finally(() => clearTimeout(timer));
  }

  /** Until the connection fails, or the signal fires. A ping queues behind any statement, and so is never answered if that is not. */
  async ping(connection: Connection): Promise<void> {
    while (!connection.failure && !this.signal.aborted) {
      await sleep(PING_MS, undefined, { ref: false });
      await this.on(connection.query("select")).catch(() => {});
    }
  }
}
