import { setTimeout as sleep } from "node:timers/promises";
import pRetry from "p-retry";
import { aborted } from "../errors.js";

/**
 * Repeats `attempt` for as long as `pauseAfter` gives a pause, in milliseconds, for its failure. The signal ends a
 * pause but never an attempt, so that no write is left in flight.
 */
export function retrying<T>(
  attempt: () => Promise<T>,
  pauseAfter: (error: Error, failures: number) => number | undefined,
  signal?: AbortSignal,
): Promise<T> {
  return pRetry(attempt, {
    forever: true,
    minTimeout: 0,
    factor: 1,
    async onFailedAttempt(error) {
      const pause = pauseAfter(error, error.attemptNumber);
      if (pause === undefined) throw error;
      await sleep(pause, undefined, { signal }).catch(() => Promise.reject(aborted()));
    },
  });
}
