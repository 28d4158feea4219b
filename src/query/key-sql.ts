/** SQL that selects rows by key. */
import type { Connection } from "../postgres/connection.js";
import { arrayLiteral, identifier, operatorName, type QualifiedName, qualified } from "../postgres/sql.js";
import { fromText } from "../postgres/types.js";
import { type QueryColumn, reference } from "./columns.js";

/** Some columns of one row, as Postgres prints them. */
export type TextRow = (string | null)[];

/** The lake stores an infinite time as the first or last instant that it can hold, so both values are one key there. */
const ENDS_OF_TIME = [
  { pattern: /^(infinity|9999-12-31(.23:59:59\.999999Z?)?)$/, values: ["infinity", "9999-12-31 23:59:59.999999Z"] },
  { pattern: /^(-infinity|0001-01-01(.00:00:00(\.0+)?Z?)?)$/, values: ["-infinity", "0001-01-01 00:00Z"] },
];

/**
 * Lists of the values of a composite key's columns let Postgres prune partitions and enter subqueries. But it estimates
 * each value for each partition, and an index scan tries every combination, so they are given only up to this many.
 */
const MOST_COMBINATIONS = 1000;

/** The rows that have one of `values` in `columns`, which are indexes into the query's: its key, or a part of it. */
export interface Wanted {
  columns: number[];
  values: TextRow[];
  /** The texts that hashes among the values were made from. */
  preimages?: Map<string, string>;
}

/** Keys that are null in the same columns. */
export interface KeyGroup {
  /** The conditions on those columns. */
  nulls: string[];
  /** The other columns, and their values. */
  columns: QueryColumn[];
  values: TextRow[];
}

/** `=` finds no null, and no index serves `is not distinct from`, so keys are asked for in groups. */
export function groupByNulls(key: QueryColumn[], keys: TextRow[]): KeyGroup[] {
  if (!keys.some((row) => row.includes(null))) return [{ nulls: [], columns: key, values: keys }];
  const groups = new Map<string, KeyGroup>();
  for (const row of keys) {
    const pattern = row.map((value) => Number(value === null)).join("");
    const group = groups.get(pattern) ?? {
      nulls: key.filter((_, place) => row[place] === null).map(isNull),
      columns: key.filter((_, place) => row[place] !== null),
      values: [],
    };
    group.values.push(row.filter((value) => value !== null));
    groups.set(pattern, group);
  }
  return [...groups.values()];
}

/** The condition for the rows with these keys. */
export function hasKeyIn(key: QueryColumn[], keys: TextRow[]): string {
  return `(${groupByNulls(key, keys).map(inGroup).join(" or ")})`;
}

/** As `hasKeyIn`, for one key that is only to be planned. Postgres would see that a null matches nothing. */
export function hasUnknownKey(key: QueryColumn[]): string {
  const unknown = (column: QueryColumn): string => `(select null::${qualified(column.source)})`;
  return key
    .map((it) => equals(it, it.type.kind === "array" ? unknown(it) : `any(array[${unknown(it)}])`))
    .join(" and ");
}

export function inGroup({ nulls, columns, values }: KeyGroup): string {
  return [...nulls, ...(columns.length > 0 ? [hasValuesIn(columns, values)] : [])].join(" and ");
}

function hasValuesIn(key: QueryColumn[], given: TextRow[]): string {
  const keys = key.reduce(withBothEndsOfTime, given);
  const isIn = ({ column, values }: { column: QueryColumn; values: TextRow }): string =>
    equals(column, `any(${typedArray(column, values)})`);
  const scalars = key
    .map((column, place) => ({ column, values: keys.map((row) => row[place]) }))
    .filter(({ column }) => column.type.kind !== "array");
  if (key.length === 1 && scalars.length === 1) return isIn(scalars[0]);

  const lists = scalars
    .map(({ column, values }) => ({ column, values: [...new Set(values)] }))
    .sort((a, b) => a.values.length - b.values.length);
  let combinations = 1;
  const short = lists.filter(({ values }) => {
    combinations *= values.length;
    return combinations <= MOST_COMBINATIONS;
  });
  return [...short.map(isIn), `exists (select from ${keysTable(key, keys)} where ${matchesKey(key)})`].join(" and ");
}

/**
 * The same rows as a FROM item named `q`, from a query that runs once for each key. Unlike a list, a single value
 * reaches a grouped subquery that is joined on the key. Only for a key whose columns are all `exact`, and not null.
 */
export function forEachKey(from: string, key: QueryColumn[], given: TextRow[]): string {
  const keys = `(select distinct * from ${keysTable(key, key.reduce(withBothEndsOfTime, given))}) as wanted`;
  return `(select q.* from ${keys}, lateral (select * from ${from} where ${matchesKey(key)} offset 0) as q) as q`;
}

/** Adds to each column whose type is not built in the operator for "equal", which may be off the search path. */
export async function withEqualities(connection: Connection, columns: QueryColumn[]): Promise<QueryColumn[]> {
  if (columns.every(({ source }) => source.schema === "pg_catalog")) return columns;
  const found = await connection.query<QualifiedName & { place: number }>(
    `select place::int - 1 as place, (select nspname from pg_namespace where oid = oprnamespace) as schema, oprname as name
     from unnest($1::name[], $2::name[]) with ordinality as given (nspname, typname, place)
     join pg_namespace as n using (nspname)
     join pg_type as t on t.typname = given.typname and typnamespace = n.oid
     join pg_opclass on opcintype = t.oid and opcdefault and opcmethod = (select oid from pg_am where amname = 'btree')
     join pg_amop on amopfamily = opcfamily and amoplefttype = t.oid and amoprighttype = t.oid and amopstrategy = 3
     join pg_operator as o on o.oid = amopopr
     where nspname <> 'pg_catalog'`,
    [columns.map(({ source }) => source.schema), columns.map(({ source }) => source.name)],
  );
  return columns.map((column, index) => {
    const operator = found.find(({ place }) => place === index);
    return operator ? { ...column, equality: { schema: operator.schema, name: operator.name } } : column;
  });
}

function equals(column: QueryColumn, value: string): string {
  const operator = column.equality ? operatorName(column.equality) : "=";
  return `${fromText({ ...column, modifiers: [] }, reference(column))} ${operator} ${value}`;
}

function matchesKey(key: QueryColumn[]): string {
  return key.map((column, place) => equals(column, `wanted.c${place}`)).join(" and ");
}

/** A constant of the column's own type. A cast from text[] would be done again for each row that is compared with it. */
function typedArray(column: QueryColumn, values: TextRow): string {
  const array = arrayLiteral(values, qualified(column.source));
  return column.modifiers.length > 0 ? `${fromText(column, array)}[]` : array;
}

/** The keys as a FROM item named `wanted`, with the columns c0, c1 and so on. */
function keysTable(key: QueryColumn[], keys: TextRow[]): string {
  const arrays = key.map((column, place) => {
    const values = keys.map((row) => row[place]);
    // unnest would take an array or a composite apart.
    const isScalar = column.type.kind !== "array" && (column.source.schema === "pg_catalog" || column.equality);
    return isScalar ? typedArray(column, values) : arrayLiteral(values);
  });
  const names = key.map((_, place) => `c${place}`);
  const typed = key.map((column, place) => `${fromText(column, names[place])} as ${names[place]}`);
  return `(select ${typed.join(", ")} from unnest(${arrays.join(", ")}) as t (${names.join(", ")})) as wanted`;
}

export function hasNullKey(key: QueryColumn[]): string {
  return `(${key.map(isNull).join(" or ")})`;
}

/** `is null` would also be true of a composite whose fields are all null. An index serves this form too. */
function isNull(column: QueryColumn): string {
  return `${reference(column)} is not distinct from null`;
}

/** Rows of text as a FROM item named `q`, with the names and types of `columns`; `extra` adds to its select list. */
export function valuesTable(columns: QueryColumn[], rows: TextRow[], extra = ""): string {
  const arrays = columns.map((_, place) => arrayLiteral(rows.map((row) => row[place])));
  const typed = columns.map((column, place) => `${fromText(column, `c${place}`)} as ${identifier(column.name)}`);
  const names = columns.map((_, place) => `c${place}`);
  return `(select ${typed.join(", ")}${extra} from unnest(${arrays.join(", ")}) with ordinality as t (${names.join(", ")}, place)) as q`;
}

export function withBothEndsOfTime(keys: TextRow[], column: QueryColumn, place: number): TextRow[] {
  if (!/^(date|timestamp)/.test(column.type.kind)) return keys;
  return keys.flatMap((key) => {
    const end = ENDS_OF_TIME.find(({ pattern }) => pattern.test(inUtc(key[place] ?? "")));
    return end ? end.values.map((value) => key.map((other, at) => (at === place ? value : other))) : [key];
  });
}

/** An instant near either end of time, which Postgres printed in the session's zone, in UTC. Other text stays as it is. */
function inUtc(text: string): string {
  const parts = /^(0001|9999|10000)-(\d+)-(\d+) (\d+):(\d+):(\d+)(\.\d+)?([+-])([\d:]+)( BC)?$/.exec(text);
  if (!parts) return text;
  const [year, month, day, hours, minutes, seconds] = parts.slice(1).map(Number);
  const [fraction = "", sign, offset, bc] = parts.slice(7);
  const ahead = offset.split(":").reduce((sum, part, place) => sum + Number(sign + part) * 60 ** (2 - place), 0);
  const instant = new Date(0);
  instant.setUTCFullYear(bc ? 1 - year : year, month - 1, day);
  instant.setUTCHours(hours, minutes, seconds - ahead);
  return instant.toISOString().replace(".000", fraction);
}
