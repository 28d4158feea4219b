import type { Connection } from "../connection.js";
import { descendants, type Node, parseNodes } from "./nodes.js";
import { FIRST_USER_OID } from "./oids.js";
import { functionsIn } from "./query-tree.js";

/** What the functions of a query bring into it. */
export interface FunctionUse {
  /** The functions that it may call, directly or not. */
  names: string[];
  /** The oids of those that are not built in. */
  own: number[];
  /** The parse trees of the default arguments that a call may leave to them. */
  defaults: Node[];
  /** The tables and views that their bodies name. */
  relations: number[];
  /** The user's types that they take, return or name. */
  types: number[];
  /** Built-in functions whose result changes by itself, such as `now`. */
  unstable: string[];
  /** The user's functions that are not immutable or run dynamic SQL, and so may read anything. */
  opaque: string[];
  /** Whether any is written in SQL or a procedural language, and not in C. */
  hasBody: boolean;
  /** The text of them all. */
  bodies: string;
  /** Whether any such body casts to a date or timestamp. */
  castsToDate: boolean;
}

interface Routine {
  oid: number;
  name: string;
  volatility: "i" | "s" | "v";
  arguments: number;
  body: string;
  ofExtension: boolean;
  defaults: string | null;
  calls: number[];
  reads: number[];
  types: number[];
}

interface Named {
  functions: number[];
  relations: number[];
  types: number[];
}

/** Most stable built-ins depend only on settings that we fix. These depend on the clock, the session or the catalog. */
const RESTLESS =
  /^(now|(transaction|statement)_timestamp|current_\w+|session_user|version|inet_\w+_(addr|port)|(pg|txid|has)_\w+|\w+_(to_xml\w*|description)|to_reg\w+|format_type)$/;
const HARMLESS = /^pg_(typeof|column_size|client_encoding|input_is_valid|sleep\w*|advisory_\w+)$/;
/** The same, as they appear in a function's body. A function that is labelled immutable may well not be. */
const RESTLESS_WORDS = [
  /\b(now|(clock|statement|transaction)_timestamp|timeofday|random|gen_random_uuid|current_setting)\s*\(/i,
  /\b(current_(date|time|timestamp|user|role)|session_user|localtime(stamp)?)\b/i,
  /\bage\s*\([^,()]*\)|'[\s\d:{]*(now|today|tomorrow|yesterday)[\s\d:}]*'/i,
];

const DYNAMIC_SQL = /\b(execute|spi_exec\w*)\b/i;
/** Dynamic SQL whose words are all in the body: constants, or a `format` that fills in only names and values. */
const SPELT_OUT =
  /\bexecute\s+(('([^']|'')*'\s*\|\|\s*)*'([^']|'')*'\s*(;|into\b|using\b|loop\b)|format\s*\(\s*'([^'%]|''|%(\d+\$)?[IL%])*'\s*,[^;|]*;)/gi;

/**
 * Follows the calls in `nodes` from function to function. Postgres records nothing of a body given as a string, so each word of
 * such a body that names a function, an operator, a table or a type counts as one: too much is safe here, too little
 * is not.
 */
export async function followFunctions(connection: Connection, nodes: Node[]): Promise<FunctionUse> {
  const found = new Map<number, Routine>();
  const relations = new Set<number>();
  const types = new Set<number>();
  const indirect = new Set<number>();
  const defaults = new Map<number, Node[]>();
  for (let next = functionsIn(nodes); next.length > 0; ) {
    const routines = await readRoutines(connection, next);
    for (const routine of routines) found.set(routine.oid, routine);
    const named = await findNamed(connection, routines.map((routine) => routine.body).join("\n"));
    for (const oid of [...named.relations, ...routines.flatMap((routine) => routine.reads)]) relations.add(oid);
    for (const oid of [...named.types, ...routines.flatMap((routine) => routine.types)]) types.add(oid);
    for (const oid of [...named.functions, ...routines.flatMap((routine) => routine.calls)]) indirect.add(oid);
    for (const routine of found.values()) {
      if (!routine.defaults || !(indirect.has(routine.oid) || omitsArgument(nodes, routine))) continue;
      const tree = descendants(parseNodes(routine.defaults));
      defaults.set(routine.oid, tree);
      for (const oid of functionsIn(tree)) indirect.add(oid);
    }
    next = [...indirect].filter((oid) => !found.has(oid));
  }
  const all = [...found.values()];
  const own = all.filter(({ oid }) => oid >= FIRST_USER_OID);
  const names = (routines: Routine[]): string[] => [...new Set(routines.map(({ name }) => name))].sort();
  return {
    names: names(all),
    own: own.map(({ oid }) => oid),
    defaults: [...defaults.values()].flat(),
    relations: [...relations],
    types: [...types],
    unstable: names(all.filter(isRestless)),
    opaque: names(own.filter((routine) => routine.volatility !== "i" || DYNAMIC_SQL.test(codeOf(routine)))),
    hasBody: own.some(({ body }) => body !== ""),
    bodies: own.flatMap(({ body }) => body || []).join("\n"),
    castsToDate: own.some((routine) => /(::|\bas\s)\s*(date|timestamp)/i.test(codeOf(routine))),
  };
}

function omitsArgument(nodes: Node[], routine: Routine): boolean {
  return nodes.some(
    (node) =>
      node.tag === "FUNCEXPR" && node.number("funcid") === routine.oid && node.nodes("args").length < routine.arguments,
  );
}

/** A user's body without its lines of comment. An extension's functions are taken at their label. */
function codeOf({ body, ofExtension }: Routine): string {
  return ofExtension ? "" : body.replace(/^\s*--.*/gm, "");
}

function isRestless(routine: Routine): boolean {
  const { oid, name, volatility, arguments: count, body } = routine;
  if (oid >= FIRST_USER_OID)
    return RESTLESS_WORDS.some((words) => words.test(body)) || DYNAMIC_SQL.test(codeOf(routine).replace(SPELT_OUT, ""));
  if (volatility === "i" || HARMLESS.test(name)) return false;
  return volatility === "v" || RESTLESS.test(name) || (name === "age" && count === 1);
}

function readRoutines(connection: Connection, oids: number[]): Promise<Routine[]> {
  const depends = (catalog: string): string =>
    `array(select refobjid from pg_depend
           where classid = 'pg_proc'::regclass and objid = p.oid and refclassid = '${catalog}'::regclass)`;
  return connection.query<Routine>(
    `select p.oid, proname as name, provolatile as volatility, pronargs as arguments,
            case when p.oid >= ${FIRST_USER_OID} then proargdefaults::text end as defaults,
            case when p.oid < ${FIRST_USER_OID} or lanname in ('c', 'internal') then ''
                 when prosqlbody is null then prosrc
                 else pg_get_function_sqlbody(p.oid) end as body,
            cardinality(${depends("pg_extension")}) > 0 as "ofExtension",
            ${depends("pg_proc")} as calls, ${depends("pg_class")} as reads, ${depends("pg_type")} as types
     from pg_proc as p join pg_language as l on l.oid = prolang
     where p.oid = any($1)`,
    [oids],
  );
}

async function findNamed(connection: Connection, body: string): Promise<Named> {
  const bare = body.match(/[\p{L}\p{N}_$]+/gu) ?? [];
  const quoted = Array.from(body.matchAll(/"((?:[^"]|"")+)"/g), (match) => match[1].replaceAll('""', '"'));
  const words = [...new Set([...bare, ...bare.map((word) => word.toLowerCase()), ...quoted])];
  if (words.length === 0) return { functions: [], relations: [], types: [] };
  // Extensions overload = and % in C, which would make nearly every body seem to call them.
  return connection.one(
    `select
         array(select oid from pg_proc where proname = any($1::name[]) and oid >= ${FIRST_USER_OID}
               union
               select p.oid from pg_operator as o
               join pg_proc as p on p.oid = oprcode
               join pg_language as l on l.oid = prolang
               where o.oid >= ${FIRST_USER_OID} and lanname not in ('c', 'internal') and strpos($2, oprname) > 0
         ) as functions,
         array(select oid from pg_type
               where typname = any($1::name[]) and oid >= ${FIRST_USER_OID}
                 and not exists (select from pg_class as c where c.oid = typrelid and relkind <> 'c')) as types,
         array(select oid from pg_class
               where relname = any($1::name[]) and oid >= ${FIRST_USER_OID} and relpersistence <> 't'
                 and relkind in ('r', 'p', 'v', 'm', 'f')) as relations`,
    [words.filter((word) => Buffer.byteLength(word) < 64), body],
  );
}
