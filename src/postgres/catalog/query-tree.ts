import type pg from "pg";
import { Pg2DeltaError } from "../../errors.js";
import type { Connection } from "../connection.js";
import { serverError } from "../failures.js";
import { subquery } from "../sql.js";
import { descendants, type Node, oidsIn, parseNodes } from "./nodes.js";
import { FIRST_USER_OID } from "./oids.js";

/** The fields of a parse tree that hold collations. */
export const COLLATION_FIELDS = /coll(id|oid|ations?)$/i;

/** date, time, timestamp, timestamptz and timetz, with their arrays, ranges and multiranges. */
const TIME_TYPES = [1082, 1083, 1114, 1184, 1266, 1115, 1182, 1183, 1185, 1270, 3908, 3910, 3912, 4533, 4534, 4535];
const CLOCK_WORD = /(?<![a-z])(now|today|tomorrow|yesterday)(?![a-z])/i;
const CLOCK_LITERAL = /^(e?'|\$\w*\$)[^'$]*\b(now|today|tomorrow|yesterday)\b/i;
/** regproc, regprocedure, regoper, regoperator, regclass, regtype, regnamespace and regrole, with their arrays. */
const NAMING_TYPES = [24, 1008, 2202, 2203, 2204, 2205, 2206, 2207, 2208, 2209, 2210, 2211, 4089, 4090, 4096, 4097];
const REGCLASS = 2205;
const TABLEOID_COLUMN = -6;

/** What the server found in a query, once it had expanded the views. */
export interface QueryTree {
  /** `select * from (…) as q where not true`, around the query. */
  root: Node;
  /** Every node of it. */
  nodes: Node[];
  columns: pg.FieldDef[];
  /** Tables and views, once for each time that they are named. */
  relations: number[];
  functions: number[];
  types: number[];
  collations: number[];
  /** The type of each use of `$1` and its kind. */
  parameterTypes: number[];
  /** Whether it has a date or time such as `'today'`. */
  readsClock: boolean;
  /** Whether it handles values that print as the names of other objects, such as a `regclass`. */
  readsNames: boolean;
  /** Whether it uses a whole row as a value, as `to_jsonb(t)` does. */
  readsWholeRow: boolean;
  samples: boolean;
  hasWindow: boolean;
  /** Whether any part of it groups, ranks or limits rows, which can keep a condition from reaching the tables. */
  combinesRows: boolean;
}

/**
 * Asks Postgres for its own parse tree, which any role may do in a read-only transaction. EXPLAIN would leave out
 * views and pruned partitions, and pg_depend the built-in functions. Call it inside a transaction.
 * What `prune` takes out of the tree is not reported.
 */
export async function readQueryTree(
  connection: Connection,
  sql: string,
  parameters = 0,
  prune?: (root: Node) => void,
): Promise<QueryTree> {
  await connection.query(
    "set local debug_pretty_print = off; set local client_min_messages = log; set local debug_print_rewritten = on",
  );
  // Without the limit, Postgres would still run a condition that no row affects, such as an uncorrelated subquery.
  const statement = `select * from (select * from ${subquery(sql)} as q where not true) as limited limit 0`;
  const { fields, notices } = await connection.describe(statement, Array(parameters).fill(null)).catch((error) => {
    // No row was read, so a bad value is one of the query's constants; 08P01 is a wrong number of parameters.
    const { code = "", message = "" } = serverError(error) ?? {};
    if (!/^(22|08P01)/.test(code)) throw error;
    const remedy = code === "08P01" ? "Only a lookup takes parameters such as $1." : "Correct that value in the SQL.";
    throw new Pg2DeltaError("QUERY_INVALID", message, { remedy, cause: error });
  });
  await connection.query("set local debug_print_rewritten = off; set local client_min_messages = warning");

  // Parsing and planning can run a function, whose own statements are printed too.
  const trees = notices
    .filter((notice) => /^\(\s*\{QUERY\s/.test(notice))
    .flatMap(parseNodes)
    .map(withoutLimit);
  const root = trees.find(isWrapper);
  if (!root) throw new Error("the server did not send the query's parse tree");
  prune?.(root);
  const nodes = descendants(trees);
  const tagged = (tag: string): Node[] => nodes.filter((node) => node.tag === tag);
  const hasWindow = tagged("WINDOWCLAUSE").length > 0;
  const combines = (query: Node): boolean =>
    query.flag("hasAggs") ||
    ["groupClause", "distinctClause", "limitCount", "setOperations"].some((it) => query.has(it));
  return {
    root,
    nodes,
    columns: fields,
    relations: tagged("RANGETBLENTRY").flatMap((entry) => oidsIn([entry], /^relid$/)),
    functions: functionsIn(nodes),
    types: oidsIn(nodes, /type/).filter((oid) => oid >= FIRST_USER_OID),
    collations: oidsIn(nodes, COLLATION_FIELDS),
    parameterTypes: tagged("PARAM").flatMap((it) => (it.number("paramkind") === 0 ? it.number("paramtype") : [])),
    readsClock: tagged("CONST").some((constant) => isClockLiteral(constant, statement)),
    readsNames: nodes.some(isNamingValue),
    readsWholeRow: tagged("VAR").some((it) => it.number("varattno") === 0),
    samples: tagged("TABLESAMPLECLAUSE").length > 0,
    hasWindow,
    combinesRows: hasWindow || tagged("QUERY").some(combines),
  };
}

function withoutLimit(query: Node): Node {
  const [inner] = query.nodes("rtable")[0]?.nodes("subquery") ?? [];
  return inner && isWrapper(inner) ? inner : query;
}

function isWrapper(query: Node): boolean {
  const [condition] = query.nodes("jointree").flatMap((it) => it.nodes("quals"));
  return condition?.tag === "BOOLEXPR" && query.nodes("rtable")[0]?.node("eref").text("aliasname") === "q";
}

export function functionsIn(nodes: Node[]): number[] {
  return oidsIn(nodes, /^(funcid|opfuncid|aggfnoid|winfnoid)$/);
}

/**
 * Whether there is `current_date`, `current_user` or their kind; or text such as 'now', and a cast that it may reach at
 * run time. `hiddenCasts`: some may be in the body of a function.
 */
export function readsSession(nodes: Node[], hiddenCasts: boolean): boolean {
  const namesClock = (node: Node): boolean =>
    node.tag === "CONST" &&
    CLOCK_WORD.test(
      Buffer.from(node.numbers("constvalue").slice(node.number("constlen") === -1 ? 4 : 0)).toString("latin1"),
    );
  if (nodes.some(({ tag }) => tag === "SQLVALUEFUNCTION")) return true;
  return (hiddenCasts || nodes.some(parsesTime)) && nodes.some(namesClock);
}

/** Whether text that is no constant may be read as a date or time: by a cast, or as a field of a document. */
export function parsesDates(nodes: Node[], functionNames: string[]): boolean {
  if (nodes.some((node) => parsesTime(node) && node.node("arg").tag !== "CONST")) return true;
  const unpacks =
    functionNames.some((name) => /^jsonb?_(populate|to)_record/.test(name)) ||
    nodes.some(({ tag }) => tag === "TABLEFUNC" || tag === "JSONEXPR");
  return unpacks && oidsIn(nodes, /typ/).some((type) => TIME_TYPES.includes(type));
}

function parsesTime(node: Node): boolean {
  return node.tag === "COERCEVIAIO" && TIME_TYPES.includes(node.number("resulttype"));
}

/** A literal such as 'today' becomes a plain constant when it is parsed; only its place in the text gives it away. */
function isClockLiteral(constant: Node, statement: string): boolean {
  const place = constant.number("location");
  if (place < 0 || !TIME_TYPES.includes(constant.number("consttype"))) return false;
  // The place counts bytes of the server's encoding, which may be UTF-8 or have one for each character.
  const texts = [Buffer.from(statement).toString("utf8", place, place + 200), statement.slice(place)];
  return texts.some((text) => CLOCK_LITERAL.test(text));
}

function isNamingValue(node: Node): boolean {
  const [type] = oidsIn([node], /^(var|result|funcresult)type$/);
  if (!NAMING_TYPES.includes(type)) return false;
  // `tableoid::regclass` names one of the query's own tables, whose renaming is seen.
  const argument = node.tag === "RELABELTYPE" && type === REGCLASS ? node.node("arg") : undefined;
  return !(argument?.tag === "VAR" && argument.number("varattno") === TABLEOID_COLUMN);
}
