/** A query entry made from the user's own tables, which works as it stands. */
import { safeColumnName } from "../../columnar/names.js";
import type { DescribedRelation } from "../../postgres/catalog/relations.js";
import type { Connection } from "../../postgres/connection.js";
import { qualified, readable } from "../../postgres/sql.js";
import { block, list } from "./yaml.js";

const TEXT_TYPES = ["text", "varchar"];

interface Reference {
  child: DescribedRelation;
  column: string;
  parent: DescribedRelation;
}

/** The entry's settings: a join along a foreign key where there is one, else a query on one table. */
export async function exampleQuery(connection: Connection, tables: DescribedRelation[]): Promise<string[]> {
  const keyed = tables.filter((table) => table.key.length > 0);
  const reference = await findReference(connection, keyed);
  if (reference) return join(reference);
  const [table] = keyed;
  if (!table) return [...block("query", [`select count(*) as row_count from ${inSql(tables[0])}`]), "mode: full"];
  return [...block("query", [`select ${keyOf(table)}`, `from ${inSql(table)} as t`]), `key: ${list(table.key)}`];
}

function join({ child, column, parent }: Reference): string[] {
  const [id] = parent.key;
  const shown = parent.columns.find((name, at) => name !== id && TEXT_TYPES.includes(parent.types[at].name)) ?? id;
  const wanted = `${parent.name}_${shown}`;
  const clashes = Buffer.byteLength(wanted) > 63 || child.key.some((name) => folded(name) === folded(wanted));
  const alias = clashes ? "joined" : wanted;
  return [
    ...block("query", [
      `select ${keyOf(child)}, p.${readable(shown)} as ${readable(alias)}`,
      `from ${inSql(child)} as t`,
      `left join ${inSql(parent)} as p on p.${readable(id)} = t.${readable(column)}`,
    ]),
    `key: ${list(child.key)}`,
  ];
}

async function findReference(connection: Connection, tables: DescribedRelation[]): Promise<Reference | undefined> {
  const rows = await connection.query<{ child: number; column: string; parent: number; target: string }>(
    `select conrelid as child, own.attname as "column", confrelid as parent, other.attname as target
     from pg_constraint
     join pg_attribute as own on own.attrelid = conrelid and own.attnum = conkey[1]
     join pg_attribute as other on other.attrelid = confrelid and other.attnum = confkey[1]
     where contype = 'f' and cardinality(conkey) = 1 and conrelid <> confrelid and own.atttypid = other.atttypid
     order by conname`,
  );
  const byOid = new Map(tables.map((table) => [table.oid, table]));
  for (const { column, target, ...row } of rows) {
    const [child, parent] = [byOid.get(row.child), byOid.get(row.parent)];
    if (child && parent?.key.length === 1 && parent.key[0] === target) return { child, column, parent };
  }
  return undefined;
}

function folded(name: string): string {
  return safeColumnName(name).toLowerCase();
}

function keyOf(table: DescribedRelation): string {
  return table.key.map((column) => `t.${readable(column)}`).join(", ");
}

/** After a dot any keyword may stand bare, but a schema's name may be one. */
function inSql(table: DescribedRelation): string {
  return table.schema === "public" ? readable(table) : qualified(table);
}
