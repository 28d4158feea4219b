/** Which values of the source tables a query's columns show. */

import { inputsOf, type Rows, type SourceTable } from "../tree/algebra.js";
import { identityOf, isComputable, rewrite, type Term } from "../tree/terms.js";
import { templateOf } from "./templates.js";
import type { ColumnName } from "./witnesses.js";

export class Shown {
  /** By source. The arms of a union share one. */
  readonly #definitions = new Map<number, Term[][]>();
  readonly #tables = new Map<number, SourceTable>();
  readonly #columnName: ColumnName;
  readonly #columns: Term[];

  /** `columns` are the variables for the query's own. */
  constructor(rows: Rows, columns: Term[], columnName: ColumnName) {
    this.#columnName = columnName;
    this.#columns = columns;
    const all = new Set([rows]);
    for (const node of all) {
      if (node.kind === "table") this.#tables.set(node.source, node.table);
      if (node.kind === "project")
        this.#definitions.set(node.source, [...(this.#definitions.get(node.source) ?? []), node.columns]);
      for (const input of inputsOf(node)) all.add(input);
    }
  }

  /** If no table's row gives this column: those that show a value of its template, as `id` does for `md5(id || n)`. */
  partsOf(index: number): number[] {
    const unknown = this.#meanings(this.#columns[index]).filter((term) => !isComputable(term));
    const slots = unknown.flatMap((term) => templateOf(term)?.slots ?? []);
    const values = slots.map(({ value }) => identityOf(value));
    const isPart = (column: Term): boolean => this.#meanings(column).some((it) => values.includes(identityOf(it)));
    return values.length > 0 ? this.#columns.flatMap((column, other) => (isPart(column) ? other : [])) : [];
  }

  /** The term over columns of tables, whose occurrence is their source; once for each arm of a union that it passes through. */
  #meanings(term: Term): Term[] {
    if (term.kind === "representative") return this.#meanings(term.of);
    if (term.kind !== "variable")
      return [rewrite(term, (it) => (it.kind === "variable" ? (this.#meanings(it)[0] ?? it) : it))];
    const { source, column, type } = term;
    const table = this.#tables.get(source);
    if (table) return [{ kind: "column", type, occurrence: source, name: this.#columnName(table, column) }];
    return this.#definitions.get(source)?.flatMap((columns) => this.#meanings(columns[column - 1])) ?? [term];
  }
}
