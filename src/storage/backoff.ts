/** How long to wait before a failed request to an object store is made again. The SDKs' own retries are off. */
import { Pg2DeltaError } from "../errors.js";
import { MINUTE, SECOND } from "../units.js";
import type { Bucket } from "./bucket.js";

const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 5 * SECOND;
/** Their pauses add up to a second or two, so that a server that is down is reported soon. */
const ATTEMPTS = 5;
/** Their pauses add up to about a minute. */
const THROTTLED_ATTEMPTS = 18;
/** A request that has taken this long has met a deadline, and would only meet it again. */
const PATIENCE = 4 * MINUTE;

/** Both stores answer so when a client should slow down. */
export function isThrottled(status: number | undefined): boolean {
  return status === 429 || status === 503;
}

/** For one request: the pause after each of its failures, or undefined to give up. */
export function backoff(bucket: Bucket): (error: Error, failures: number) => number | undefined {
  const began = performance.now();
  let faults = 0;
  return (error, failures) => {
    if (error instanceof Pg2DeltaError || performance.now() - began > PATIENCE) return undefined;
    const { status, transient } = bucket.explain(error);
    const again = isThrottled(status)
      ? failures < THROTTLED_ATTEMPTS
      : transient && ++faults < (bucket.attempts ?? ATTEMPTS);
    return again ? Math.min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** (failures - 1)) * (0.5 + Math.random()) : undefined;
  };
}

/** Whether the status leaves hope: no answer, one that broke off, a timeout or the server's own fault. */
export function isTransient(status: number | undefined): boolean {
  return status === undefined || status < 300 || status === 408 || (status >= 500 && status !== 501);
}
