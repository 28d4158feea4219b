import { Pg2DeltaError } from "../errors.js";
import { formatDuration } from "../units.js";
import type { Connection } from "./connection.js";

/** A connection, or what stands for one that another thread uses. */
export type Reader = Pick<Connection, "pid" | "destroy"> & Partial<Pick<Connection, "idle" | "query">>;

/**
 * Ends a reader that has kept another session waiting for its lock, since every query on that table queues behind the
 * waiting DDL. Its checks also keep the server from timing out connections that are idle while the lake is busy.
 */
export class Watchdog {
  readonly #main: Connection;
  readonly #patienceMs: number;
  readonly #readers = new Set<Reader>();
  readonly #timer: NodeJS.Timeout;
  #checking: Promise<void> | undefined;
  #stopped = false;

  /** `main` must not be between BEGIN and its first query, or a check would take its snapshot. */
  constructor(main: Connection, patienceMs: number) {
    this.#main = main;
    this.#patienceMs = patienceMs;
    const tick = (): void => {
      // A check that fails is followed by another.
      this.#checking ??= this.#check()
        .catch(() => {})
        .finally(() => {
          this.#checking = undefined;
        });
    };
    this.#timer = setInterval(tick, Math.max(50, Math.min(1000, patienceMs / 5)));
  }

  /** Watches `reader` for the length of `work`. */
  async watch<T>(reader: Reader, work: () => Promise<T>): Promise<T> {
    this.#readers.add(reader);
    try {
      return await work();
    } finally {
      this.#readers.delete(reader);
      if (this.#stopped) this.stop();
    }
  }

  /** It goes on for as long as a reader does. */
  stop(): void {
    this.#stopped = true;
    if (this.#readers.size === 0) clearInterval(this.#timer);
  }

  async #check(): Promise<void> {
    const main = this.#main;
    for (const reader of this.#readers) {
      // With the main connection went the advisory lock, so nothing that is read now could be committed.
      if (main.failure) reader.destroy(main.failure);
      else if (reader.idle) reader.query?.("select").catch(() => {});
    }
    if (!main.idle) return;
    const waiters = await main.query<{ pid: number; blockers: number[] }>(
      `select pid, pg_blocking_pids(pid) as blockers from pg_locks
       where not granted and waitstart < clock_timestamp() - $1 * interval '1 ms'`,
      [this.#patienceMs],
    );
    for (const reader of this.#readers) {
      const waiter = waiters.find(({ blockers }) => blockers.includes(reader.pid));
      if (!waiter) continue;
      const message = `gave way to process ${waiter.pid}, which had waited ${formatDuration(this.#patienceMs)} for our lock`;
      reader.destroy(new Pg2DeltaError("GAVE_WAY", message, { remedy: "Run again when its DDL has ended." }));
      await main.query("select pg_terminate_backend($1)", [reader.pid]);
    }
  }
}
