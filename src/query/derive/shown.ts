/** Which values of the source tables a query's columns show. The lake has those, so a link index may hold them too. */

import type { Rows, SourceTable } from "../tree/algebra.js";
import { identityOf, isComputable, occurrencesIn, ofOneRow, rewrite, type Term } from "../tree/terms.js";
import { templateOf } from "./templates.js";
import type { ColumnName } from "./witnesses.js";

export class Shown {
  /** By source. The arms of a union share one. */
  readonly #definitions = new Map<number, Term[][]>();
  readonly #tables = new Map<number, SourceTable>();
  readonly #columnName: ColumnName;
  readonly #columns: Term[];
  #values: Set<string> | undefined;

  /** `columns` are the variables for the query's own. */
  constructor(rows: Rows, columns: Term[], columnName: ColumnName) {
    this.#columnName = columnName;
    this.#columns = columns;
    const all = new Set([rows]);
    for (const node of all) {
      if (node.kind === "table") this.#tables.set(node.source, node.table);
      if (node.kind === "project")
        this.#definitions.set(node.source, [...(this.#definitions.get(node.source) ?? []), node.columns]);
      const inputs =
        "input" in node ? [node.input] : "arms" in node ? node.arms : "left" in node ? [node.left, node.right] : [];
      for (const input of inputs) all.add(input);
    }
  }

  /** Whether a column shows this term, which is over one row of the table. */
  has(table: SourceTable, term: Term): boolean {
    const idOf = (it: Term, of: SourceTable | undefined): string => `${of?.oid} ${identityOf(ofOneRow(it))}`;
    this.#values ??= new Set(
      this.#columns
        .flatMap((column) => this.#meanings(column))
        .filter((it) => occurrencesIn(it).length === 1)
        .map((it) => idOf(it, this.#tables.get(occurrencesIn(it)[0]))),
    );
    return this.#values.has(idOf(term, table));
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
