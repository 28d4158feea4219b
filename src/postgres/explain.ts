/** https://www.postgresql.org/docs/current/using-explain.html */
import type { Connection } from "./connection.js";

export interface PlanNode {
  "Node Type": string;
  "Total Cost": number;
  "Plan Rows": number;
  "Plan Width": number;
  "Presorted Key"?: string[];
  "Relation Name"?: string;
  Schema?: string;
  "Parent Relationship"?: string;
  "Subplan Name"?: string;
  "Index Cond"?: string;
  "Recheck Cond"?: string;
  Filter?: string;
  Plans?: PlanNode[];
}

/** The plan that Postgres would use. With `verbose`, its tables have their schemas. */
export async function explain(connection: Connection, select: string, verbose = false): Promise<PlanNode> {
  type Explained = { "QUERY PLAN": [{ Plan: PlanNode }] };
  const explained = await connection.one<Explained>(`explain (format json, verbose ${verbose}) ${select}`);
  return explained["QUERY PLAN"][0].Plan;
}

/** Makes a plan's cost about the rows that it reads, so that an index is used for a few keys even of a small table. */
export const COUNT_ROWS = "set local cpu_tuple_cost = 1";
export const COUNT_AS_USUAL = "set local cpu_tuple_cost to default";

/** Each scan of a table, with its cost over all the times that it is expected to run. */
export function scansOf(node: PlanNode, runs = 1): { node: PlanNode; cost: number }[] {
  const children = node.Plans ?? [];
  const outer = children.find((child) => child["Parent Relationship"] === "Outer");
  const runsOf = (child: PlanNode): number => {
    const role = child["Parent Relationship"];
    if (role === "InitPlan") return 1;
    if (role === "SubPlan") return runs * (outer ?? node)["Plan Rows"];
    if (node["Node Type"] === "Limit") return runs * Math.min(1, node["Total Cost"] / child["Total Cost"]);
    const isRepeated = node["Node Type"] === "Nested Loop" && role === "Inner" && child["Node Type"] !== "Materialize";
    return isRepeated ? runs * (outer ?? node)["Plan Rows"] : runs;
  };
  const own = node["Relation Name"] === undefined ? [] : [{ node, cost: node["Total Cost"] * runs }];
  return [...own, ...children.flatMap((child) => scansOf(child, runsOf(child)))];
}
