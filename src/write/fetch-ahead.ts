/** Lets Postgres fetch the rows of one batch of keys while those of the batch before are merged. */

import type { KeyBatch } from "../capture/changed-keys.js";
import type { Batch } from "../columnar/batch.js";
import type { TextRow } from "../query/key-sql.js";

export interface FetchedKeys {
  keys: Batch;
  /** To be read to its end before the next is asked for. Nothing else may use the connection until the last has been. */
  rows: AsyncIterable<Batch>;
}

interface Fetch {
  keys: Batch;
  rows: AsyncGenerator<Batch>;
  first: Promise<IteratorResult<Batch>>;
  hasAnswered?: true;
}

/** `cancel` stops the statement under way. */
export async function* fetchAhead(
  batches: AsyncIterable<KeyBatch> | KeyBatch[],
  rowsOf: (keys: TextRow[]) => AsyncGenerator<Batch>,
  cancel: () => Promise<void>,
): AsyncGenerator<FetchedKeys> {
  const remaining = Array.isArray(batches) ? batches.values() : batches[Symbol.asyncIterator]();
  let fetch: Fetch | undefined;
  const beginNext = async (): Promise<void> => {
    const { done, value } = await remaining.next();
    fetch = undefined;
    if (done) return;
    const rows = rowsOf(value.texts);
    const next: Fetch = { keys: value.keys, rows, first: rows.next() };
    // A failure is met when its rows are read.
    void Promise.allSettled([next.first]).then(() => Object.assign(next, { hasAnswered: true }));
    fetch = next;
  };
  async function* read({ first, rows }: Fetch): AsyncGenerator<Batch> {
    const { done, value } = await first;
    if (!done) yield value;
    yield* rows;
    await beginNext();
  }
  try {
    await beginNext();
    while (fetch) yield { keys: fetch.keys, rows: read(fetch) };
  } finally {
    if (fetch && !fetch.hasAnswered) await cancel().catch(() => {});
    await fetch?.rows.return(undefined);
  }
}
