import type { Connection } from "../connection.js";
import { FIRST_USER_OID } from "./oids.js";

/** What the functions of a query bring into it. */
export interface FunctionUse {
  /** The functions that it may call, directly or not. */
  names: string[];
  /** The tables and views that their bodies name. */
  relations: number[];
  /** The user's types that they take, return or name. */
  types: number[];
  /** Built-in functions whose result changes by itself, such as `now`. */
  unstable: string[];
  /** The user's functions that are not immutable, and so may read anything. */
  opaque: string[];
}

interface Routine {
  oid: number;
  name: string;
  volatility: "i" | "s" | "v";
  arguments: number;
  body: string;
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
  /\bage\s*\([^,()]*\)|'(now|today|tomorrow|yesterday)'/i,
];

/**
 * Follows calls from function to function. Postgres records nothing of a body given as a string, so each word of
 * such a body that names a function, an operator, a table or a type counts as one: too much is safe here, too little
 * is not.
 */
export async function followFunctions(connection: Connection, roots: number[]): Promise<FunctionUse> {
  const found = new Map<number, Routine>();
  const relations = new Set<number>();
  const types = new Set<number>();
  for (let next = roots; next.length > 0; ) {
    const routines = await readRoutines(connection, next);
    for (const routine of routines) found.set(routine.oid, routine);
    const named = await findNamed(connection, routines.map((routine) => routine.body).join("\n"));
    for (const oid of [...named.relations, ...routines.flatMap((routine) => routine.reads)]) relations.add(oid);
    for (const oid of [...named.types, ...routines.flatMap((routine) => routine.types)]) types.add(oid);
    next = [...named.functions, ...routines.flatMap((routine) => routine.calls)].filter((oid) => !found.has(oid));
  }
  const all = [...found.values()];
  const own = all.filter(({ oid }) => oid >= FIRST_USER_OID);
  const names = (routines: Routine[]): string[] => [...new Set(routines.map(({ name }) => name))].sort();
  return {
    names: names(all),
    relations: [...relations],
    types: [...types],
    unstable: names(all.filter(isRestless)),
    opaque: names(own.filter(({ volatility }) => volatility !== "i")),
  };
}

function isRestless({ oid, name, volatility, arguments: count, body }: Routine): boolean {
  if (oid >= FIRST_USER_OID) return RESTLESS_WORDS.some((words) => words.test(body));
  if (volatility === "i" || HARMLESS.test(name)) return false;
  return volatility === "v" || RESTLESS.test(name) || (name === "age" && count === 1);
}

function readRoutines(connection: Connection, oids: number[]): Promise<Routine[]> {
  const depends = (catalog: string): string =>
    `array(select refobjid from pg_depend
           where classid = 'pg_proc'::regclass and objid = p.oid and refclassid = '${catalog}'::regclass)`;
  return connection.query<Routine>(
    `select p.oid, proname as name, provolatile as volatility, pronargs as arguments,
            case when p.oid < ${FIRST_USER_OID} or lanname in ('c', 'internal') then ''
                 when prosqlbody is null then prosrc
                 else pg_get_function_sqlbody(p.oid) end as body,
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
