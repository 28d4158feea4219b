/**
 * Reading in key order without a sort on the server. An index gives the key's own order, which need not be the lake's
 * order of bytes; all that a merge needs of either is that rows with the same key come together.
 * https://www.postgresql.org/docs/current/indexes-ordering.html
 */
import type { Connection } from "../postgres/connection.js";
import type { PlanNode } from "../postgres/explain.js";
import { sqlState } from "../postgres/failures.js";
import { literal } from "../postgres/sql.js";
import { fromText, sortForm } from "../postgres/types.js";
import { type QueryColumn, reference } from "./columns.js";
import type { TextRow } from "./key-sql.js";

/** The planner would often rather sort a whole table, in temporary files, than walk its index. */
export const FORBID_SORT = "set local enable_sort = off";
export const ALLOW_SORT = "set local enable_sort to default";

const PLAIN_SCANS = [
  "Index Scan",
  "Index Only Scan",
  "Append",
  "Merge Append",
  "Gather Merge",
  "Result",
  "Subquery Scan",
];
const NO_ORDERING_OPERATOR = "42883";

/** The keys from `first` up to, but not including, `next`. A missing end is open. */
export interface KeyRange {
  first?: TextRow;
  next?: TextRow;
}

/** The ORDER BY list that sorts as the lake does. */
export function lakeOrder(key: QueryColumn[]): string {
  return key.map((column) => sortForm(column, reference(column))).join(", ");
}

/** The ORDER BY list that an index on the key serves. Equal values that differ in the lake, as 1.0 and 1.00, are parted. */
export function indexOrder(key: QueryColumn[]): string {
  const inexact = key.filter(({ exact }) => !exact);
  return [...key.map(reference), ...inexact.map((column) => sortForm(column, reference(column)))].join(", ");
}

/** If an index can give `select` its rows in `indexOrder`, about how many they are. Call it in a transaction. */
export async function planIndexScan(
  connection: Connection,
  select: string,
  key: QueryColumn[],
): Promise<{ rows: number; bytes: number } | undefined> {
  const undo = "rollback to plan; release plan";
  try {
    const explained = await connection.one<{ "QUERY PLAN": [{ Plan: PlanNode }] }>(
      `savepoint plan; ${FORBID_SORT}; explain (format json) ${select} order by ${indexOrder(key)}; ${undo}`,
    );
    const [{ Plan: plan }] = explained["QUERY PLAN"];
    const rows = plan["Plan Rows"];
    return isIndexScan(plan, key.length) ? { rows, bytes: rows * plan["Plan Width"] } : undefined;
  } catch (error) {
    await connection.query(undo).catch(() => {});
    if (sqlState(error) !== NO_ORDERING_OPERATOR) throw error;
    return undefined;
  }
}

function isIndexScan(node: PlanNode, keyColumns: number): boolean {
  if (/^(Sub|Init)Plan$/.test(node["Parent Relationship"] ?? "")) return true;
  const sortsOnlyTies = (node["Presorted Key"]?.length ?? 0) >= keyColumns;
  if (!sortsOnlyTies && !PLAIN_SCANS.includes(node["Node Type"])) return false;
  return (node.Plans ?? []).every((child) => isIndexScan(child, keyColumns));
}

/** The condition for a range's rows. It compares by the columns' own collations, as their index does. */
export function inKeyRange(key: QueryColumn[], { first, next }: KeyRange): string {
  const row = `(${key.map(reference).join(", ")})`;
  const bound = (values: TextRow): string =>
    `(${key.map((column, place) => fromText(column, literal(values[place] as string))).join(", ")})`;
  return (
    [first && `${row} >= ${bound(first)}`, next && `${row} < ${bound(next)}`].filter(Boolean).join(" and ") || "true"
  );
}

/** The ranges that `bounds` cut all keys into. */
export function rangesBetween(bounds: TextRow[]): KeyRange[] {
  return [undefined, ...bounds].map((first, index) => ({ first, next: bounds[index] }));
}
