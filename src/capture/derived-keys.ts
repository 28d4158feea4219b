/** The keys that derived rules lead to. Where those cannot be found, it throws `KeysUnknown`. */
import { messageOf } from "../errors.js";
import type { PreparedTable } from "../pipeline/prepare.js";
import { reconcileRecovers } from "../pipeline/recovery.js";
import { labelOf } from "../query/derive/lookup.js";
import {
  type ChangedRows,
  callsVolatile,
  distinctRows,
  type LookupContext,
  runLookup,
} from "../query/derive/run-lookup.js";
import type { Rule } from "../query/follow.js";
import type { TextRow } from "../query/key-sql.js";
import type { QueryReader } from "../query/reader.js";
import { assertExactText, KeysUnknown } from "./keys-unknown.js";
import type { LinkIndex } from "./link-index.js";
import { type PendingChanges, tooManyKeys } from "./pending.js";

export type ChangedTable = PreparedTable & { changes: PendingChanges };

/** For each link index that the changes outdate, the keys of its rows that differ from the source's. */
export type OutdatedLinks = Map<LinkIndex, TextRow[]>;

export async function derivedKeys(
  table: ChangedTable,
  reader: QueryReader,
  limit: number,
): Promise<{ keys: TextRow[]; inexact: boolean; outdatedLinks: OutdatedLinks }> {
  const { connection } = reader;
  // All come first, since one table's lookup may read another's changed rows.
  const { changed, outdatedLinks } = await changedRows(table, reader);
  const rules = table.analysis.rules.filter((rule) => rule.derived && changed.has(rule.table));
  const lookups = rules.flatMap((rule) => rule.derived ?? []);
  if (await callsVolatile(connection, lookups))
    throw new KeysUnknown({ reason: "a rule in the state calls a volatile function" });

  let keys: TextRow[] = [];
  for (const rule of rules) {
    const context = { connection, changed, limit: limit + 1, guard: guardOf(reader, rule, limit) };
    for (const lookup of rule.derived ?? []) {
      const found = await runLookup(lookup, rule.table, context);
      keys = distinctRows(keys.concat(lookup.nullable ? found : found.filter((key) => !key.includes(null))));
      if (keys.length > limit) throw new KeysUnknown(tooManyKeys(limit));
    }
  }
  return { keys, inexact: lookups.some((lookup) => lookup.inexact), outdatedLinks };
}

/** The WAL's own values; or, where those only name the rows, the link index's old values and the source's new ones. */
async function changedRows(
  table: ChangedTable,
  reader: QueryReader,
): Promise<{ changed: Map<string, ChangedRows>; outdatedLinks: OutdatedLinks }> {
  const changed = new Map<string, ChangedRows>();
  const outdatedLinks: OutdatedLinks = new Map();
  for (const [{ derived, link, columns, table: name }, values] of table.changes.byRule()) {
    if (!derived) continue;
    await assertExactText(reader, values);
    if (!link) {
      changed.set(name, { columns, rows: values });
      continue;
    }
    const index = new (await import("./link-index.js")).LinkIndex(table, link, reader.connection);
    const changes = await index.changes(values);
    if (!changes) throw new KeysUnknown({ reason: `the link index of ${name} is missing, damaged or out of step` });
    await assertExactText(reader, changes.rows);
    // A row that came and went between two syncs is on neither side.
    if (changes.rows.length > 0)
      changed.set(name, { columns: link.columns.map((column) => column.name), rows: changes.rows });
    if (changes.outdated.length > 0) outdatedLinks.set(index, changes.outdated);
  }
  return { changed, outdatedLinks };
}

/** Gives up on a step that fails or finds too much, and names it. */
function guardOf(reader: QueryReader, rule: Rule, limit: number): LookupContext["guard"] {
  return async (hop, run) => {
    const step = `following the changes of ${rule.table} to ${hop ? labelOf(hop.table) : "the key"}`;
    const rows = await run().catch((error) => {
      if (!reconcileRecovers("lookup", error)) throw error;
      throw new KeysUnknown({ reason: `${step} fails: ${messageOf(error)}` });
    });
    if (rows.length > limit)
      throw new KeysUnknown({ reason: `${tooManyKeys(limit).reason}; they were found by ${step}` });
    await assertExactText(reader, rows);
    return rows;
  };
}
