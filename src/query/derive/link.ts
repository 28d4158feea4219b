/**
 * A lookup may need the old value of a column that the WAL does not have, such as the order of a deleted line. A link
 * index supplies it: a hidden table in the lake that holds those columns for each primary key of the source table.
 */
import type { DescribedRelation } from "../../postgres/catalog/relations.js";
import type { Connection } from "../../postgres/connection.js";
import { identifier } from "../../postgres/sql.js";
import { mapTypes } from "../../postgres/types.js";
import type { QueryColumn } from "../columns.js";
import { withEqualities } from "../key-sql.js";
import type { TableName } from "./lookup.js";
import { tableSql } from "./lookup-sql.js";

/** What a link index holds. */
export interface Link {
  table: TableName;
  /** Its key first. Integers stay integers, and all else is text, which holds any value exactly. */
  columns: QueryColumn[];
  keyColumns: number;
  /** Whether its key ends in `tableoid`, since the primary key is unique only within each partition or child. */
  byTable?: true;
}

export function linkSelect({ table, columns }: { table: TableName; columns: { name: string }[] }): string {
  return `select ${columns.map(({ name }) => identifier(name)).join(", ")} from ${tableSql(table)}`;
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
  needed: string[],
): Promise<Link | undefined> {
  const identity = rowIdentity(family);
  if (!identity) return undefined;
  const [root] = family;
  const isUnique = root.kind === "p" ? isSameSet(root.key, identity) : family.length === 1;
  const key = isUnique ? identity : [...identity, "tableoid"];
  const names = [...new Set([...key, ...needed])].map((name) => ({ name }));
  const { fields } = await connection.describe(`${linkSelect({ table, columns: names })} where false`);
  const mappings = await mapTypes(connection, fields, { timestampNtz: false });
  if (mappings.slice(0, key.length).some(({ type }) => type.kind === "array")) return undefined;

  const columns = mappings.map((mapping, place): QueryColumn => {
    const column = { ...mapping, name: names[place].name, lakeName: `c${place}` };
    const isInteger = ["short", "integer", "long"].includes(mapping.type.kind);
    const isText = mapping.type.kind === "string";
    return isInteger || isText ? column : { ...column, type: { kind: "string" }, conversion: "print" };
  });
  return {
    table,
    columns: await withEqualities(connection, columns),
    keyColumns: key.length,
    byTable: !isUnique || undefined,
  };
}

function isSameSet(a: string[], b: string[]): boolean {
  return a.length === b.length && a.every((name) => b.includes(name));
}
