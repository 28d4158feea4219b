export type Phase = "prepare" | "peek" | "fetch" | "merge" | "commit" | "confirm";

/** Charges time to whichever phase is current. */
export class Stopwatch {
  readonly #spent: Record<Phase, number>;
  readonly #began = Date.now();
  #phase: Phase | undefined;
  #since = process.hrtime.bigint();

  constructor(phase: Phase = "prepare", spent = { prepare: 0, peek: 0, fetch: 0, merge: 0, commit: 0, confirm: 0 }) {
    this.#phase = phase;
    this.#spent = spent;
  }

  /** With no phase, it stops. */
  enter(phase?: Phase): void {
    const now = process.hrtime.bigint();
    if (this.#phase) this.#spent[this.#phase] += Number(now - this.#since) / 1e6;
    this.#phase = phase;
    this.#since = now;
  }

  /** For work that runs beside other work: a stopwatch with a phase of its own, which adds to the same totals. */
  fork(phase: Phase): Stopwatch {
    return new Stopwatch(phase, this.#spent);
  }

  /** Charges the waits for `items` to `phase`. */
  async *waitingFor<T>(phase: Phase, items: AsyncIterable<T>): AsyncGenerator<T> {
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

  get elapsedMs(): number {
    return Date.now() - this.#began;
  }

  read(): Record<Phase, number> {
    this.enter(this.#phase);
    const rounded = Object.entries(this.#spent).map(([phase, ms]) => [phase, Math.round(10 * ms) / 10]);
    return Object.fromEntries(rounded);
  }
}
