import type { Node } from "../../postgres/catalog/nodes.js";
import type { Rows } from "./algebra.js";
import type { Dictionary } from "./dictionary.js";
import type { NumberForms } from "./number-forms.js";
import type { Term } from "./terms.js";

/** What expressions need from the translation of whole queries. */
export interface Translator {
  readonly dictionary: Dictionary;
  /** The CTEs translated so far, and the FROM items. */
  readonly ctes: Map<Node, Rows>;
  readonly reached: Set<Node>;
  readonly numberForms: NumberForms;
  /** The number by which variables refer to the columns of this FROM item or subquery. */
  sourceOf(node: object): number;
  /** A query's rows, with its columns as those of `source`. */
  query(query: Node, source: number, parent: Scope | undefined): Rows;
}

/** Where an expression stands: in which SELECT, and before or after its grouping. */
export interface Scope {
  translator: Translator;
  query: Node;
  parent: Scope | undefined;
  /** The subqueries met in expressions so far, which have yet to be joined to the rows that those are computed for. */
  subqueries: Subquery[];
  /** After grouping: the scope of aggregates' arguments, and what stands for each grouped value, by `identityOf`. */
  grouped?: { before: Scope; values: Map<string, Term> };
  /** In the conditions of `CASE x WHEN`: x. */
  caseOperand?: Term;
  /** In the comparison of an IN: the source of its subquery. */
  compared?: number;
}

export interface Subquery {
  rows: Rows;
  /** Whether an outer row is dropped unless the subquery has a row for it. */
  required: boolean;
}

export function outerScope(scope: Scope, levels: number): Scope {
  return levels === 0 ? scope : outerScope(scope.parent as Scope, levels - 1);
}

export function joinSubqueries(input: Rows, subqueries: Subquery[]): Rows {
  return subqueries.reduce<Rows>(
    (left, { rows, required }) => ({ kind: "join", left, right: rows, optional: !required }),
    input,
  );
}

/** Values of `rtekind`. */
export const ENTRY = { table: 0, subquery: 1, join: 2, function: 3, tableFunction: 4, values: 5, cte: 6, group: 9 };

/** The range table entry, Postgres's name for a FROM item, with this number. */
export function entryOf({ query }: Scope, number: number): Node {
  return query.nodes("rtable")[number - 1];
}
