/** From the values that the slot gave to the keys of the lake's rows. */
import type { Batch } from "../columnar/batch.js";
import { qualified, subquery } from "../postgres/sql.js";
import { fromText } from "../postgres/types.js";
import type { Rule } from "../query/follow.js";
import type { TextRow } from "../query/key-sql.js";
import type { QueryReader } from "../query/reader.js";
import { type ChangedTable, derivedKeys, type OutdatedLinks } from "./derived-keys.js";
import { assertExactText, KeysUnknown } from "./keys-unknown.js";
import { keyLimit, tooManyKeys } from "./pending.js";

export interface ChangedKeys {
  /** In the form that the lake stores; one may come twice. */
  keys: Batch;
  /** The same keys, as Postgres prints them. */
  texts: TextRow[];
  /** Whether a rule gave a null, so that the query may now return a row with no key. */
  sawNull: boolean;
  /** Whether a key may equal a row's in Postgres and differ from it in the lake, as 1.0 and 1.00 do. */
  inexact: boolean;
  outdatedLinks: OutdatedLinks;
}

export async function changedKeys(table: ChangedTable, reader: QueryReader): Promise<ChangedKeys> {
  const limit = keyLimit(table.saved);
  const derived = await derivedKeys(table, reader, limit);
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
