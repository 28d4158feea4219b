/** From the values that the slot gave to the keys of the lake's rows. */
import type { Batch } from "../columnar/batch.js";
import { messageOf } from "../errors.js";
import type { PreparedTable } from "../pipeline/prepare.js";
import { reconcileRecovers } from "../pipeline/recovery.js";
import { findInexactText } from "../postgres/encoding.js";
import { qualified, subquery } from "../postgres/sql.js";
import { fromText } from "../postgres/types.js";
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
import type { Reason } from "../query/reason.js";
import type { LinkIndex } from "./link-index.js";
import { keyLimit, type PendingChanges, tooManyKeys } from "./pending.js";

export interface ChangedKeys {
  /** In the form that the lake stores; one may come twice. */
  keys: Batch;
  /** The same keys, as Postgres prints them. */
  texts: TextRow[];
  /** Whether a rule gave a null, so that the query may now return a row with no key. */
  sawNull: boolean;
  /** Whether a key may equal a row's in Postgres and differ from it in the lake, as 1.0 and 1.00 do. */
  inexact: boolean;
  /** For each link index that the changes outdate, the keys of its rows that differ from the source's. */
  outdatedLinks: Map<LinkIndex, TextRow[]>;
}

/** Thrown when the keys turn out not to be known after all. */
export class KeysUnknown extends Error {
  readonly reason: Reason;

  constructor(reason: Reason) {
    super(reason.reason);
    this.reason = reason;
  }
}

type Changed = PreparedTable & { changes: PendingChanges };

export async function changedKeys(table: Changed, reader: QueryReader): Promise<ChangedKeys> {
  const limit = keyLimit(table.saved);
  const derived = await followDerived(table, reader, limit);
  let all = derived.keys;
  let inexact = derived.inexact;
  for (const [rule, values] of table.changes.byRule()) {
    if (rule.derived) continue;
    await assertExactText(reader, values);
    const keys = rule.lookup || rule.castFrom ? await lookUp(reader, rule, values, limit) : values;
    if (keys.length > limit) throw new KeysUnknown(tooManyKeys(limit));
    if (keys !== values) await assertExactText(reader, keys);
    all = all.concat(keys);
    inexact ||= !rule.own && !rule.redundant;
  }
  const whole = all.filter((key) => !key.includes(null));
  const keys = await reader.lakeKeys(whole);
  if (!keys) throw new KeysUnknown({ reason: "a changed key holds a value that the lake has to replace" });
  return {
    keys,
    texts: whole,
    sawNull: whole.length < all.length,
    inexact: inexact && reader.key.some((column) => !column.exact),
    outdatedLinks: derived.outdatedLinks,
  };
}

/** The keys that the derived rules lead to. */
async function followDerived(
  table: Changed,
  reader: QueryReader,
  limit: number,
): Promise<{ keys: TextRow[] } & Pick<ChangedKeys, "inexact" | "outdatedLinks">> {
  const { connection } = reader;
  const pending = [...table.changes.byRule()].filter(([rule]) => rule.derived);
  const outdatedLinks: ChangedKeys["outdatedLinks"] = new Map();
  const changed = new Map<string, ChangedRows>();
  for (const [rule, values] of pending)
    changed.set(rule.table, await changedRows(table, reader, rule, values, outdatedLinks));

  const lookups = pending.flatMap(([rule]) => rule.derived ?? []);
  if (await callsVolatile(connection, lookups))
    throw new KeysUnknown({ reason: "a rule in the state calls a volatile function" });
  let keys: TextRow[] = [];
  let inexact = false;
  for (const [rule] of pending) {
    const context = { connection, changed, limit: limit + 1, guard: guardOf(reader, rule, limit) };
    for (const lookup of rule.derived ?? []) {
      const found = await runLookup(lookup, rule.table, context);
      keys = distinctRows(keys.concat(lookup.nullable ? found : found.filter((key) => !key.includes(null))));
      if (keys.length > limit) throw new KeysUnknown(tooManyKeys(limit));
      inexact ||= lookup.inexact === true;
    }
  }
  return { keys, inexact, outdatedLinks };
}

/** The WAL's own values; or, where those only name the rows, the link index's old values and the source's new ones. */
async function changedRows(
  table: Changed,
  reader: QueryReader,
  { link, columns, table: name }: Rule,
  values: TextRow[],
  outdatedLinks: ChangedKeys["outdatedLinks"],
): Promise<ChangedRows> {
  await assertExactText(reader, values);
  if (!link) return { columns, rows: values };
  const index = new (await import("./link-index.js")).LinkIndex(table, link, reader.connection);
  const changes = await index.changes(values);
  if (!changes) throw new KeysUnknown({ reason: `the link index of ${name} is missing, damaged or out of step` });
  await assertExactText(reader, changes.rows);
  if (changes.outdated.length > 0) outdatedLinks.set(index, changes.outdated);
  return { columns: link.columns.map((column) => column.name), rows: changes.rows };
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

/** For values that are about to go back to Postgres, which must find the rows that they came from. */
export async function assertExactText({ connection }: QueryReader, values: TextRow[]): Promise<void> {
  const inexact = await findInexactText(connection, values);
  if (inexact === undefined) return;
  throw new KeysUnknown({
    reason: `a changed key does not come back the same from UTF-8 to the database's encoding, ${connection.encoding}`,
    remedy: "Key the table by a number, or use a UTF8 database.",
  });
}

async function lookUp(
  { connection, config, key }: QueryReader,
  rule: Rule,
  values: TextRow[],
  limit: number,
): Promise<TextRow[]> {
  const names = (count: number): string[] => Array.from({ length: count }, (_, place) => `c${place}`);
  let sql = rule.lookup && config.follow[rule.lookup.entry][rule.lookup.index].lookup;
  if (!sql) {
    const typed = rule.castFrom?.map((type, place) => `c${place}::${qualified(type)}`);
    const arrays = key.map((_, place) => `$${place + 1}::text[]`);
    sql = `select ${typed?.join(", ")} from unnest(${arrays.join(", ")}) as t (${names(key.length).join(", ")})`;
  }
  const texts = key.map((column, place) => `${fromText(column, `c${place}`)}::text collate "C" as c${place}`);
  const given = rule.lookup ? values.concat(unpadded(values)) : values;
  const rows = await connection.query<Record<string, string | null>>(
    `select distinct ${texts.join(", ")} from ${subquery(sql)} as lookup (${names(key.length).join(", ")}) limit ${limit + 1}`,
    rule.columns.map((_, place) => given.map((row) => row[place])),
  );
  return rows.map((row) => Object.values(row));
}

/** A `char(n)` comes with its padding, which the text or varchar that it is joined to lacks. */
function unpadded(values: TextRow[]): TextRow[] {
  return values
    .filter((row) => row.some((value) => value?.endsWith(" ")))
    .map((row) => row.map((value) => value?.replace(/ +$/, "") ?? null));
}
