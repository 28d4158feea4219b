/** Which decoded changes a table with no key can append. docs/adr/0013-appends-and-their-fence.md has the reasons. */

import type { Subscription, Tuple } from "../postgres/decoding/decoder.js";
import { MvccSnapshot } from "../postgres/snapshot.js";
import { readable } from "../postgres/sql.js";
import type { TextRow } from "../query/key-sql.js";
import type { Reason } from "../query/reason.js";
import type { PreparedTable } from "../tables/prepare.js";
import type { PendingChanges } from "./pending.js";

/** Adds a row of transaction `xid` to the changes, or says why it cannot be appended. */
export type InsertTaker = (changes: PendingChanges, xid: number, tuple: Tuple) => Reason | undefined;

/** Undefined if the table does not append this source's rows. */
export function insertTaker(
  { cursor, analysis }: Pick<PreparedTable, "cursor" | "analysis">,
  subscription: Subscription,
): InsertTaker | undefined {
  const { appends } = analysis;
  if (!appends?.relations.includes(subscription.relation.oid)) return undefined;
  const name = readable(subscription.relation);
  const before = cursor?.fence ? cursor.analysis.appends : undefined;
  if (!before) return () => ({ reason: `${name} has new rows, and the last sync did not record which ones it saw` });
  if (appends.columns.length > before.columns.length && appends.dropped !== before.dropped)
    return () => ({
      reason: `${name} has a new column, and rows may have been inserted under an earlier one of its name`,
    });

  const places = appends.columns.map((column) => subscription.columns.indexOf(column.name));
  return (changes, xid, tuple) => {
    const row: TextRow = [String(xid), String(subscription.relation.oid)];
    for (const [index, place] of places.entries()) {
      // A row lacks the columns that were added after it.
      if (tuple[place] === undefined && index < before.columns.length)
        return { reason: `a change to ${name} came without its column ${appends.columns[index].name}` };
      row.push(tuple[place] ?? null);
    }
    changes.inserts.add(row);
    return undefined;
  };
}

/** Rows behind a fence that is ahead of the snapshot would be appended a second time, once the fence had moved back. */
export function fenceAhead(fence: string | undefined, snapshot: MvccSnapshot): Reason | undefined {
  if (fence === undefined || snapshot.includes(new MvccSnapshot(fence))) return undefined;
  return { reason: "the server does not show every transaction that the last sync saw, as after a restore" };
}
