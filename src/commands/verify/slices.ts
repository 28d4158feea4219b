/** Checks on a sample of keys that a fetch from slices gives the rows of the query itself. */

import { type Batch, BatchBuilder, combine, pick, rowsOf } from "../../columnar/batch.js";
import { ABSENT, CellIndex } from "../../columnar/cell-index.js";
import { describeKey } from "../../columnar/values.js";
import { differingColumns } from "../../delta/merge/stored-rows.js";
import { COUNT_AS_USUAL, COUNT_ROWS } from "../../postgres/explain.js";
import { rowsWithKeys } from "../../query/by-key.js";
import type { Wanted } from "../../query/key-sql.js";
import { hasKeyIn } from "../../query/key-sql.js";
import { reconcileRecovers } from "../../tables/recovery.js";
import type { Verifying } from "./compare.js";
import { type CheckResult, note, resultOf, type Tally, tally } from "./report.js";

/** Gives no result where a sync would not slice, or would reconcile since it cannot fetch such keys. */
export async function checkSlices(verifying: Verifying, samples: Wanted[]): Promise<CheckResult[]> {
  const { analysis, connection } = verifying.reader;
  if (!analysis.slices) return [];
  const wrong = await connection
    .savepoint(() => differingKeys(verifying, samples))
    .catch((error) => {
      if (!reconcileRecovers("fetch by key", error)) throw error;
    });
  return wrong && verifying.reader.sliced > 0 ? [resultOf("slices", wrong)] : [];
}

async function differingKeys({ reader, layout }: Verifying, samples: Wanted[]): Promise<Tally> {
  const { analysis, connection } = reader;
  const gather = async (batches: AsyncIterable<Batch>): Promise<Batch> => {
    const all = new BatchBuilder(analysis.columns.length);
    for await (const batch of batches) all.append(batch);
    return all.batch();
  };
  const wrong = tally();
  await connection.query(COUNT_ROWS);
  for (const wanted of samples) {
    const before = reader.sliced;
    const ours = await gather(rowsWithKeys(reader, wanted));
    if (reader.sliced === before) continue;
    const whole = await gather(reader.rows(hasKeyIn(pick(analysis.columns, wanted.columns), wanted.values)));
    for (const [rows, others] of [
      [whole, ours],
      [ours, whole],
    ]) {
      const [keys, index] = [pick(rows, analysis.key), new CellIndex(combine(pick(others, analysis.key)))];
      const cells = combine(keys);
      for (let row = 0; row < rowsOf(rows); row++) {
        const other = index.find(cells, row);
        const differs = (): boolean =>
          differingColumns(layout, analysis.floatSums ?? [], [rows, row], [others, other]).length > 0;
        if (other === ABSENT || (rows === whole && differs()))
          note(wrong, () => describeKey(pick(layout.fields, analysis.key), keys, row));
      }
    }
  }
  await connection.query(COUNT_AS_USUAL);
  return wrong;
}
