/** The one step that is not safe to repeat. docs/adr/0013-appends-and-their-fence.md says what keeps it from that. */

import { KeysUnknown } from "../capture/keys-unknown.js";
import type { Batch } from "../columnar/batch.js";
import { findInexactText } from "../postgres/encoding.js";
import { MvccSnapshot } from "../postgres/snapshot.js";
import { overInserts } from "../query/inserted-sql.js";
import { lostPartitions } from "../query/lost-partitions.js";
import { partitionsChanged } from "../query/migrations.js";
import type { QueryReader } from "../query/reader.js";
import type { Decision } from "./decide.js";
import type { LoadedTable, Step } from "./plan.js";

/** The rows that the query has gained since the table's fence, and that meet `condition`. */
export async function* appendedRows(
  { analysis, cursor, changes, phase }: LoadedTable,
  { partitions }: Extract<Step, { kind: "append" }>,
  reader: QueryReader,
  condition = "true",
): AsyncGenerator<Batch> {
  const { connection } = reader;
  for (const from of partitions?.froms ?? []) yield* reader.rowsFrom(from, condition);
  // A backlog may hold rows of partitions that have gone since, or that are read whole.
  const lost = new Set(lostPartitions(cursor?.analysis, analysis).map(({ oid }) => oid));
  // The peek went by the state's fence, which a commit may have passed just before a crash.
  const fence = phase.kind === "following" && phase.fence ? new MvccSnapshot(phase.fence) : undefined;
  for await (const batch of changes.inserts.batches()) {
    const rows = batch
      .filter(([xid, oid]) => !fence?.seesWide(Number(xid)) && !lost.has(Number(oid)))
      .map((row) => row.slice(2));
    if ((await findInexactText(connection, rows)) !== undefined) {
      throw new KeysUnknown({
        reason: `an inserted value does not come back the same from UTF-8 to the database's encoding, ${connection.encoding}`,
      });
    }
    if (rows.length > 0) yield* reader.rowsFrom(overInserts(reader.stopped, analysis, rows), condition);
  }
}

/** What an append's commit records, so that it stands even if the state is then not saved; see tables/lake-table.ts. */
export function fenceParameters(
  { saved, analysis }: LoadedTable,
  { steps }: Decision,
  snapshot: MvccSnapshot,
): Record<string, string> {
  if (!steps.includes("append")) return {};
  // A state that does not know of new partitions would have them read again, and one with an older clock its edges.
  const continues = !analysis.moving && !partitionsChanged(saved?.analysis, analysis) && saved?.pass?.time;
  return { fence: snapshot.text, ...(continues && { continues }) };
}
