/**
 * A lookup may need the old value of a column that the WAL does not have, such as the order of a deleted line. A link
 * index supplies it: a hidden table in the lake that holds such values for each primary key of the source table.
 *
 * The query may not show them, so it holds the least that works: the values of expressions in the place of their
 * columns, only for the rows that pass the query's filters, under a hash of the key where that is text.
 */
import { digest } from "../../digest.js";
import type { DescribedRelation } from "../../postgres/catalog/relations.js";
import type { Connection } from "../../postgres/connection.js";
import { identifier, type QualifiedName } from "../../postgres/sql.js";
import { mapTypes, type TypeMapping } from "../../postgres/types.js";
import type { QueryColumn } from "../columns.js";
import { withEqualities } from "../key-sql.js";
import { argumentsOf, columnsIn, identityOf, operandsOf, type Term } from "../tree/terms.js";
import { type Constants, concealed, revealed } from "./concealed.js";
import { plainSql } from "./describe.js";
import { isWidening } from "./equalities.js";
import type { TableName } from "./lookup.js";
import { ROW_STYLE, tableSql, termSql } from "./lookup-sql.js";

/** The setting that holds the salt of digests. In their SQL, it would show in `pg_stat_activity`. */
export const SALT_SETTING = "pg2delta.salt";

/** What one lookup needs of a table's changed rows: these values, of the rows that pass all these filters. */
export interface Need {
  values: Term[];
  filters: Term[];
  /** Without a link index, the lookup applies these itself. */
  guard?: Term[];
}

/** What a link index holds. The constants in its filters are `concealed`. */
export interface Link {
  table: TableName;
  /** Its key first. Integers stay integers, and all else is text, which holds any value exactly. */
  columns: LinkColumn[];
  keyColumns: number;
  /** Whether its key ends in `tableoid`, since the primary key is unique only within each partition or child. */
  byTable?: true;
  /** The rows that it holds, if not all. */
  filter?: Term;
}

export interface LinkColumn extends QueryColumn, Content {}

/** With none of `term`, `hashOf` and `digestOf`, it is the table's column of that name. */
interface Content {
  name: string;
  term?: Term;
  hashOf?: QueryColumn;
  /** The columns that are hashed with a secret salt. */
  digestOf?: string[];
  /** The rows for which it is needed, if not all of the index's. It is null in the others. */
  filter?: Term;
}

/** Beside the index's columns it selects those that are hashed, so that rows can be found by them. */
export function linkSelect(link: Link, constants: Constants): string {
  const condition = (filter: Term): string => termSql(revealed(filter, constants), ROW_STYLE);
  const columns = link.columns.flatMap((column) => {
    const { name, hashOf, filter } = column;
    const value = filter ? `case when ${condition(filter)} then ${valueSql(column)} end` : valueSql(column);
    return [`${value} as ${identifier(name)}`, ...(hashOf ? [identifier(hashOf.name)] : [])];
  });
  return `select ${columns.join(", ")} from ${tableSql(link.table)} where ${link.filter ? condition(link.filter) : "true"}`;
}

/** A hash has 128 bits, so that no two keys share one. */
export function valueSql({ name, term, hashOf, digestOf }: Content): string {
  if (digestOf) {
    const text = `format('%s%s', current_setting('${SALT_SETTING}'), row(${digestOf.map(identifier).join(", ")}))`;
    return `left(encode(sha256(convert_to(${text}, getdatabaseencoding())), 'hex'), 32)`;
  }
  if (hashOf) return `left(encode(sha256(convert_to(format('%s', ${identifier(hashOf.name)}), 'UTF8')), 'hex'), 32)`;
  return term ? termSql(term, ROW_STYLE) : identifier(name);
}

export function linkFilters({ filter, columns }: Link): Term[] {
  return [filter, ...columns.map((column) => column.filter)].filter((term) => term !== undefined);
}

/** As `plan` names it. */
export function describeLinkColumn({ name, term, hashOf }: LinkColumn): string {
  return hashOf ? `a hash of ${hashOf.name}` : term ? plainSql(term) : name;
}

/** The columns by which the WAL names a row, if they are the same throughout the family. */
export function rowIdentity(family: DescribedRelation[]): string[] | undefined {
  const stored = family.filter(({ kind }) => kind === "r");
  const [first, ...others] = (stored.length > 0 ? stored : family).map(({ identityKind, identity, key }) =>
    identityKind === "f" ? key : identity,
  );
  return first.length > 0 && others.every((other) => isSameSet(first, other)) ? first : undefined;
}

/** Undefined if the table cannot have one. */
export async function describeLink(
  connection: Connection,
  table: TableName,
  family: DescribedRelation[],
  needs: Need[],
): Promise<Link | undefined> {
  const key = await sourceKey(connection, table, family);
  if (!key) return undefined;

  const plainKey = key.filter((column) => !isText(column.source)).map(({ name }) => name);
  const values = new Map<string, { content: Content; needs: Need[] }>();
  for (const need of needs) {
    for (const term of need.values.flatMap((value) => toStore(value, plainKey))) {
      const content = term.kind === "column" ? { name: term.name } : { name: digest(term), term };
      values.set(content.name, { content, needs: [...(values.get(content.name)?.needs ?? []), need] });
    }
  }
  const filter = filterFor(needs);
  const contents: Content[] = key.map((column) =>
    isText(column.source) && !values.has(column.name)
      ? { name: digest(column.name), hashOf: column }
      : { name: column.name },
  );
  for (const [name, value] of values) {
    const own = filterFor(value.needs);
    const isNarrower = own && (!filter || identityOf(own) !== identityOf(filter));
    if (!key.some((it) => it.name === name)) contents.push({ ...value.content, ...(isNarrower && { filter: own }) });
  }
  return { ...(await linkOf(connection, table, key, contents)), filter };
}

/** An index with a digest of these columns for each row. Undefined if the table cannot have one. */
export async function describeDigests(
  connection: Connection,
  table: TableName,
  family: DescribedRelation[],
  columns: string[],
): Promise<Link | undefined> {
  const key = await sourceKey(connection, table, family);
  const hashes = key?.map((column) => ({ name: digest(column.name), hashOf: column, digestOf: [column.name] })) ?? [];
  return key && linkOf(connection, table, key, [...hashes, { name: digest(columns), digestOf: columns }]);
}

async function sourceKey(
  connection: Connection,
  table: TableName,
  family: DescribedRelation[],
): Promise<LinkColumn[] | undefined> {
  const identity = rowIdentity(family);
  if (!identity) return undefined;
  const [root] = family;
  const isUnique = root.kind === "p" ? isSameSet(root.key, identity) : family.length === 1;
  const names = (isUnique ? identity : [...identity, "tableoid"]).map((name) => ({ name }));
  const mappings = await mappingsOf(connection, table, names);
  if (mappings.some(({ type }) => type.kind === "array")) return undefined;
  return withEqualities(
    connection,
    mappings.map((mapping, place) => stored(mapping, names[place], place)),
  );
}

async function linkOf(connection: Connection, table: TableName, key: LinkColumn[], contents: Content[]): Promise<Link> {
  const columns = (await mappingsOf(connection, table, contents)).map((it, place) =>
    stored(it, contents[place], place),
  );
  return {
    table,
    columns: await withEqualities(connection, columns),
    keyColumns: key.length,
    byTable: key.some(({ name }) => name === "tableoid") || undefined,
  };
}

/** Text may be a name or an address, so a key of it is hashed. A hash would not hide a number or a time, which can all be tried. */
export function isText({ name }: QualifiedName): boolean {
  return /^(text|varchar|bpchar|citext|name|inet|macaddr|bytea)$/.test(name);
}

async function mappingsOf(connection: Connection, table: TableName, columns: Content[]): Promise<TypeMapping[]> {
  const { fields } = await connection.describe(
    `select ${columns.map(valueSql).join(", ")} from ${tableSql(table)} where false`,
  );
  return mapTypes(connection, fields, { timestampNtz: false });
}

function stored(mapping: TypeMapping, { name, ...content }: Content, place: number): LinkColumn {
  const column = { ...mapping, name, lakeName: `c${place}`, ...content };
  const isKept = ["short", "integer", "long", "string"].includes(mapping.type.kind);
  return isKept ? column : { ...column, type: { kind: "string" }, conversion: "print" };
}

/** The value itself; or its operands, where they tell no more than it or the key does. */
function toStore(term: Term, plainKey: string[]): Term[] {
  if (term.kind !== "operation") return term.kind === "column" ? [term] : [];
  const isLossless =
    operandsOf(term, "relabel", "collate") || (isWidening(term) && term.args[0].type.name !== "numeric");
  const isOfKey = columnsIn([term]).every(({ name }) => plainKey.includes(name));
  return isLossless || isOfKey ? argumentsOf(term).flatMap((operand) => toStore(operand, plainKey)) : [term];
}

/** True of the rows that any of these needs is for. Undefined if that is all rows. */
function filterFor(needs: Need[]): Term | undefined {
  const joined = (form: "and" | "or", args: Term[]): Term =>
    args.length === 1 ? args[0] : { kind: "operation", type: { schema: "pg_catalog", name: "bool" }, form, args };
  if (needs.some(({ filters }) => filters.length === 0)) return undefined;
  const arms = needs.map(({ filters }) => joined("and", filters));
  return concealed(joined("or", [...new Map(arms.map((arm) => [identityOf(arm), arm])).values()]));
}

function isSameSet(a: string[], b: string[]): boolean {
  return a.length === b.length && a.every((name) => b.includes(name));
}
