/**
 * What in a query's result depends on the order in which Postgres reads rows. Any new plan may change that order, with
 * no change in the source. https://www.postgresql.org/docs/current/functions-aggregate.html
 */
import { descendants, type Node } from "../postgres/catalog/nodes.js";
import type { QueryTree } from "../postgres/catalog/query-tree.js";
import type { Connection } from "../postgres/connection.js";
import { ENTRY } from "./tree/scope.js";

/** float4 and float8. */
const FLOAT_TYPES = [700, 701];
const SUMS = /^(sum|avg|stddev|var|corr|covar_|regr_)/;
const LISTS = /(_agg|xmlagg|any_value)/;
const POSITIONS = /^(row_number|ntile|lag|lead|(first|last|nth)_value)$/;

export interface OrderDependence {
  /** The columns that are computed from a sum of floats, whose rounding follows the order of its terms. */
  floatSums?: number[];
  /** The constructs that choose among rows which their ORDER BY, if any, leaves tied. */
  tieBreakers?: string[];
}

export async function orderDependence(
  connection: Connection,
  { root, functions, combinesRows }: QueryTree,
): Promise<OrderDependence> {
  if (!combinesRows) return {};
  const builtIn = await connection.query<{ oid: number; name: string }>(
    "select oid, proname as name from pg_proc where oid = any($1) and pronamespace = 'pg_catalog'::regnamespace",
    [functions],
  );
  const nameOf = (node: Node): string => {
    const oid = Number(node.fields.get("aggfnoid") ?? node.fields.get("winfnoid"));
    return builtIn.find((it) => it.oid === oid)?.name ?? "";
  };
  const isFloatSum = (node: Node): boolean =>
    SUMS.test(nameOf(node)) && FLOAT_TYPES.includes(node.number(node.tag === "AGGREF" ? "aggtype" : "wintype"));
  const tieBreakersOf = (node: Node): string[] => {
    if (node.tag !== "QUERY")
      return LISTS.test(nameOf(node)) || POSITIONS.test(nameOf(node)) ? [`${nameOf(node)}()`] : [];
    return [...(node.flag("hasDistinctOn") ? ["DISTINCT ON"] : []), ...(node.has("limitCount") ? ["LIMIT"] : [])];
  };
  return {
    floatSums: root.nodes("targetList").flatMap((target, index) => (reaches(target, [root], isFloatSum) ? index : [])),
    tieBreakers: [...new Set(descendants([root]).flatMap(tieBreakersOf))],
  };
}

/** Whether the expression is computed from a node that passes `test`. `queries` are those around it, innermost first. */
function reaches(node: Node, queries: Node[], test: (node: Node) => boolean, seen = new Set<Node>()): boolean {
  if (seen.has(node)) return false;
  seen.add(node);
  if (test(node)) return true;
  const inputs =
    node.tag === "VAR" ? definitionsOf(node, queries) : node.tag === "QUERY" ? columnOf(node, 1, queries) : undefined;
  return (inputs ?? node.children().map((child): Placed => [child, queries])).some(([input, around]) =>
    reaches(input, around, test, seen),
  );
}

type Placed = [expression: Node, queries: Node[]];

/** The expressions that a variable stands for; none if it is a table's column. */
function definitionsOf(variable: Node, around: Node[]): Placed[] {
  const queries = around.slice(variable.number("varlevelsup"));
  const entry = queries[0].nodes("rtable")[variable.number("varno") - 1];
  const column = variable.number("varattno");
  const listed = (field: string): Placed[] => {
    const expression = entry.nodes(field)[column - 1];
    return expression ? [[expression, queries]] : [];
  };
  switch (entry.number("rtekind")) {
    case ENTRY.subquery:
      return columnOf(entry.node("subquery"), column, queries);
    case ENTRY.join:
      return listed("joinaliasvars");
    case ENTRY.group:
      return listed("groupexprs");
    case ENTRY.cte: {
      const owners = queries.slice(entry.number("ctelevelsup"));
      const cte = owners[0].nodes("cteList").find((it) => it.text("ctename") === entry.text("ctename")) as Node;
      return columnOf(cte.node("ctequery"), column, owners);
    }
    default:
      return [];
  }
}

/** One expression for each arm of a UNION and its kind. */
function columnOf(query: Node, column: number, around: Node[]): Placed[] {
  const queries = [query, ...around];
  if (query.has("setOperations")) {
    const arms = query.nodes("rtable").filter((entry) => entry.number("rtekind") === ENTRY.subquery);
    return arms.flatMap((arm) => columnOf(arm.node("subquery"), column, queries));
  }
  const target = query.nodes("targetList")[column - 1];
  return target ? [[target, queries]] : [];
}
