/**
 * A moving filter compares rows with the clock. Each version is read at one clock, written into the SQL, so that it
 * equals the query at one snapshot and one instant on every connection.
 */

import type { TableConfig } from "../config/tables.js";
import { literal } from "../postgres/sql.js";
import { type Span, spliced } from "./sql-text.js";

/** Places in the configuration's `where` or `query`, since no SQL is ever taken from the state. */
export interface MovingFilter {
  /** The whole condition. */
  where: Span;
  clocks: Clock[];
  edges: Edge[];
}

export interface Clock extends Span {
  type: keyof typeof CASTS;
  precision?: number;
}

/** A comparison of a row's `value` with a `limit` that depends on the clock and on no row. */
export interface Edge {
  value: Span;
  operator: (typeof COMPARISONS)[number];
  limit: Span;
  /** The column that `value` is, if it is only that. */
  column?: string;
}

export const COMPARISONS = ["<", "<=", ">", ">=", "=", "<>"] as const;

const CASTS = { instant: "timestamptz", local: "timestamp", date: "date" };

/** The text that a filter's spans are in. */
export function filterText({ query, where }: TableConfig): string {
  return query ?? (where as string);
}

export function withFilterText(config: TableConfig, text: string): TableConfig {
  return config.query === undefined ? { ...config, where: text } : { ...config, query: text };
}

/** A part of that text, as it reads at `clock`. */
export function textAt(config: TableConfig, { clocks }: MovingFilter, { start, end }: Span, clock: string): string {
  const inside = clocks
    .filter((it) => it.start >= start && it.end <= end)
    .map((it) => ({ ...it, start: it.start - start, end: it.end - start }));
  return spliced(Buffer.from(filterText(config)).toString("utf8", start, end), inside, ({ type, precision }) => {
    const rounding = precision === undefined ? "" : `(${Number(precision)})`;
    return `(${literal(clock)}::timestamptz::${CASTS[type]}${rounding})`;
  });
}

/** The configuration, with its filter stopped at `clock`. */
export function atClock(config: TableConfig, moving: MovingFilter | undefined, clock: string | undefined): TableConfig {
  if (!moving || !clock) return config;
  const stopped = spliced(filterText(config), [moving.where], (where) => ` ${textAt(config, moving, where, clock)} `);
  return withFilterText(config, stopped);
}
