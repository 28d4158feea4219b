/**
 * Which rows a merge by key must fetch: those of the changed keys, and what it owes to DDL that needs no reconcile.
 * Where they cannot be known, it throws `KeysUnknown`.
 */
import { type ChangedKeys, changedKeys } from "../capture/changed-keys.js";
import { assertExactText, KeysUnknown } from "../capture/keys-unknown.js";
import { unknownChange } from "../capture/subscriptions.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import type { ConvertedTable } from "../delta/merge/convert-table.js";
import { Merge } from "../delta/merge/merge.js";
import { Transaction } from "../delta/transaction.js";
import { followsSlot } from "../pipeline/prepare.js";
import { readable } from "../postgres/sql.js";
import type { SourceRelation } from "../query/analysis.js";
import { newPartitions } from "../query/migrations.js";
import { firstWithRows, inPartitions, mirrorsRows } from "../query/partition-rows.js";
import type { QueryReader } from "../query/reader.js";
import type { ObservedTable } from "./observe.js";

/** The rows that a merge by key must fetch. */
export interface PendingRows {
  changed: ChangedKeys | undefined;
  /** The condition for the rows that new partitions add to the query. */
  attached: string | undefined;
}

/** As far as a sync goes before it fetches a row, and so what `plan` and `verify` do too. */
export async function pendingRows(
  table: ObservedTable,
  base: Snapshot | undefined,
  reader: QueryReader,
): Promise<PendingRows> {
  if (!followsSlot(table)) return { changed: undefined, attached: undefined };
  const changed = table.changes.keys > 0 ? await changedKeys(table, reader) : undefined;
  await assertNoHiddenMove(table, base, reader);
  return { changed, attached: await newPartitionRows(table, reader) };
}

/** Checks that the lake holds every key that an UPDATE claimed was there; capture/hidden-moves.ts has the reason. */
async function assertNoHiddenMove(
  table: ObservedTable,
  base: Snapshot | undefined,
  reader: QueryReader,
): Promise<void> {
  const assumed = table.changes.presence?.assumed ?? [];
  if (assumed.length === 0) return;
  await assertExactText(reader, assumed);
  const keys = await reader.lakeKeys(assumed);
  // A merge that is never finished writes nothing.
  const trial = new Merge(new Transaction(table.lake.storage, base), table.definition);
  // Staged rows come from later snapshots, and so cannot tell which keys were there before.
  if (!keys || table.staged || (await trial.deleteKeys(keys)) > 0)
    throw new KeysUnknown(unknownChange(table.analysis.origin as SourceRelation, "identity"));
}

/** A new column is null in every row of the source. In the lake it is not, if it continues a dropped one of its name. */
export function assertNewColumnsAreNull({ saved, analysis }: ObservedTable, converted: ConvertedTable): void {
  const known = new Set(saved?.analysis.columns.map(({ name }) => name));
  const continued = analysis.columns.find(({ name }, index) => !known.has(name) && converted.sources[index]);
  if (continued)
    throw new KeysUnknown({
      reason: `the new column ${continued.name} continues a dropped one, whose values were kept`,
    });
}

/** Undefined if they add none. */
async function newPartitionRows({ saved, analysis }: ObservedTable, reader: QueryReader): Promise<string | undefined> {
  const partitions = newPartitions(saved?.analysis, analysis).filter(({ kind }) => kind !== "p");
  if (mirrorsRows(analysis, partitions)) return inPartitions(reader, partitions);
  const filled = await firstWithRows(reader.connection, partitions);
  if (!filled) return undefined;
  throw new KeysUnknown({
    reason: `the new partition ${readable(filled)} has rows, which the slot may not have seen`,
    remedy: "Create partitions ahead of their rows, with a sync in between.",
  });
}
