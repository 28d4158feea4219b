/**
 * Keys that cannot be in the lake, so that a merge need not search for them. With random keys, such as UUIDs, that
 * search would open every file. A key is new when all of this holds:
 *
 * 1. The lake table equals its source at the last sync's snapshot. A commit that the state missed, as after a crash,
 *    makes the run a reconcile, which never comes here.
 * 2. The key's first change since that snapshot is an INSERT. The slot may replay changes that the snapshot had
 *    already seen; the router does not count those.
 * 3. Postgres keeps the key unique at every moment, so no row had it just before that INSERT.
 */

import { type Batch, combine, rowsOf, rowsWhere, take } from "../columnar/batch.js";
import { CellIndex } from "../columnar/cell-index.js";
import type { Analysis } from "../query/analysis.js";
import type { Rule } from "../query/follow.js";
import type { QueryReader } from "../query/reader.js";
import type { Cursor } from "../state/state.js";
import type { PendingChanges } from "./pending.js";

/** The lake stores infinity as the first or the last day, so there two keys of the source are one. A zone may shift the day. */
const END_OF_TIME = /^(-?infinity|9999-12-31|10000-01-01|0001-01-01|0001-12-31)/;

/** Only for a merge by key. `changed` holds all of its changed keys, in the lake's form. */
export async function newKeys(
  { changes, cursor, analysis }: { changes: PendingChanges; cursor: Cursor | undefined; analysis: Analysis },
  reader: QueryReader,
  changed: Batch,
): Promise<Batch | undefined> {
  const rule = analysis.rules.find((it) => isUniqueKey(analysis, it));
  if (!rule || !cursor || cursor.awaited.length > 0 || cursor.ahead === "unknown") return undefined;
  const inserted = changes
    .insertedFirst(rule)
    .filter((key) => !key.some((value) => value === null || END_OF_TIME.test(value)));
  if (inserted.length === 0) return undefined;
  const keys = inserted.length === rowsOf(changed) ? changed : await reader.lakeKeys(inserted);
  if (!keys) return undefined;

  // A key that some other change also leads to is searched for as usual.
  const index = new CellIndex(combine(changed));
  const repeated = new Set(index.firsts.filter((first, row) => first !== row));
  const cells = combine(keys);
  return take(
    keys,
    rowsWhere(rowsOf(keys), (row) => !repeated.has(index.find(cells, row))),
  );
}

/** Whether the rule gives the key of a `table:` entry, and a unique index that cannot be deferred lies within it. */
function isUniqueKey({ origin, relations, columns, key }: Analysis, rule: Rule): boolean {
  const isKey =
    key.length === rule.columns.length && key.every((index, place) => columns[index].name === rule.columns[place]);
  if (!origin || !rule.own || rule.castFrom || !isKey || !key.every((index) => columns[index].exact)) return false;
  const table = relations.find(({ schema, name }) => schema === origin.schema && name === origin.name);
  // An index covers a table's partitions, but not the children that inherit from it.
  if (!table || !rule.relations.includes(table.oid) || (table.kind !== "p" && rule.relations.length > 1)) return false;
  // Postgres accepts only such an index as a replica identity.
  const indexed = (table.identityKind === "d" || table.identityKind === "i") && table.identity.length > 0;
  return indexed && table.identity.every((column) => rule.columns.includes(column));
}
