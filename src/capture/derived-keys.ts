/** The keys that derived rules lead to. Where those cannot be found, it throws `KeysUnknown`. */

import { pick } from "../columnar/batch.js";
import { COUNT_ROWS } from "../postgres/explain.js";
import { storableMessage } from "../postgres/failures.js";
import { revealGuard } from "../query/derive/guards.js";
import { type Lookup, labelOf, termsOf } from "../query/derive/lookup.js";
import { type ChangedRows, callsVolatile, type LookupContext, runLookup } from "../query/derive/run-lookup.js";
import type { Rule } from "../query/follow.js";
import type { TextRow, Wanted } from "../query/key-sql.js";
import type { QueryReader } from "../query/reader.js";
import { reconcileRecovers } from "../tables/recovery.js";
import type { ChangedTable, OutdatedLinks } from "./changed-table.js";
import { KeySet } from "./key-set.js";
import { assertExactText, KeysUnknown } from "./keys-unknown.js";
import { tooManyKeys } from "./pending.js";
import { withoutUnchanged } from "./unchanged-rows.js";

/** So many are kept for slices, which serve changes that are small beside their table. */
const MOST_PREIMAGES = 200_000;

export interface DerivedKeys extends Required<Omit<Wanted, "values">> {
  keys: KeySet;
  inexact: boolean;
  outdatedLinks: OutdatedLinks;
}

export async function derivedKeys(table: ChangedTable, reader: QueryReader, limit: number): Promise<DerivedKeys> {
  const { connection, analysis } = reader;
  if (analysis.slices) await connection.query(COUNT_ROWS);
  // All come first, since one table's lookup may read another's changed rows.
  const { changed, outdatedLinks } = await changedRows(table, reader);
  const rules = table.analysis.rules.filter((rule) => rule.derived && changed.has(rule.table));
  const lookups = rules.flatMap((rule) => rule.derived ?? []);
  const terms = lookups.flatMap((lookup) => termsOf(lookup));
  if (await callsVolatile(connection, terms))
    throw new KeysUnknown({ reason: "a rule in the state calls a volatile function" });

  const columns = sharedColumns(table, lookups);
  const [keys, preimages] = [table.changes.newSet(), new Map<string, string>()];
  const reveal: LookupContext["reveal"] = (guard) => revealGuard(reader, guard);
  for (const rule of rules) {
    const context = { connection, changed, limit, reveal, collect: collectorOf(table, reader, rule, limit) };
    for (const lookup of rule.derived ?? []) {
      const { key, hashed = [] } = lookup;
      const places = columns.map((column) => (lookup.columns ?? analysis.key).indexOf(column));
      for await (const rows of runLookup(lookup, rule.table, context)) {
        const found = lookup.nullable ? rows : rows.filter((row) => !row.includes(null));
        for (const row of hashed.length > 0 && preimages.size < MOST_PREIMAGES ? found : [])
          for (const [at, place] of hashed.entries())
            preimages.set(row[place] as string, row[key.length + at] as string);
        await keys.addAll(found.map((row) => pick(row, places)));
        if (await KeySet.exceed([keys], limit)) throw new KeysUnknown(tooManyKeys(limit));
      }
    }
  }
  return { keys, columns, preimages, inexact: lookups.some((lookup) => lookup.inexact), outdatedLinks };
}

/** The key; or, if some changes lead only to a part of it, the columns that all of them lead to. */
function sharedColumns({ analysis: { key }, changes }: ChangedTable, lookups: Lookup[]): number[] {
  const others = [...changes.byRule()].flatMap(([rule]) => (rule.derived ? [] : [rule.part ?? key]));
  const [first = key, ...rest] = [...lookups.map((lookup) => lookup.columns ?? key), ...others];
  const shared = first.filter((column) => rest.every((columns) => columns.includes(column)));
  if (shared.length === 0) throw new KeysUnknown({ reason: "its changes lead to different parts of its key" });
  return key.every((column) => shared.includes(column)) ? key : shared;
}

/** The WAL's own values; or, where those only name the rows, the link index's old values and the source's new ones. */
async function changedRows(
  table: ChangedTable,
  reader: QueryReader,
): Promise<{ changed: Map<string, ChangedRows>; outdatedLinks: OutdatedLinks }> {
  const changed = new Map<string, ChangedRows>();
  const outdatedLinks: OutdatedLinks = new Map();
  for (const [rule, logged] of table.changes.byRule()) {
    const { derived, link, columns, table: name } = rule;
    if (!derived) continue;
    for await (const batch of logged.batches()) await assertExactText(reader, batch);
    const failed = giveUp(`reading the changes of ${name}`);
    const values = await withoutUnchanged(table, [rule, logged], reader.connection, outdatedLinks).catch(failed);
    if (values.size === 0) continue;
    if (!link) {
      changed.set(name, { columns, rows: values });
      continue;
    }
    const unusable = new KeysUnknown({ reason: `the link index of ${name} is missing, damaged or out of step` });
    const index = await (await import("./link-index.js")).LinkIndex.open(table, link, reader.connection);
    if (!index) throw unusable;
    const [rows, outdated] = [table.changes.newSet(), table.changes.newSet()];
    for await (const batch of values.batches()) {
      const changes = await index.changes(batch).catch(failed);
      if (!changes) throw unusable;
      await assertExactText(reader, changes.rows);
      await rows.addAll(changes.rows);
      await outdated.addAll(changes.outdated);
    }
    const computed = link.columns.flatMap(({ name, term }) => (term ? { name, term } : []));
    // A row that is filtered out, or came and went between two syncs, is on neither side.
    if (rows.size > 0) changed.set(name, { columns: link.columns.map((column) => column.name), rows, computed });
    if (outdated.size > 0) outdatedLinks.set(index, outdated);
  }
  return { changed, outdatedLinks };
}

function giveUp(step: string): (error: unknown) => never {
  return (error) => {
    if (!reconcileRecovers("lookup", error)) throw error;
    throw new KeysUnknown({ reason: `${step} fails: ${storableMessage(error)}` });
  };
}

/** Gives up on a step that fails or finds too much, and names it. */
function collectorOf(
  { changes }: ChangedTable,
  reader: QueryReader,
  rule: Rule,
  limit: number,
): LookupContext["collect"] {
  return (hop, pages) => {
    const step = `following the changes of ${rule.table} to ${hop ? labelOf(hop.table) : "the key"}`;
    return gatherKeys(changes.newSet(), pages, reader, limit, `; they were found by ${step}`).catch(giveUp(step));
  };
}

/** Adds what a lookup finds to `keys`, unless that is more than `limit`. `foundBy` ends the reason then. */
export async function gatherKeys(
  keys: KeySet,
  pages: AsyncIterable<TextRow[]>,
  reader: QueryReader,
  limit: number,
  foundBy = "",
): Promise<KeySet> {
  for await (const page of pages) {
    await keys.addAll(page);
    if (await KeySet.exceed([keys], limit)) throw new KeysUnknown({ reason: tooManyKeys(limit).reason + foundBy });
    await assertExactText(reader, page);
  }
  return keys;
}
