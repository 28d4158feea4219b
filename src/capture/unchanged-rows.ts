/** Sets aside the changed rows whose used columns are as they were. query/digests.ts says why that is safe. */

import type { Connection } from "../postgres/connection.js";
import type { Rule } from "../query/follow.js";
import type { ChangedTable, OutdatedLinks } from "./changed-table.js";
import type { KeySet } from "./key-set.js";

/** Those of the rule's `values` that may lead to keys. Adds the index of digests to `outdatedLinks`, if it was of use. */
export async function withoutUnchanged(
  table: ChangedTable,
  [{ digests, columns }, values]: [Rule, KeySet],
  connection: Connection,
  outdatedLinks: OutdatedLinks,
): Promise<KeySet> {
  if (!digests || !table.saved?.links) return values;
  const index = await (await import("./link-index.js")).LinkIndex.open(table, digests, connection);
  if (!index || !table.saved.links[index.id]) return values;

  const given = [...columns, "tableoid"];
  const places = index.sourceKey.map(({ name }) => given.indexOf(name));
  const [kept, outdated] = [table.changes.newSet(), table.changes.newSet()];
  for await (const batch of values.batches()) {
    const keys = batch.map((row) => places.map((place) => row[place]));
    const unchanged = await index.areUnchanged(keys);
    if (!unchanged) return values;
    await kept.addAll(batch.filter((_, row) => !unchanged[row]));
    await outdated.addAll(keys.filter((_, row) => !unchanged[row]));
  }
  outdatedLinks.set(index, outdated);
  return kept;
}
