/** Fetches the rows with some keys, in the way that reads least of the source. */

import { type Batch, pick } from "../columnar/batch.js";
import { explain, type PlanNode } from "../postgres/explain.js";
import { sqlState } from "../postgres/failures.js";
import type { TextRow } from "./key-sql.js";
import { forEachKey, groupByNulls, hasKeyIn, inGroup, type KeyGroup, type Wanted } from "./key-sql.js";
import type { QueryReader } from "./reader.js";
import type { TableSlice } from "./rules.js";
import { type Plans, slicedFrom, wideTables } from "./slice/slice.js";

/** A lost connection, a conflict, a lack of resources or a cancellation, which no other statement would get past. */
const INTERRUPTED = /^(08|40|5[357])/;

interface Fetch {
  from: string;
  condition: string;
}

/** As `reader.rows`, for the wanted rows that also meet `among`. The session is to be set to `COUNT_ROWS`. */
export async function* rowsWithKeys(reader: QueryReader, wanted: Wanted, among?: string): AsyncGenerator<Batch> {
  const { analysis } = reader;
  if (analysis.union) return yield* tenantByTenant(reader, wanted, among);
  const columns = pick(analysis.columns, wanted.columns);
  const within = (condition: string): string => (among ? `(${condition}) and ${among}` : condition);
  const fetches: Fetch[] = [];
  const plans: Plans[] = [];
  for (const group of wanted.values.length > 0 ? groupByNulls(columns, wanted.values) : []) {
    const ways = waysToFetch(reader, group);
    const planned = analysis.slices && (await plansOf(reader, ways));
    fetches.push(ways[planned?.best ?? 0]);
    if (planned) plans.push(planned);
  }
  const wide = wideTables(analysis, plans, wanted.values.length);
  if (wide.size > 0 && (yield* slicedRows(reader, wanted, wide, within(hasKeyIn(columns, wanted.values))))) return;
  for (const { from, condition } of fetches) yield* reader.few(within(condition), from);
}

/** With a list of the keys; and where that may help, once for each key. */
export function waysToFetch({ analysis, from }: QueryReader, group: KeyGroup): Fetch[] {
  const { columns, values, nulls } = group;
  const listed = { from, condition: inGroup(group) };
  if (!analysis.combinesRows || columns.length === 0 || !columns.every(({ exact }) => exact)) return [listed];
  return [listed, { from: forEachKey(from, columns, values), condition: nulls.join(" and ") || "true" }];
}

export async function plansOf({ connection }: QueryReader, ways: Fetch[]): Promise<Plans> {
  const all: PlanNode[] = [];
  for (const { from, condition } of ways)
    all.push(await explain(connection, `select * from ${from} where ${condition}`, true));
  const costs = all.map((plan) => plan["Total Cost"]);
  return { all, best: costs.indexOf(Math.min(...costs)) };
}

/** Only the tenants that the keys begin with are asked. */
async function* tenantByTenant(reader: QueryReader, wanted: Wanted, among?: string): AsyncGenerator<Batch> {
  const byTenant = new Map(wanted.values.map(([schema]): [string, TextRow[]] => [schema as string, []]));
  for (const key of wanted.values) byTenant.get(key[0] as string)?.push(key);
  for await (const part of reader.parts([...byTenant.keys()]))
    yield* rowsWithKeys(part, { ...wanted, values: byTenant.get(part.analysis.relations[0].schema) ?? [] }, among);
}

/** Returns false, having given no row, if the plain fetch must do instead. */
async function* slicedRows(
  reader: QueryReader,
  wanted: Wanted,
  tables: Map<TableSlice, number>,
  condition: string,
): AsyncGenerator<Batch, boolean> {
  const { connection, fetched } = reader;
  await connection.query("savepoint slices");
  try {
    const from = await slicedFrom(reader, wanted, tables);
    if (from) yield* reader.few(condition, from);
    await connection.query("release slices");
    reader.sliced += Number(from !== undefined);
    return from !== undefined;
  } catch (error) {
    // The rows that nobody asked for are computed from too little, and may fail, as in `1 / count(*)`.
    const state = sqlState(error);
    if (!state || INTERRUPTED.test(state) || reader.fetched > fetched) throw error;
    await connection.query("rollback to slices; release slices");
    return false;
  }
}
