import { Pg2DeltaError } from "../../errors.js";
import type { Connection } from "../connection.js";
import { sqlState } from "../failures.js";
import { inShortTries, lockStatement } from "../locks.js";
import type { QualifiedName } from "../sql.js";

export interface Relation extends QualifiedName {
  oid: number;
  /** `relkind`: r table, p partitioned table, v view, m materialized view, f foreign table, S sequence. */
  kind: string;
  logged: boolean;
  /** A table's access method, such as heap. */
  method?: string | null;
  /** `relreplident`: d primary key, i index, f full, n nothing. */
  identityKind: string;
  /** The columns whose old values an UPDATE or DELETE leaves in the WAL. */
  identity: string[];
  /** Generated columns, by name: s stored, v virtual. */
  generated: Record<string, string>;
}

export interface DescribedRelation extends Relation {
  /** The primary key; failing that, the replica identity's index. */
  key: string[];
  columns: string[];
  /** The columns' types, in the same order. */
  types: QualifiedName[];
  /** Their `attnum`s, which a rename does not change. */
  numbers: number[];
}

function indexColumns(condition: string): string {
  return `(
    select array(select attname::text
                 from unnest(indkey[0:indnkeyatts - 1]) with ordinality as k (attnum, place)
                 join pg_attribute using (attnum)
                 where attrelid = c.oid order by place)
    from pg_index where indrelid = c.oid and ${condition} limit 1)`;
}

/**
 * The relation that is `named`, then those with `oids`, and every partition or child beneath them. Joined with a
 * recursive query, whose size it takes to be large, Postgres would scan a whole catalog; so here and in the like queries
 * each step looks its rows up.
 */
export function readRelations(connection: Connection, oids: number[], named?: string): Promise<DescribedRelation[]> {
  const live = "from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped";
  const columns = `array(select attname::text ${live} order by attnum)`;
  return connection.prepared<DescribedRelation>(
    `with recursive named as materialized (select to_regclass($2::text)::oid),
     family (oid) as (
         select unnest($1::oid[] || array(table named))
         union
         select unnest(array(select inhrelid from pg_inherits where inhparent = family.oid)) from family)
     select
         c.oid, nspname as schema, relname as name, relkind as kind, relpersistence = 'p' as logged,
         (select amname from pg_am where oid = relam) as method, relreplident as "identityKind",
         coalesce(case relreplident
             when 'f' then ${columns}
             when 'd' then ${indexColumns("indisprimary and indimmediate")}
             when 'i' then ${indexColumns("indisreplident")} end, '{}') as identity,
         coalesce(${indexColumns("indisprimary")}, ${indexColumns("indisreplident")}, '{}') as key,
         ${columns} as columns, array(select attnum ${live} order by attnum) as numbers,
         (select coalesce(json_object_agg(attname, attgenerated), '{}') ${live} and attgenerated <> '') as generated,
         array(select (select json_build_object('schema', tn.nspname, 'name', typname)
                       from pg_type as t join pg_namespace as tn on tn.oid = typnamespace where t.oid = atttypid)
               ${live} order by attnum) as types
     from pg_class as c
     join pg_namespace as n on n.oid = relnamespace
     where c.oid = any(array(table family)) and relkind in ('r', 'p', 'v', 'm', 'f', 'S')
     order by c.oid is distinct from (table named), c.oid`,
    [oids, named],
  );
}

/** The relation that a name in SQL quoting stands for, and those beneath it; itself first. */
export async function findRelation(connection: Connection, name: string): Promise<DescribedRelation[]> {
  const family = await readRelations(connection, [], name).catch((error) => {
    if (!/^(42601|42602|0A000)/.test(sqlState(error) ?? "")) throw error;
    return [];
  });
  if (family.length > 0) return family;
  throw new Pg2DeltaError("QUERY_INVALID", `the table ${name} does not exist`, {
    remedy: 'Write it as SQL would: schema.table, with double quotes around a name such as "My Table".',
  });
}

/**
 * Those of `relations` that this role can lock, and the oids of all that those locks cover. Found by trying. Call it
 * outside a transaction: the statements of one message make their own.
 */
export async function tryLocks(
  connection: Connection,
  relations: Relation[],
): Promise<{ lockable: Relation[]; covered: number[] }> {
  const listLocks = "select relation from pg_locks where pid = pg_backend_pid() and locktype = 'relation'";
  const lockable: Relation[] = [];
  const covered: number[] = [];
  for (const relation of relations.filter(({ kind }) => "rpv".includes(kind))) {
    try {
      const held = await inShortTries(connection.lockTimeoutMs, (limit) =>
        connection.query<{ relation: number }>(`${limit}; ${lockStatement([relation])}; ${listLocks}`),
      );
      lockable.push(relation);
      for (const lock of held) covered.push(lock.relation);
    } catch (error) {
      if (sqlState(error) !== "42501") throw error;
    }
  }
  return { lockable, covered };
}
