import type { Connection } from "../connection.js";
import type { CatalogObjects } from "./fingerprint.js";
import { type FunctionUse, followFunctions } from "./functions.js";
import { descendants, parseNodes } from "./nodes.js";
import { FIRST_USER_OID } from "./oids.js";
import { functionsIn, type QueryTree, readsSession } from "./query-tree.js";
import { type DescribedRelation, readRelations } from "./relations.js";

/** Everything that a query's result depends on. */
export interface Dependencies {
  relations: DescribedRelation[];
  /** Those that it reaches other than by naming them: through a function, or as the user declares. */
  indirect: number[];
  /** `readsSession` is of the views that they read. */
  functions: FunctionUse & { readsSession: boolean };
  objects: CatalogObjects;
  /** The tables and composite types whose whole rows are values somewhere in it. */
  composites: number[];
  /** The collation of a column, or of an expression, may call different strings equal. */
  nondeterministicCollation: boolean;
}

export async function readDependencies(
  connection: Connection,
  tree: QueryTree,
  declared: number[],
): Promise<Dependencies> {
  const { functions, indirect } = await followIndirect(connection, tree.functions, declared);
  const relations = await readRelations(connection, [...tree.relations, ...indirect]);
  const oids = relations.map(({ oid }) => oid);
  const { types, composites, nondeterministicCollation } = await readTypes(
    connection,
    oids,
    [...tree.types, ...functions.types],
    tree.collations,
  );
  const objects = {
    relations: [...new Set([...oids, ...composites])],
    types,
    relationNames: [...new Set(relations.map(({ name }) => name))],
    functionNames: functions.names,
  };
  return { relations, indirect, functions, objects, composites, nondeterministicCollation };
}

/** A function may read a view, which may call more functions. */
async function followIndirect(
  connection: Connection,
  roots: number[],
  declared: number[],
): Promise<Pick<Dependencies, "functions" | "indirect">> {
  const functions = await followFunctions(connection, roots);
  const reached = await throughViews(connection, [...functions.relations, ...declared]);
  const trees = descendants(reached.flatMap(({ tree }) => parseNodes(tree ?? "")));
  const more = functionsIn(trees).filter((oid) => !roots.includes(oid));
  if (more.length > 0) return followIndirect(connection, [...roots, ...more], declared);
  return {
    functions: { ...functions, readsSession: readsSession(trees) },
    indirect: reached.map(({ oid }) => oid),
  };
}

/** Those relations and all that they read, each view with its parse tree. */
async function throughViews(connection: Connection, oids: number[]): Promise<{ oid: number; tree: string | null }[]> {
  if (oids.length === 0) return [];
  return connection.query(
    `with recursive reached (oid) as (
         select unnest($1::oid[])
         union
         select refobjid
         from reached
         join pg_rewrite as r on ev_class = reached.oid and ev_type = '1'
         join pg_depend on classid = 'pg_rewrite'::regclass and objid = r.oid and refclassid = 'pg_class'::regclass)
     select reached.oid, ev_action::text as tree
     from reached left join pg_rewrite on ev_class = reached.oid and ev_type = '1'`,
    [oids],
  );
}

/** The user's types in those relations and that query, down through domains, arrays, ranges and composites. */
function readTypes(
  connection: Connection,
  relations: number[],
  types: number[],
  collations: number[],
): Promise<{ types: number[]; composites: number[]; nondeterministicCollation: boolean }> {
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
         exists (select from pg_collation
                 where oid = any($3::oid[] || array(select attcollation from pg_attribute where attrelid = any($1)))
                   and not collisdeterministic) as "nondeterministicCollation"`,
    [relations, types, collations],
  );
}
