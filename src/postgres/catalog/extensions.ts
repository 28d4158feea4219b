/** What extensions keep in tables of their own, and a query's result depends on. */
import type { Connection } from "../connection.js";
import { literal, type QualifiedName, qualified } from "../sql.js";

/** How an extension keeps a table's rows in other tables, whose changes the slot does not tell as this one's. */
export type Placement = "distributed" | "compressed";

const PLACEMENTS: Record<Placement, QualifiedName & { oids: string }> = {
  // Citus
  distributed: {
    schema: "pg_catalog",
    name: "pg_dist_partition",
    oids: "select logicalrelid::oid from pg_catalog.pg_dist_partition",
  },
  // TimescaleDB
  compressed: {
    schema: "_timescaledb_catalog",
    name: "hypertable",
    oids: `select c.oid from _timescaledb_catalog.hypertable
           join pg_namespace as n on nspname = schema_name
           join pg_class as c on relname = table_name and relnamespace = n.oid
           where compression_state <> 0`,
  },
};

/**
 * The tables that these functions' extensions keep beside them. Such a function may read them and still be labelled
 * immutable, as PostGIS's st_transform reads spatial_ref_sys.
 */
export async function tablesOfExtensions(connection: Connection, functions: number[]): Promise<QualifiedName[]> {
  if (functions.length === 0) return [];
  return connection.query<QualifiedName>(
    `select distinct nspname as schema, relname as name
     from pg_proc as p
     join pg_depend as own on own.classid = 'pg_proc'::regclass and own.objid = p.oid and own.deptype = 'e'
     join pg_depend as member on (member.refclassid, member.refobjid) = (own.refclassid, own.refobjid)
                             and member.classid = 'pg_class'::regclass and member.deptype = 'e'
     join pg_class as c on c.oid = member.objid and relkind = 'r' and relnamespace = pronamespace
     join pg_namespace as n on n.oid = relnamespace
     where p.oid = any($1) order by 1, 2`,
    [functions],
  );
}

export const rowsKey = ({ schema, name }: QualifiedName): string => `rows ${schema}.${name}`;

/** The SQL for the `rowsKey`s of those of `tables`, and of the extensions' catalogs, that exist and may be read. */
export function readableAmong(tables: QualifiedName[], anyOf: (names: string[]) => string): string {
  const names = [...tables, ...Object.values(PLACEMENTS)].map(({ name }) => name);
  return `select 'rows ' || nspname || '.' || relname, '' from pg_class as c join pg_namespace as n on n.oid = relnamespace
    where relname = ${anyOf(names)} and relkind = 'r'
      and has_table_privilege(c.oid, 'select') and has_schema_privilege(n.oid, 'usage')`;
}

/** A digest of each table's rows under its `rowsKey`, and each `Placement` under `placement <oid>`. */
export async function readExtensionTables(
  connection: Connection,
  tables: QualifiedName[],
  isReadable: (key: string) => boolean,
): Promise<{ key: string; digest: string }[]> {
  const parts = [
    ...tables
      .filter((table) => isReadable(rowsKey(table)))
      .map(
        (table) =>
          `select ${literal(rowsKey(table))}, count(*) || ' ' || coalesce(sum(xmin::text::int8), 0) from ${qualified(table)}`,
      ),
    ...Object.entries(PLACEMENTS)
      .filter(([, catalog]) => isReadable(rowsKey(catalog)))
      .map(([placement, { oids }]) => `select 'placement ' || oid, '${placement}' from (${oids}) as placed (oid)`),
  ];
  if (parts.length === 0) return [];
  return connection.query(`select * from (${[...new Set(parts)].join(" union all ")}) as entries (key, digest)`);
}
