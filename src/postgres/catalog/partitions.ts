/** How a table is partitioned. https://www.postgresql.org/docs/current/catalog-pg-partitioned-table.html */

import type { Connection } from "../connection.js";
import type { QualifiedName } from "../sql.js";

export interface Partition {
  oid: number;
  /** Null unless it is a partition. */
  parent: number | null;
  /** As Postgres prints it: `FOR VALUES …` or `DEFAULT`. */
  bound: string | null;
  /** A DETACH CONCURRENTLY has begun, so its parent no longer shows its rows. */
  isDetaching: boolean;
  /** Whether the role may name it. A grant on its parent does not reach it. */
  isReadable: boolean;
  /** Null unless it is partitioned itself. */
  strategy: "range" | "list" | "hash" | null;
  key: KeyPart[];
}

export interface KeyPart {
  /** Null for an expression. */
  column: string | null;
  collation: QualifiedName | null;
  /** Whether its operator class is the default of its type. A hash takes only that very type, which no domain is in the lake. */
  isPlain: boolean;
}

/** A value as text. In a range it may be `MINVALUE` or `MAXVALUE`, which are infinite numbers here. */
export type BoundValue = string | null | number;

export const DEFAULT_BOUND = "DEFAULT";

export async function readPartitions(connection: Connection, oids: number[]): Promise<Map<number, Partition>> {
  const rows = await connection.query<Partition>(
    `select
         c.oid, inhparent as parent, pg_get_expr(relpartbound, 0) as bound,
         coalesce(inhdetachpending, false) as "isDetaching",
         has_table_privilege(c.oid, 'select') and has_schema_privilege(relnamespace, 'usage') and not relrowsecurity
             as "isReadable",
         case partstrat when 'r' then 'range' when 'l' then 'list' when 'h' then 'hash' end as strategy,
         array(select json_build_object(
                   'column', (select attname from pg_attribute where attrelid = c.oid and attnum = k.number),
                   'collation', (select json_build_object('schema', nspname, 'name', collname)
                                 from pg_collation as l join pg_namespace as n on n.oid = collnamespace
                                 where l.oid = k.collation),
                   'isPlain', (select opcdefault from pg_opclass where oid = k.class) and not exists (
                       select from pg_attribute join pg_type as t on t.oid = atttypid
                       where attrelid = c.oid and attnum = k.number and typtype = 'd' and partstrat = 'h'))
               from unnest(partattrs::int2[], partcollation::oid[], partclass::oid[])
                    with ordinality as k (number, "collation", class, place)
               order by place) as key
     from pg_class as c
     left join pg_inherits on inhrelid = c.oid and relispartition
     left join pg_partitioned_table on partrelid = c.oid
     where c.oid = any($1)`,
    [oids],
  );
  return new Map(rows.map((row) => [row.oid, row]));
}

const WORDS: Record<string, BoundValue> = { NULL: null, MINVALUE: -Infinity, MAXVALUE: Infinity };

/** The values in each pair of parentheses: a range's two ends, a list, or a modulus and a remainder. */
export function parseBound(bound: string): BoundValue[][] {
  const lists: BoundValue[][] = [];
  for (const [token, quoted] of bound.matchAll(/'((?:[^']|'')*)'|\(|[^\s(),]+(?=[,)])/g)) {
    if (token === "(") lists.push([]);
    else lists.at(-1)?.push(quoted?.replaceAll("''", "'") ?? (Object.hasOwn(WORDS, token) ? WORDS[token] : token));
  }
  return lists;
}
