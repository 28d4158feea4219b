/** https://www.postgresql.org/docs/current/using-explain.html */
import type { Connection } from "./connection.js";

export interface PlanNode {
  "Node Type": string;
  "Total Cost": number;
  "Plan Rows": number;
  "Relation Name"?: string;
  Schema?: string;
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
