/** What would make a sync read much of a source table to follow one change, and how to avoid that. */

import { pick } from "../../columnar/batch.js";
import { COUNT_ROWS } from "../../postgres/explain.js";
import { readable } from "../../postgres/sql.js";
import { plansOf, waysToFetch } from "../../query/by-key.js";
import { type Hop, labelOf } from "../../query/derive/lookup.js";
import { hasUnknownKey } from "../../query/key-sql.js";
import type { QueryReader } from "../../query/reader.js";
import type { TableSlice } from "../../query/rules.js";
import { wideTables } from "../../query/slice/slice.js";
import { readText, type SplicedText } from "../../query/slice/splice.js";
import { describeObstacle } from "../../query/tree/obstacles.js";
import { ofOneRow } from "../../query/tree/terms.js";
import { hopWarning } from "./indexes.js";

const [FOLLOWING, FETCHING] = ["following a change", "fetching a changed key"];

export async function costWarnings(reader: QueryReader): Promise<string[]> {
  const { analysis, connection } = reader;
  const lookups = analysis.rules.flatMap((rule) => rule.derived ?? []);
  if (lookups.length === 0) return [];
  const wide = new Set<TableSlice>();
  for (const columns of new Set(lookups.map(({ columns = analysis.key }) => columns.join())))
    for (const table of await readForOneKey(reader, columns.split(",").map(Number))) wide.add(table);
  const text = wide.size > 0 ? await readText(connection, reader.sql, analysis) : undefined;

  const warnings: string[] = [];
  const hops = new Map<string, { hop: Hop; step: string; mustNarrow: boolean }>();
  const add = (hop: Hop, step: string): void => {
    const id = JSON.stringify([hop.table, hop.guard, hop.on.map(({ sought }) => ofOneRow(sought))]);
    hops.set(id, { hop, step: hops.get(id)?.step ?? step, mustNarrow: step === FETCHING });
  };
  for (const hop of lookups.flatMap((lookup) => lookup.hops)) add(hop, FOLLOWING);
  for (const slice of wide) {
    const cause = whyWhole(slice, text);
    if (cause) warnings.push(`${FETCHING} reads all of ${readable(slice.table)}, because of ${cause}`);
    else for (const hop of slice.paths.flatMap((path) => path.hops)) add(hop, FETCHING);
  }
  for (const { hop, step, mustNarrow } of hops.values())
    warnings.push((await hopWarning(reader, hop, step, mustNarrow)) ?? "");
  return [...new Set(warnings)].filter(Boolean);
}

/** The tables that the query itself would read widely for one value of these columns. */
async function readForOneKey(reader: QueryReader, indexes: number[]): Promise<TableSlice[]> {
  const { analysis, connection, from } = reader;
  const columns = pick(analysis.columns, indexes);
  const [, ...others] = waysToFetch(reader, { columns, values: [columns.map(() => null)], nulls: [] });
  await connection.query(`savepoint costs; ${COUNT_ROWS}`);
  const plans = await plansOf(reader, [{ from, condition: hasUnknownKey(columns) }, ...others]).catch(() => undefined);
  await connection.query("rollback to costs; release costs");
  return [...wideTables(analysis, plans ? [plans] : [], 1).keys()];
}

/** The construct that keeps a table from being sliced, with its remedy. */
function whyWhole({ table, paths }: TableSlice, text: SplicedText | undefined): string | undefined {
  // A path for null keys alone seldom runs.
  const { obstacle } = paths.find((it) => it.obstacle && it.constants.every(({ text }) => text !== null)) ?? {};
  if (obstacle || !text) {
    const { construct, remedy } = describeObstacle(obstacle ?? "unknown");
    return `${construct}. ${remedy}`;
  }
  const named = text.tables.filter(({ label }) => label === labelOf(table));
  if (named.some(({ isPlain }) => !isPlain))
    return "TABLE, TABLESAMPLE, aliases for its columns or a bare system column. Write it plainly, or name that column's table";
  const views = [...new Set(text.closedViews.map((view) => readable(view)))].join(" or ");
  if (named.length > 0 || !views) return undefined;
  return `the view ${views}, which is a security barrier or reads what the role may not. Grant the role select on its tables, or query them`;
}
