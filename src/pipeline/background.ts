/** Waiting for work that may outlast a turn. */
import { setTimeout as sleep } from "node:timers/promises";

/** A promise whose result is collected later, by a loop that must not wait for it. */
export class Background<T> {
  /** Never rejects. */
  readonly ended: Promise<void>;
  result: PromiseSettledResult<T> | undefined;

  constructor(work: Promise<T>) {
    this.ended = Promise.allSettled([work]).then(([result]) => {
      this.result = result;
    });
  }

  /** Its value, or its failure thrown. */
  async value(): Promise<T> {
    await this.ended;
    const result = this.result as PromiseSettledResult<T>;
    if (result.status === "rejected") throw result.reason;
    return result.value;
  }
}

/** How long a turn waits for slow work before leaving it to go on as a job. */
export class Patience {
  /** Resolves when it has run out. */
  readonly over: Promise<void>;
  isOver = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(ms: number) {
    this.over = new Promise((resolve) => {
      if (!Number.isFinite(ms)) return;
      this.#timer = setTimeout(() => {
        this.isOver = true;
        resolve();
      }, ms);
    });
  }

  stop(): void {
    clearTimeout(this.#timer);
  }
}

/** Ends early, and quietly, when the signal fires. */
export function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return sleep(Math.max(0, ms), undefined, { signal }).catch(() => {});
}
