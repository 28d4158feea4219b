import type pg from "pg";
import { Pg2DeltaError } from "../../errors.js";
import type { Connection } from "../connection.js";
import { serverError } from "../failures.js";
import { subquery } from "../sql.js";

/** The first oid that is not built into Postgres. */
export const FIRST_USER_OID = 16_384;

/** date, time, timestamp, timestamptz and timetz, with their arrays, ranges and multiranges. */
const TIME_TYPES = [1082, 1083, 1114, 1184, 1266, 1115, 1182, 1183, 1185, 1270, 3908, 3910, 3912, 4533, 4534, 4535];
const CLOCK_LITERAL = /^(e?'|\$\w*\$)[^'$]*\b(now|today|tomorrow|yesterday)\b/i;
/** A value of regproc, regprocedure, regoper, regoperator, regclass, regtype, regnamespace or regrole, or an array. */
const NAMING_VALUE = / :(vartype|resulttype|funcresulttype) (24|1008|220[2-9]|221[01]|4089|4090|409[67]) /;
/** `tableoid::regclass` names one of the query's own tables, whose renaming is seen. */
const OWN_TABLE_NAME = /\{RELABELTYPE :arg \{VAR :varno \d+ :varattno -6 [^}]*\} :resulttype 2205 /g;

/** What the server found in a query, once it had expanded the views. */
export interface QueryTree {
  columns: pg.FieldDef[];
  /** Tables and views, once for each time that they are named. */
  relations: number[];
  functions: number[];
  types: number[];
  /** The type of each use of `$1` and its kind. */
  parameterTypes: number[];
  /** `current_date`, `current_user`, `'today'` and their kind, which are not function calls. */
  readsSession: boolean;
  /** Whether it handles values that print as the names of other objects, such as a `regclass`. */
  readsNames: boolean;
  /** Whether it uses a whole row as a value, as `to_jsonb(t)` does. */
  readsWholeRow: boolean;
  samples: boolean;
  hasWindow: boolean;
  hasLimit: boolean;
}

/**
 * Asks Postgres for its own parse tree, which any role may do in a read-only transaction. EXPLAIN would leave out
 * views and pruned partitions, and pg_depend the built-in functions. Call it inside a transaction.
 */
export async function readQueryTree(connection: Connection, sql: string, parameters = 0): Promise<QueryTree> {
  await connection.query(
    "set local debug_pretty_print = off; set local client_min_messages = log; set local debug_print_rewritten = on",
  );
  const statement = `select * from ${subquery(sql)} as q where false`;
  const { fields, notices } = await connection.describe(statement, Array(parameters).fill(null)).catch((error) => {
    // No row was read, so a bad value is one of the query's constants; 08P01 is a wrong number of parameters.
    const { code = "", message = "" } = serverError(error) ?? {};
    if (!/^(22|08P01)/.test(code)) throw error;
    const remedy = code === "08P01" ? "Only a lookup takes parameters such as $1." : "Correct that value in the SQL.";
    throw new Pg2DeltaError("QUERY_INVALID", message, { remedy, cause: error });
  });
  await connection.query("set local debug_print_rewritten = off; set local client_min_messages = warning");

  // Spaces inside names are escaped, so a name cannot pass for a field of the tree.
  const tree = notices.join(" ").replace(/\s+/g, " ");
  if (!tree.includes("{QUERY ")) throw new Error("the server did not send the query's parse tree");
  const oids = (field: RegExp): number[] => Array.from(tree.matchAll(field), (match) => Number(match[1]));
  return {
    columns: fields,
    relations: oids(/ :rtekind \d+ :relid (\d+)/g).concat(viewsAmong(oids(/ :relid (\d+)/g), tree)),
    functions: functionsIn(tree),
    types: [...new Set(oids(/ :\w*type\w* (\d+)/g))].filter((oid) => oid >= FIRST_USER_OID),
    parameterTypes: oids(/\{PARAM :paramkind 0 :paramid \d+ :paramtype (\d+)/g),
    readsSession: readsSession(tree) || hasClockLiteral(statement, tree),
    readsNames: NAMING_VALUE.test(tree.replace(OWN_TABLE_NAME, "")),
    readsWholeRow: tree.includes(" :varattno 0 "),
    samples: tree.includes("{TABLESAMPLECLAUSE "),
    hasWindow: tree.includes(" :hasWindowFuncs true"),
    hasLimit: / :limit(Count|Offset) \{/.test(tree),
  };
}

export function functionsIn(tree: string): number[] {
  const calls = tree.matchAll(/ :(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)/g);
  return [...new Set(Array.from(calls, (match) => Number(match[1])))].filter(Boolean);
}

export function readsSession(tree: string): boolean {
  return tree.includes("{SQLVALUEFUNCTION ");
}

/** A literal such as 'today' becomes a plain constant when it is parsed; only its place in the text gives it away. */
function hasClockLiteral(statement: string, tree: string): boolean {
  const bytes = Buffer.from(statement);
  return Array.from(tree.matchAll(/\{CONST :consttype (\d+) [^}]*? :location (\d+)/g)).some(([, type, place]) => {
    // The place counts bytes of the server's encoding, which may be UTF-8 or have one for each character.
    const texts = [bytes.toString("utf8", Number(place), Number(place) + 200), statement.slice(Number(place))];
    return TIME_TYPES.includes(Number(type)) && texts.some((text) => CLOCK_LITERAL.test(text));
  });
}

/** From version 16 an expanded view keeps its oid, but no longer right after its kind. */
function viewsAmong(all: number[], tree: string): number[] {
  return [...new Set(all)].filter((oid) => oid !== 0 && !tree.includes(` :rtekind 0 :relid ${oid} `));
}
