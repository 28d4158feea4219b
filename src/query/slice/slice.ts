/**
 * query/slice/ keeps a fetch by key from reading whole tables. A condition on the key does not pass a window, a CTE that
 * is read twice or a group beyond a join, so the query is run on slices of its tables instead, under that same
 * condition. derive/slice-paths.ts says why those rows are the same.
 */

import { pick } from "../../columnar/batch.js";
import { explain, type PlanNode, scansOf } from "../../postgres/explain.js";
import { subquery } from "../../postgres/sql.js";
import type { Analysis } from "../analysis.js";
import { labelOf } from "../derive/lookup.js";
import { callsVolatile } from "../derive/run-lookup.js";
import type { Wanted } from "../key-sql.js";
import { withBothEndsOfTime } from "../key-sql.js";
import type { QueryReader } from "../reader.js";
import type { TableSlice } from "../rules.js";
import { SliceFinder } from "./conditions.js";
import { readText } from "./splice.js";

/** Slicing has a cost of its own, so it waits for a plan that would read this many rows, and so many for each key. */
const DEAR_ROWS = 1000;
const ROWS_PER_KEY = 25;
/** Once it slices, it does so for each table of which the plan would read this many. */
const WIDE_ROWS = 100;
const MOST_VALUES = 100_000;

/** Of the ways to fetch some keys from the query itself. The first is by a list of them, as from slices. */
export interface Plans {
  all: PlanNode[];
  /** The place of the cheapest. */
  best: number;
}

/** The tables that are worth slicing, with about how many of their rows a fetch of so many keys would read otherwise. */
export function wideTables(
  { slices = [], relations }: Analysis,
  plans: Plans[],
  keys: number,
): Map<TableSlice, number> {
  if (plans.length === 0) return new Map();
  const oids = new Map(relations.map(({ schema, name, oid }) => [`${schema}\0${name}`, oid]));
  const readBy = (chosen: PlanNode[], least: number): [TableSlice, number][] => {
    const read = new Map<number | undefined, number>();
    for (const { node, cost } of chosen.flatMap((plan) => scansOf(plan))) {
      const oid = oids.get(`${node.Schema}\0${node["Relation Name"]}`);
      read.set(oid, cost + (read.get(oid) ?? 0));
    }
    return slices
      .map((slice): [TableSlice, number] => [
        slice,
        slice.relations.reduce((sum, oid) => sum + (read.get(oid) ?? 0), 0),
      ])
      .filter(([, rows]) => rows >= least + keys * ROWS_PER_KEY);
  };
  const isDear =
    readBy(
      plans.map(({ all, best }) => all[best]),
      DEAR_ROWS,
    ).length > 0;
  return new Map(
    isDear
      ? readBy(
          plans.map(({ all }) => all[0]),
          WIDE_ROWS,
        )
      : [],
  );
}

/** The query over slices of `tables`, as a FROM item named `q`. Undefined if none of them has a slice. */
export async function slicedFrom(
  reader: QueryReader,
  wanted: Wanted,
  tables: Map<TableSlice, number>,
): Promise<string | undefined> {
  const { connection, sql, analysis } = reader;
  const sliceable = [...tables.keys()].filter(({ paths }) =>
    paths.every((it) => it.hops.length + it.constants.length > 0),
  );
  if (sliceable.length === 0) return undefined;
  const matches = sliceable.flatMap(({ paths }) => paths.flatMap(({ hops }) => hops.flatMap(({ on }) => on)));
  if (
    await callsVolatile(
      connection,
      matches.flatMap(({ known, sought }) => [known, sought]),
    )
  )
    return undefined;
  const text = await readText(connection, sql, analysis);
  if (!text) return undefined;
  const values = pick(analysis.columns, wanted.columns).reduce(withBothEndsOfTime, wanted.values);

  // To find more than the plain fetch would read saves nothing.
  const finder = new SliceFinder(
    reader,
    { ...wanted, values },
    Math.ceil(Math.min(MOST_VALUES, Math.max(...tables.values()))),
  );
  const conditions = new Map<string, string>();
  for (const { table, paths } of sliceable) {
    const label = labelOf(table);
    const condition = text.tables.some((it) => it.label === label && it.isPlain) && (await finder.condition(paths));
    if (condition) conditions.set(label, condition);
  }
  if (conditions.size === 0) return undefined;

  // The views' own text must give the same plan, or some name in it now means another thing.
  const inlined = text.with((label) => (conditions.has(label) ? "" : undefined));
  const planOf = async (select: string): Promise<string> =>
    JSON.stringify(await explain(connection, `select * from ${subquery(select)} as q`, true));
  if (inlined !== sql && (await planOf(inlined)) !== (await planOf(sql))) return undefined;
  return `${subquery(text.with((label) => conditions.get(label)))} as q`;
}
