import { aborted, asPg2DeltaError } from "../errors.js";

/** Runs a call of the library, whose failure is a `Pg2DeltaError`: ABORTED, whatever reason the signal was given. */
export async function interruptible<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
  try {
    signal?.throwIfAborted();
    return await work();
  } catch (thrown) {
    const error = asPg2DeltaError(thrown);
    throw signal?.aborted && error.code === "INTERNAL" ? aborted() : error;
  }
}
