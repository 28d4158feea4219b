/**
 * query/tree/ translates Postgres's parse tree into this small algebra. It keeps only what says which rows of the
 * source tables stand behind a row of the result. Whatever it leaves out can only add rows.
 * https://www.postgresql.org/docs/current/querytree.html
 */
import type { QualifiedName } from "../../postgres/sql.js";
import type { Obstacle } from "./obstacles.js";
import type { Term } from "./terms.js";

/** A table as a query names it. */
export interface SourceTable {
  oid: number;
  /** Without its partitions or children. */
  only: boolean;
}

/** One sense of "equal". */
export interface Comparison {
  operator: QualifiedName;
  /** Set if it is nondeterministic. */
  collation?: QualifiedName;
  /** Equalities of one family can be chained: from a = b and b = c follows a = c. */
  family: string;
  /** Whether values that it calls equal are also written alike. */
  exact: boolean;
}

export interface Equality {
  kind: "equality";
  left: Term;
  right: Term;
  comparison: Comparison;
  /** What holds where a side is null: there is no such row, both are null, or nothing is known. */
  nulls: "excluded" | "equal" | "unknown";
}

/** Something that is true of each row. */
export type Condition =
  | Equality
  | { kind: "not null"; term: Term }
  | { kind: "or"; arms: Condition[][] }
  /** These link no rows. They only tell which rows a link index can do without. */
  | { kind: "true"; terms: Term[] };

/** A value by which rows are put together, in a group or in a window's partition. */
export interface Grouping {
  term: Term;
  comparison: Comparison;
}

/** Rows. A `source` is the number by which variables refer to their columns. */
export type Rows =
  | { kind: "one row" }
  | { kind: "table"; source: number; table: SourceTable }
  /** Rows whose values come from no table: a function's, or those that a recursion has found so far. */
  | { kind: "generated"; source: number; obstacle: Obstacle }
  | { kind: "values"; source: number; rows: Term[][] }
  | { kind: "project"; source: number; columns: Term[]; input: Rows }
  | { kind: "filter"; conditions: Condition[]; input: Rows }
  /** `right` may refer to `left`. If it is `optional`, a row of `left` may come with nulls in its place. */
  | { kind: "join"; left: Rows; right: Rows; optional: boolean }
  | { kind: "union"; arms: Rows[] }
  /** Each row also depends on the others that share one of its partitions: windows, DISTINCT ON and LIMIT. */
  | { kind: "peers"; source: number; partitions: Grouping[][]; input: Rows; obstacle: Obstacle }
  /** Rows that depend on all of the input, and may exist when it is empty: totals and recursion. */
  | { kind: "summary"; input: Rows; obstacle: Obstacle }
  /** The same rows. If nothing links them to the rest of the query, `obstacle` is the reason to give. */
  | { kind: "boundary"; input: Rows; obstacle: Obstacle };

/** Rows of which nothing is known but the tables that they read, and any correlation with outer rows. */
export function untraceableSummary(input: Rows, obstacle: Obstacle): Rows {
  return { kind: "boundary", obstacle, input: { kind: "summary", input, obstacle } };
}

export function inputsOf(rows: Rows): Rows[] {
  return "input" in rows ? [rows.input] : "arms" in rows ? rows.arms : "left" in rows ? [rows.left, rows.right] : [];
}

/** The sources that the rest of the query can refer to. */
export function sourcesOf(rows: Rows): number[] {
  switch (rows.kind) {
    case "one row":
      return [];
    case "table":
    case "generated":
    case "values":
    case "project":
      return [rows.source];
    case "join":
      return [...sourcesOf(rows.left), ...sourcesOf(rows.right)];
    case "union":
      return sourcesOf(rows.arms[0]);
    default:
      return sourcesOf(rows.input);
  }
}
