import type { Connection } from "../connection.js";
import type { CatalogObjects } from "./fingerprint.js";
import { type FunctionUse, followFunctions } from "./functions.js";
import { FIRST_USER_OID, type QueryTree } from "./query-tree.js";
import { type DescribedRelation, readRelations } from "./relations.js";

/** Everything that a query's result depends on. */
export interface Dependencies {
  relations: DescribedRelation[];
  /** Those that it reaches other than by naming them: through a function, or as the user declares. */
  indirect: number[];
  functions: FunctionUse;
  objects: CatalogObjects;
  /** A column's collation may call different strings equal. */
  looseCollation: boolean;
}

export async function readDependencies(
  connection: Connection,
  tree: QueryTree,
  declared: number[],
): Promise<Dependencies> {
  const functions = await followFunctions(connection, tree.functions);
  const indirect = await throughViews(connection, [...functions.relations, ...declared]);
  const relations = await readRelations(connection, [...tree.relations, ...indirect]);
  const oids = relations.map(({ oid }) => oid);
  const { types, composites, looseCollation } = await readTypes(connection, oids, tree.types);
  const objects = {
    relations: [...new Set([...oids, ...composites])],
    types,
    relationNames: [...new Set(relations.map(({ name }) => name))],
    functionNames: functions.names,
  };
  return { relations, indirect, functions, objects, looseCollation };
}

async function throughViews(connection: Connection, oids: number[]): Promise<number[]> {
  if (oids.length === 0) return [];
  const rows = await connection.query<{ oid: number }>(
    `with recursive reached (oid) as (
         select unnest($1::oid[])
         union
         select refobjid
         from reached
         join pg_rewrite as r on ev_class = reached.oid
         join pg_depend on classid = 'pg_rewrite'::regclass and objid = r.oid and refclassid = 'pg_class'::regclass)
     select oid from reached`,
    [oids],
  );
  return rows.map((row) => row.oid);
}

/** The user's types in those relations and that query, down through domains, arrays, ranges and composites. */
function readTypes(
  connection: Connection,
  relations: number[],
  types: number[],
): Promise<{ types: number[]; composites: number[]; looseCollation: boolean }> {
  return connection.one(
    `with recursive used (oid) as (
         select unnest($2::oid[] || array(select atttypid from pg_attribute where attrelid = any($1)))
         union
         select unnest(array[typbasetype, typelem]
                       || array(select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid))
                       || array(select atttypid from pg_attribute where attrelid = typrelid))
         from pg_type as t join used using (oid))
     select
         array(select oid from used where oid >= ${FIRST_USER_OID}) as types,
         array(select typrelid from pg_type join used using (oid) where typrelid <> 0) as composites,
         exists (select from pg_attribute join pg_collation as c on c.oid = attcollation
                 where attrelid = any($1) and not collisdeterministic) as "looseCollation"`,
    [relations, types],
  );
}
