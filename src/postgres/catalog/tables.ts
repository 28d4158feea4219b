/** The tables of whole schemas, in few queries however many there are. */
import type { Connection } from "../connection.js";
import type { QualifiedName } from "../sql.js";

export interface ListedTable extends QualifiedName {
  oid: number;
  /** Whether it holds data of its own to mirror: it is no view, no partition, no extension's, and has a column. */
  standalone: boolean;
  partitioned: boolean;
  /** None for a partition, which has those of its parent. */
  columns: string[];
  /** The tables that it inherits from, directly or not. Reading one of them reads its rows too. */
  ancestors: number[];
  /** Whether it has a primary key, or an index as its replica identity. */
  keyed: boolean;
  /** If not: the unique indexes that could serve as its key, the narrowest first. */
  uniqueIndexes: { name: string; columns: string[] }[];
}

/** Every schema of the user's that the role may use. `_pg2delta` holds only `load`'s records. */
export async function userSchemas(connection: Connection): Promise<string[]> {
  // `public` comes first, so that its tables get the plain names.
  const rows = await connection.query<{ name: string }>(
    `select nspname as name from pg_namespace
     where nspname !~ '^pg_' and nspname not in ('information_schema', '_pg2delta')
       and has_schema_privilege(oid, 'usage')
     order by nspname <> 'public', nspname`,
  );
  return rows.map(({ name }) => name);
}

export async function allSchemas(connection: Connection): Promise<string[]> {
  const rows = await connection.query<{ name: string }>("select nspname as name from pg_namespace order by nspname");
  return rows.map(({ name }) => name);
}

export async function missingSchemas(connection: Connection, schemas: string[]): Promise<string[]> {
  const rows = await connection.query<{ name: string }>(
    "select name from unnest($1::text[]) as name where not exists (select from pg_namespace where nspname = name)",
    [schemas],
  );
  return rows.map(({ name }) => name);
}

/** The tables and views of `schemas`, in that order and then by name. After them, `families` and their descendants. */
export function listRelations(
  connection: Connection,
  schemas: string[],
  families: number[] = [],
): Promise<ListedTable[]> {
  // A unique index is a key only if no row escapes it: by a null, by its predicate, or by lying in an inheriting table.
  return connection.query<ListedTable>(
    `select
         c.oid, nspname as schema, relname as name,
         relkind in ('r', 'p') and not relispartition
             and exists (select from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped)
             and not exists (select from pg_depend where classid = c.tableoid and objid = c.oid and deptype = 'e')
             as standalone,
         relkind = 'p' as partitioned,
         array(select attname::text from pg_attribute
               where not relispartition and attrelid = c.oid and attnum > 0 and not attisdropped) as columns,
         array(with recursive up (oid) as (
                   select inhparent from pg_inherits where inhrelid = c.oid
                   union
                   select inhparent from pg_inherits join up on inhrelid = up.oid)
               select oid from up) as ancestors,
         keyed,
         array(select json_build_object('name', indexrelid::regclass::text, 'columns', columns)
               from pg_index
               cross join lateral (
                   select array_agg(attname::text order by place) as columns,
                          bool_and(coalesce(attnotnull, false)) as required
                   from unnest(indkey[0:indnkeyatts - 1]) with ordinality as k (attnum, place)
                   left join pg_attribute as a on attrelid = c.oid and a.attnum = k.attnum) as key
               where not keyed and indrelid = c.oid and indisunique and indisvalid and indpred is null and required
                 and not exists (select from pg_constraint
                                 where conrelid = c.oid and contype = 'n' and not convalidated
                                   and conkey[1] = any(indkey))
                 and (relkind = 'p' or not exists (select from pg_inherits where inhparent = c.oid))
               order by not indimmediate, indnkeyatts, indexrelid) as "uniqueIndexes"
     from pg_class as c
     join pg_namespace as n on n.oid = relnamespace
     cross join lateral (
         select exists (select from pg_index where indrelid = c.oid and (indisprimary or indisreplident)) as keyed) as k
     where relkind in ('r', 'p', 'v', 'm', 'f')
       and (nspname = any($1::text[])
            or c.oid in (with recursive down (oid) as (
                             select unnest($2::oid[])
                             union
                             select inhrelid from pg_inherits join down on inhparent = down.oid)
                         select oid from down))
     order by array_position($1::text[], nspname::text), relname collate "C"`,
    [schemas, families],
  );
}

/** Whether one of `parents` has all of the table: reading it reads a child's rows, but not the columns that it adds. */
export function isCoveredBy({ ancestors, columns }: ListedTable, parents: Map<number, ListedTable>): boolean {
  return ancestors.some((oid) => parents.get(oid)?.columns.length === columns.length);
}
