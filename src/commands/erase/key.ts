/** The key to erase, and which of the lake's values Postgres calls equal to it. */

import type { TableConfig } from "../../config/tables.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import type { KeyPart } from "../../delta/maintenance/traces.js";
import { condition } from "../../delta/read/rows.js";
import { fieldNamed } from "../../delta/read/scan.js";
import { layoutOf } from "../../delta/schema/layout.js";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import type { Connection } from "../../postgres/connection.js";
import { sqlState } from "../../postgres/failures.js";
import { readInShortTries } from "../../postgres/locks.js";
import { identifier, literal, qualified, subquery } from "../../postgres/sql.js";
import { fromText, lakeForm } from "../../postgres/types.js";
import type { Analysis } from "../../query/analysis.js";
import { type QueryColumn, reference } from "../../query/columns.js";
import { hasKeyIn, valuesTable } from "../../query/key-sql.js";
import { selectOf } from "../../query/select.js";
import { keyValues, notTheKey } from "../key-argument.js";

/** Text for each column, by its name in the lake. */
export type Key = Record<string, string | null>;

const TEXTS_AT_ONCE = 10_000;
const DEFAULT_COLLATION = '"default"';

/**
 * These types print a value in one way, but past rows keep the spelling of an earlier length or type. They are common
 * keys of large tables, so the server is spared the comparison.
 */
const PLAIN_FORMS = new Map<string, (text: string) => string>([
  ["bpchar", (text) => text.replace(/ +$/, "")],
  ["uuid", (text) => text.replace(/[-{}]/g, "").toLowerCase()],
  ["numeric", (text) => (text.includes(".") ? text.replace(/\.?0*$/, "") : text)],
]);

const ENDS_OF_TIME = new Map([
  ["infinity", "9999-12-31 23:59:59.999999"],
  ["-infinity", "0001-01-01 00:00:00"],
]);

/** What a table is, as far as it is known. One that has left the configuration has no `config`. */
export interface KnownTable {
  name: string;
  config: TableConfig | undefined;
  analysis: Analysis | undefined;
  snapshot: Snapshot | undefined;
}

/** Only a table with no key is searched by other columns: elsewhere the source could have the row under another value. */
export function parseKey({ name, snapshot, analysis }: KnownTable, given: string[], nulls: string[]): Key {
  if (given.length + nulls.length === 0)
    throw new Pg2DeltaError("USAGE", "no key was given", { remedy: "Name the row with --key VALUE." });
  const queried = analysis?.columns.map(({ lakeName }) => lakeName) ?? [];
  const columns = snapshot?.schema.fields.map((field) => field.name) ?? queried;
  const key = snapshot ? layoutOf(snapshot).key : (analysis?.key.map((index) => queried[index]) ?? []);
  const notNull = key.filter((column) => !nulls.includes(column));
  const values: Key = given.length > 0 ? keyValues({ name, columns, key: notNull }, given) : {};
  const named = [...Object.keys(values), ...nulls];
  if (key.length > 0 && (named.length !== key.length || key.some((column) => !named.includes(column))))
    throw notTheKey(name, key);
  return { ...values, ...Object.fromEntries(nulls.map((column) => [column, null])) };
}

/** With no modifiers, since a cast to varchar(5) would cut a longer value down to another row's key. */
export function columnNamed({ columns }: Analysis, name: string): QueryColumn {
  const column = columns.find(({ lakeName }) => lakeName === name);
  if (column) return { ...column, modifiers: [] };
  throw new Pg2DeltaError("USAGE", `the table's query has no column ${name}`, {
    remedy: "If the column was renamed, run sync first, and give its new name.",
  });
}

export function rejectBadValue(cause: unknown): never {
  if (!/^22(P02|003|007|008|009)$/.test(sqlState(cause) ?? "")) throw cause;
  throw new Pg2DeltaError("USAGE", messageOf(cause), { remedy: "Write the key as the table shows it.", cause });
}

/** How to know the key among the values of `snapshot`. Call it outside a transaction. */
export async function keyParts(
  connection: Connection,
  table: KnownTable,
  snapshot: Snapshot,
  key: Key,
): Promise<KeyPart[]> {
  const parts: KeyPart[] = [];
  for (const [name, value] of Object.entries(key)) {
    const field = fieldNamed(snapshot, name);
    const column = await typedColumn(connection, table, name);
    if (value === null || !column) parts.push(condition(snapshot, name, value));
    else if (!column.exact) {
      const collation = await collationOf(connection, table, column);
      await connection.query(`select ${fromText(column, literal(value))}`).catch(rejectBadValue);
      parts.push({ field, spellings: (texts) => equalTexts(connection, column, collation, value, texts) });
    } else {
      const stored = await storedText(connection, column, value);
      const plain = field.type === "string" && PLAIN_FORMS.get(column.source.name);
      if (!plain) parts.push(condition(snapshot, name, stored));
      else parts.push({ field, spellings: async (texts) => texts.filter((text) => plain(text) === plain(stored)) });
    }
  }
  return parts;
}

/** Undefined for a table that has left the configuration, if the column's type is not known or was dropped. */
async function typedColumn(
  connection: Connection,
  { config, analysis }: KnownTable,
  name: string,
): Promise<QueryColumn | undefined> {
  if (!analysis || (!config && !analysis.columns.some(({ lakeName }) => lakeName === name))) return undefined;
  const column = columnNamed(analysis, name);
  const types = await connection.query("select where to_regtype($1) is not null", [qualified(column.source)]);
  return types.length > 0 ? column : undefined;
}

/** The value as the lake stores it: an instant in UTC, say. */
async function storedText(connection: Connection, column: QueryColumn, value: string): Promise<string> {
  const { type, source } = column;
  const form = lakeForm(column, reference(column));
  const local = source.name === "timestamptz" ? `(${form} at time zone 'UTC')` : form;
  const { text } = await connection
    .one<{ text: string }>(`select (${local})::text as text from ${valuesTable([column], [[value]])}`)
    .catch(rejectBadValue);
  // The lake holds an infinite time as the first or last one that it can.
  const end = /^(date|timestamp)/.test(type.kind) && ENDS_OF_TIME.get(text);
  return end ? end.slice(0, type.kind === "date" ? 10 : undefined) : text;
}

/** Of the query's column or, with no query to ask, of the source column that it showed. */
async function collationOf(
  connection: Connection,
  { config, analysis }: KnownTable,
  column: QueryColumn,
): Promise<string> {
  const { origin, shown, columns } = analysis as Analysis;
  const [relation, number] = shown?.[columns.findIndex(({ name }) => name === column.name)] ?? [0, 0];
  const sql =
    config && !config.union
      ? `select pg_collation_for(q.${identifier(column.name)}::text) as name
       from (select) as one left join (select * from ${subquery(selectOf(config, origin))} as q limit 0) as q on true`
      : `select attcollation::regcollation::text as name from pg_attribute where attcollation <> 0 and ${
          origin
            ? `attrelid = to_regclass(${literal(qualified(origin))}) and attname = ${literal(column.name)}`
            : `attrelid = ${Number(relation)} and attnum = ${Number(number)}`
        }`;
  const [found] = await readInShortTries(connection, () => connection.query<{ name: string | null }>(sql));
  return found?.name ?? DEFAULT_COLLATION;
}

async function equalTexts(
  connection: Connection,
  column: QueryColumn,
  collation: string,
  value: string,
  texts: string[],
): Promise<string[]> {
  if (texts.length === 0) return [];
  if (texts.length <= TEXTS_AT_ONCE) {
    const typed = `${fromText(column, "given")} ${collation === DEFAULT_COLLATION ? "" : `collate ${collation}`}`;
    const sql = `select place::int - 1 as place
      from unnest($1::text[]) with ordinality as t (given, place), lateral (select ${typed} as value) as q
      where ${hasKeyIn([{ ...column, name: "value" }], [[value]])}`;
    try {
      return (await connection.query<{ place: number }>(sql, [texts])).map(({ place }) => texts[place]);
    } catch (error) {
      // Text from a reason, or from before the column had this type, may be no value of it. Halving finds it.
      if (!/^2[23]/.test(sqlState(error) ?? "")) throw error;
      if (texts.length === 1) return [];
    }
  }
  const half = Math.ceil(texts.length / 2);
  const among = (some: string[]): Promise<string[]> => equalTexts(connection, column, collation, value, some);
  return [...(await among(texts.slice(0, half))), ...(await among(texts.slice(half)))];
}
