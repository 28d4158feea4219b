import type { Connection } from "../connection.js";
import { tablesOfExtensions } from "./extensions.js";
import { type CatalogObjects, DEFAULT_COLLATION } from "./fingerprint.js";
import { type FunctionUse, followFunctions } from "./functions.js";
import { readMeaning } from "./meaning.js";
import { descendants, type Node, oidsIn, parseNodes } from "./nodes.js";
import { FIRST_USER_OID } from "./oids.js";
import { COLLATION_FIELDS, parsesDates, type QueryTree, readsSession } from "./query-tree.js";
import { type DescribedRelation, readRelations } from "./relations.js";
import { partsOfType } from "./type-parts.js";

const MONEY_TYPES = [790, 791];
/** `to_char` of each type of number, and `to_number`. */
const NUMBER_FORMATS = [1772, 1773, 1774, 1775, 1776, 1777];

/** Everything that a query's result depends on. */
export interface Dependencies {
  relations: DescribedRelation[];
  /** Those that it reaches other than by naming them: through a function, or as the user declares. */
  indirect: number[];
  /** `readsSession` covers the query too, and the views that they read. */
  functions: FunctionUse & { readsSession: boolean };
  objects: CatalogObjects;
  /** The tables and composite types whose whole rows are values somewhere in it. */
  composites: number[];
  /** The collation of a column, or of an expression, may call different strings equal. */
  nondeterministicCollation: boolean;
}

/** `family` is what `findRelation` gave in this transaction, if it was asked. */
export async function readDependencies(
  connection: Connection,
  tree: QueryTree,
  declared: number[],
  family?: DescribedRelation[],
): Promise<Dependencies> {
  const { functions, indirect, nodes } = await followIndirect(connection, tree.nodes, declared);
  const named = [...tree.relations, ...indirect];
  const isKnown = family && named.length === 1 && named[0] === family[0].oid;
  const relations = isKnown ? family.toSorted((a, b) => a.oid - b.oid) : await readRelations(connection, named);
  const oids = relations.map(({ oid }) => oid);
  const { types, composites, money, nondeterministicCollation } = await readTypes(
    connection,
    oids,
    [...tree.types, ...functions.types],
    tree.collations,
  );
  const extensionTables = await tablesOfExtensions(connection, functions.own);
  // A query that only copies text depends on no collation.
  const collations = [
    ...oidsIn(nodes, tree.combinesRows || functions.hasBody ? COLLATION_FIELDS : /^inputcollids?$/),
    ...(functions.hasBody ? [DEFAULT_COLLATION] : []),
  ];
  const handlesMoney =
    money ||
    oidsIn(nodes, /typ/).some((type) => MONEY_TYPES.includes(type)) ||
    tree.functions.some((oid) => NUMBER_FORMATS.includes(oid));
  const templates = [...composites, ...indirect];
  const objects: CatalogObjects = {
    relations: [...new Set([...oids, ...composites])],
    types,
    relationNames: [...new Set(relations.map(({ name }) => name))],
    functionNames: functions.names,
    ...(extensionTables.length > 0 && { extensionTables }),
    ...(collations.length > 0 && { collations: [...new Set(collations)] }),
    ...(handlesMoney && { money: true }),
    ...((functions.castsToDate || parsesDates(nodes, functions.names)) && { parsesDates: true }),
    meaning: await readMeaning(connection, { tree, functions, relations: oids, types, templates }),
  };
  return { relations, indirect, functions, objects, composites, nondeterministicCollation };
}

/** A function may read a view, which may call more functions. `views` are the nodes of those found so far. */
async function followIndirect(
  connection: Connection,
  query: Node[],
  declared: number[],
  views: Node[] = [],
): Promise<Pick<Dependencies, "functions" | "indirect"> & { nodes: Node[] }> {
  const functions = await followFunctions(connection, [...query, ...views]);
  const reached = await throughViews(connection, [...functions.relations, ...declared]);
  const found = descendants(reached.flatMap(({ tree }) => parseNodes(tree ?? "")));
  if (found.length > views.length) return followIndirect(connection, query, declared, found);
  const nodes = [...query, ...views, ...functions.defaults];
  return {
    functions: { ...functions, readsSession: readsSession(nodes, functions.hasBody) },
    indirect: reached.map(({ oid }) => oid),
    nodes,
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

interface UsedTypes extends Pick<Dependencies, "composites" | "nondeterministicCollation"> {
  types: number[];
  money: boolean;
}

/** The user's types in those relations and that query, down through domains, arrays, ranges and composites. */
async function readTypes(
  connection: Connection,
  relations: number[],
  types: number[],
  collations: number[],
): Promise<UsedTypes> {
  const [found] = await connection.prepared<UsedTypes>(
    `with recursive used (oid) as (
         select unnest($2::oid[] || array(select atttypid from pg_attribute where attrelid = any($1::oid[])))
         union
         select unnest(${partsOfType("used.oid")}) from used)
     select
         array(select oid from used where oid >= ${FIRST_USER_OID}) as types,
         array(select typrelid from pg_type where oid = any(array(table used)) and typrelid <> 0) as composites,
         'money'::regtype::oid in (table used) as money,
         exists (select from pg_collation
                 where oid = any($3::oid[] || array(select attcollation from pg_attribute where attrelid = any($1::oid[])))
                   and not collisdeterministic) as "nondeterministicCollation"`,
    [relations, types, collations],
  );
  return found;
}
