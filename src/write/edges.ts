/**
 * The rows that the clock moved into or out of a moving filter. The slot names the rows that changed. Any other is in
 * the filter at one clock and not at the other only if one of its comparisons differs between the two, and an index
 * finds those. Nothing here assumes that the clock, or a limit computed from it, goes forward.
 */

import type { ChangedTable } from "../capture/changed-table.js";
import { gatherKeys } from "../capture/derived-keys.js";
import type { KeySet } from "../capture/key-set.js";
import { KeysUnknown } from "../capture/keys-unknown.js";
import { keyLimit } from "../capture/pending.js";
import { pagesOf } from "../postgres/pages.js";
import { subquery } from "../postgres/sql.js";
import { fromText, printed } from "../postgres/types.js";
import { type Edge, filterText, textAt, withFilterText } from "../query/clock.js";
import { type QueryColumn, reference } from "../query/columns.js";
import type { TextRow } from "../query/key-sql.js";
import type { QueryReader } from "../query/reader.js";
import { selectOf } from "../query/select.js";
import { type Span, spliced } from "../query/sql-text.js";
import { HOUR } from "../units.js";
import { exactScope, rankOfText, type ScopeStep } from "./scope.js";

/** An edge whose limit is not what it was. */
interface MovedEdge extends Edge {
  /** As SQL, at the two clocks. */
  limits: string[];
}

export interface Crossing {
  /** The query as a FROM item named `q`, given only the rows that crossed an edge. */
  from: string;
  edges: MovedEdge[];
}

/** Undefined if no edge has moved since the clock `since`. */
export async function crossingSince(since: string | undefined, reader: QueryReader): Promise<Crossing | undefined> {
  const { config, analysis, connection, clock } = reader;
  const { moving } = analysis;
  if (!moving || !since || !clock || since === clock) return undefined;
  const atBoth = (span: Span): string[] => [since, clock].map((it) => `(${textAt(config, moving, span, it)})`);
  const all = moving.edges.map((edge) => ({ ...edge, limits: atBoth(edge.limit) }));
  const { texts } = await connection.one<{ texts: TextRow[] }>(
    `select array[${all.map(({ limits }) => `array[${limits.map(printed).join(", ")}]`).join(", ")}] as texts`,
  );
  if (texts.some(([was, is]) => (was === null) !== (is === null)))
    throw new KeysUnknown({ reason: "its filter compares with a value that was null at only one of two clocks" });
  const edges = all.filter((_, place) => texts[place][0] !== texts[place][1]);
  if (edges.length === 0) return undefined;

  const crossed = edges.map((edge) => crosses(atBoth(edge.value)[0], edge)).join(" or ");
  const where = ` (${atBoth(moving.where).join(" or ")}) and (${crossed}) `;
  const narrowed = withFilterText(
    config,
    spliced(filterText(config), [moving.where], () => where),
  );
  return { from: `${subquery(selectOf(narrowed, analysis.origin))} as q`, edges };
}

/** Written so that each half is one range of an index. */
function crosses(value: string, { operator, limits }: MovedEdge): string {
  const [was, is] = limits.map((limit) => `${value} ${operator} ${limit}`);
  return `(${was} and not ${is}) or (${is} and not ${was})`;
}

/** The keys of the rows that entered or left, which are then fetched like any that changed. */
export function crossedKeys(table: ChangedTable, { from }: Crossing, reader: QueryReader): Promise<KeySet> {
  const texts = reader.key.map((column, place) => `${printed(fromText(column, reference(column)))} as c${place}`);
  const limit = keyLimit(table);
  const pages = pagesOf(reader.connection, `select ${texts.join(", ")} from ${from}`, [], Number.POSITIVE_INFINITY);
  return gatherKeys(table.changes.newSet(), pages, reader, limit, "; they crossed an edge of its filter");
}

/** With no key to fetch them by, the rows between each edge's two limits are compared. */
export async function edgeSteps({ from, edges }: Crossing, reader: QueryReader): Promise<ScopeStep[]> {
  const { analysis, connection } = reader;
  const { columns, origin } = analysis;
  const indexes = edges.map(({ column }) =>
    columns.findIndex(
      ({ name, type }) =>
        name === column && origin?.columns.includes(name) && /^(date|timestamp|integer|long)/.test(type.kind),
    ),
  );
  if (indexes.includes(-1)) {
    if ((await connection.query(`select from ${from} limit 1`)).length === 0) return [];
    throw new KeysUnknown({
      reason: "rows crossed an edge of its filter, and the table has no key",
      remedy: "Name a `key`, or filter a `table:` entry by a column that the lake holds.",
    });
  }
  const spans: [index: number, min: number, max: number][] = [];
  for (const [place, { limits }] of edges.entries()) {
    const column = columns[indexes[place]];
    const { texts } = await connection.one<{ texts: string[] }>(
      `select array[${limits.map((limit) => `${fromText(column, limit)}::text`).join(", ")}] as texts`,
    );
    const ranks = texts.map((text) => rankOfText(column, text) as number);
    spans.push([indexes[place], Math.min(...ranks) - marginOf(column), Math.max(...ranks) + marginOf(column)]);
  }
  const condition = `(${edges.map((edge, place) => crosses(reference(columns[indexes[place]]), edge)).join(" or ")})`;
  const scope = exactScope(reader, condition, [...new Set(indexes)], (rangeOf) =>
    spans.some(([index, min, max]) => {
      const range = rangeOf(index);
      return !range || !((range.max as number) < min || (range.min as number) > max);
    }),
  );
  return [{ kind: "scope", condition, scope }];
}

/** How far a limit may move when it is cast to the column's type: by rounding, or when local time repeats or skips. */
function marginOf({ source }: QueryColumn): number {
  return source.name === "timestamp" ? 3 * HOUR * 1000 : 1;
}
