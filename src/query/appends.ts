/**
 * A query with no key can take inserts without being read again, if each row of its table adds rows to the result by
 * itself. The query then runs over the inserted rows in place of that table.
 */

import type { TableConfig } from "../config/tables.js";
import type { Dependencies } from "../postgres/catalog/dependencies.js";
import { readPartitions } from "../postgres/catalog/partitions.js";
import type { QueryTree } from "../postgres/catalog/query-tree.js";
import { type DescribedRelation, readRelations } from "../postgres/catalog/relations.js";
import type { Connection } from "../postgres/connection.js";
import { sqlState } from "../postgres/failures.js";
import { type Appends, overInserts } from "./inserted-sql.js";
import type { Origin } from "./select.js";
import { usedColumns } from "./tree/liveness.js";

export interface AppendContext {
  connection: Connection;
  config: TableConfig;
  tree: QueryTree;
  dependencies: Dependencies;
  family: DescribedRelation[];
  origin: Origin;
  /** Whether it reads the clock only in a moving filter, which is stopped for each version. */
  moves: boolean;
}

/** Undefined if an insert can do more than add its own rows, or the slot does not give all that the query uses of it. */
export async function findAppends(context: AppendContext): Promise<Appends | undefined> {
  const { connection, config, tree, family, origin } = context;
  const [table] = family;
  const used = usedColumns(tree.root).get(table.oid);
  const names = table.columns.filter((name, place) => origin.columns.includes(name) || used?.has(table.numbers[place]));
  const isVirtual = (name: string): boolean => table.generated[name] === "v";
  if (names.length === 0 || names.some(isVirtual) || !(await takesRowByRow(context))) return undefined;

  const { hasXml, ...described } = await describeColumns(connection, table.oid, names);
  // XML is printed without its declaration, which a cast to text keeps.
  if (hasXml) return undefined;
  const appends = {
    table: { schema: table.schema, name: table.name },
    relations: await shownParts(connection, family),
    ...described,
  };
  // Some SQL needs the table itself, such as a column named with its schema.
  const trial = `select from ${overInserts(config, { origin, appends }, [])} limit 0`;
  return connection
    .savepoint(() => connection.query(trial))
    .then(
      () => appends,
      (error) => (sqlState(error)?.startsWith("42") ? undefined : Promise.reject(error)),
    );
}

/** A DETACH CONCURRENTLY that has not ended leaves a partition that takes inserts, and that the table does not show. */
async function shownParts(connection: Connection, family: DescribedRelation[]): Promise<number[]> {
  const oids = family.map(({ oid }) => oid);
  if (family[0].kind !== "p") return oids;
  const tree = await readPartitions(connection, oids);
  const isHidden = (oid: number | null): boolean => {
    const partition = oid !== oids[0] && tree.get(oid as number);
    return !!partition && (partition.isDetaching || isHidden(partition.parent));
  };
  return oids.filter((oid) => !isHidden(oid));
}

async function takesRowByRow({ connection, tree, dependencies, family, moves }: AppendContext): Promise<boolean> {
  const { unstable, readsSession } = dependencies.functions;
  // The slot has no system columns, and a whole row would lose its type.
  const needsTable = tree.nodes.some((node) => node.tag === "VAR" && node.number("varattno") <= 0);
  if (!"rp".includes(family[0].kind) || needsTable || tree.combinesRows) return false;
  if (!moves && (tree.readsClock || readsSession || unstable.length > 0)) return false;
  const itself = tree.relations.indexOf(family[0].oid);
  const others = [...tree.relations.filter((_, place) => place !== itself), ...dependencies.indirect];
  const alsoRead = others.length > 0 ? await readRelations(connection, others) : [];
  return !alsoRead.some(({ oid }) => family.some((relation) => relation.oid === oid));
}

function describeColumns(
  connection: Connection,
  oid: number,
  names: string[],
): Promise<Pick<Appends, "columns" | "dropped"> & { hasXml: boolean }> {
  return connection.one(
    `with recursive wanted as (select * from pg_attribute where attrelid = $1 and attname = any($2)),
     used (oid) as (
         select atttypid from wanted
         union
         select unnest(array[typbasetype, typelem] || array(select atttypid from pg_attribute where attrelid = typrelid))
         from pg_type join used using (oid))
     select
         array(select json_build_object(
                   'name', attname,
                   'type', json_build_object('schema', (select nspname from pg_namespace where oid = typnamespace),
                                             'name', typname, 'oid', t.oid::int8, 'printed', format_type(t.oid, null)),
                   'collation', (select json_build_object('schema', nspname, 'name', collname)
                                 from pg_collation as c join pg_namespace as n on n.oid = collnamespace
                                 where c.oid = attcollation))
               from wanted join pg_type as t on t.oid = atttypid order by attnum) as columns,
         (select count(*)::int from pg_attribute where attrelid = $1 and attisdropped) as dropped,
         'pg_catalog.xml'::regtype::oid in (table used) as "hasXml"`,
    [oid, names],
  );
}
