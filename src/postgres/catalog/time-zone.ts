/**
 * Whether a query's result can depend on the session's time zone. An instant is the same in every zone: it is stored,
 * compared and copied without one. The zone enters only where an instant is computed with, printed or parsed.
 */
import type { Connection } from "../connection.js";
import type { QualifiedName } from "../sql.js";
import { type Node, oidsIn } from "./nodes.js";
import { functionsIn } from "./query-tree.js";
import { partsOfType } from "./type-parts.js";

const TIMESTAMPTZ = 1184;
const TIMETZ = 1266;
const RECORDS = [2249, 2287];
/** The fields that give an expression's type. */
const TYPE_FIELDS = /(type|typeid|typeId|typid)$/;
/** Expressions that convert values without a call of their own in the tree. */
const CONVERSIONS = /^(COERCEVIAIO|XMLEXPR|JSON\w+|TABLEFUNC|ROWCOMPAREEXPR)$/;

/** `nodes` are all those of the query's tree, and `printed` the types whose text is stored. Functions' bodies are not judged. */
export async function readsTimeZone(connection: Connection, nodes: Node[], printed: QualifiedName[]): Promise<boolean> {
  const [{ zoned, prints, pure, always }] = await connection.prepared<{
    zoned: number[];
    prints: boolean;
    pure: number[];
    always: boolean;
  }>(
    `with recursive printed (oid) as (
         select t.oid from unnest($2::name[], $3::name[]) as given (nspname, typname)
         join pg_namespace as n using (nspname)
         join pg_type as t on t.typname = given.typname and typnamespace = n.oid),
     parts (whole, oid) as (
         select oid, oid from unnest($1::oid[] || array(table printed)) as oid
         union
         select whole, unnest(${partsOfType("parts.oid")}) from parts)
     select
         array(select whole from parts where oid in (${TIMESTAMPTZ}, ${TIMETZ})) as zoned,
         exists (select from parts where oid = ${TIMESTAMPTZ} and whole in (table printed)) as prints,
         -- Aggregates and extensions' functions that print any type are often labelled immutable.
         array(select oid from pg_proc
               where oid = any($4::oid[]) and provolatile = 'i' and proname !~ 'json' and 'record'::regtype <> all(proargtypes)
         ) as pure,
         exists (select from pg_proc where oid = any($4::oid[]) and proname ~ '^jsonb_path_.*_tz$') as always`,
    [oidsIn(nodes, /typ/), printed.map(({ schema }) => schema), printed.map(({ name }) => name), functionsIn(nodes)],
  );
  if (prints || always) return true;
  if (zoned.length === 0) return false;
  const isZoned = (type: number): boolean => zoned.includes(type) || RECORDS.includes(type);
  return nodes.some((node) => {
    // A frame such as `range '1 day' preceding` adds intervals to instants.
    if (node.tag === "WINDOWCLAUSE") return oidsIn([node], /InRangeFunc$/).length > 0;
    // A view's constants were parsed when it was made, and have no place in the query's text.
    if (node.tag === "CONST")
      return node.number("location") >= 0 && !node.flag("constisnull") && isZoned(node.number("consttype"));
    const converts = CONVERSIONS.test(node.tag) || functionsIn([node]).some((oid) => !pure.includes(oid));
    return converts && [...oidsIn([node], /coltypes$/), ...[node, ...node.children()].flatMap(typesOf)].some(isZoned);
  });
}

/** A node that does not state its type, such as a subquery, has one of those beneath it. */
function typesOf(node: Node): number[] {
  const own = oidsIn([node], TYPE_FIELDS);
  return own.length > 0 ? own : node.children().flatMap(typesOf);
}
