export type Timed = "prepare" | "peek" | "fetch" | "merge" | "commit" | "confirm";

/** Charges time to whichever phase is current. */
export class Stopwatch {
  readonly #spent: Record<Timed, number>;
  #began: number | undefined;
  #phase: Timed | undefined;
  #since = process.hrtime.bigint();

  constructor(phase?: Timed, spent = { prepare: 0, peek: 0, fetch: 0, merge: 0, commit: 0, confirm: 0 }) {
    this.#phase = phase;
    this.#spent = spent;
  }

  /** With no phase, it stops. */
  enter(phase?: Timed): void {
    const now = process.hrtime.bigint();
    if (phase) this.#began ??= Date.now();
    if (this.#phase) this.#spent[this.#phase] += Number(now - this.#since) / 1e6;
    this.#phase = phase;
    this.#since = now;
  }

  /** For work that runs beside other work: a stopwatch with a phase of its own, which adds to the same totals. */
  fork(phase: Timed): Stopwatch {
    return new Stopwatch(phase, this.#spent);
  }

  /** Charges the waits for `items` to `phase`. */
  async *waitingFor<T>(phase: Timed, items: AsyncIterable<T>): AsyncGenerator<T> {
    const between = this.#phase;
    this.enter(phase);
    try {
      for await (const item of items) {
        this.enter(between);
        yield item;
        this.enter(phase);
      }
    } finally {
      this.enter(between);
    }
  }

  /** The times since the last call. */
  take(): { timings: Record<Timed, number>; duration_ms: number } {
    this.enter();
    const timings = { ...this.#spent };
    for (const phase of Object.keys(timings) as Timed[]) {
      timings[phase] = Math.round(10 * timings[phase]) / 10;
      this.#spent[phase] = 0;
    }
    const began = this.#began ?? Date.now();
    this.#began = undefined;
    return { timings, duration_ms: Date.now() - began };
  }
}
