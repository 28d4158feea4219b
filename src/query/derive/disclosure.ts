/** Which of the values under a hash the lake may hold. A link index keeps the others out. */
import type { QualifiedName } from "../../postgres/sql.js";
import { argumentsOf, columnsIn, identityOf, occurrencesIn, subterms, type Term } from "../tree/terms.js";
import { isText } from "./link.js";
import type { TableFacts } from "./paths.js";
import type { Witness } from "./witnesses.js";

/** Those of Postgres, pgcrypto and uuid-ossp. */
export function isHashFunction({ name }: QualifiedName): boolean {
  return /^(md5|sha\d+|hashtext(extended)?|digest|hmac|crypt|uuid_generate_v[35])$/.test(name);
}

/** It is by witness, since a column that is shown for one row of a table may be hidden for another. */
export class Disclosure {
  readonly #witness: Witness;
  readonly #tables: TableFacts[];
  #open: Set<string> | undefined;

  /** `tables` is by occurrence. */
  constructor(witness: Witness, tables: TableFacts[]) {
    this.#witness = witness;
    this.#tables = tables;
  }

  /** Whether the query shows it, or all that it is made of. A link index may also hold what is joined on, and the primary key unless that is text. */
  has(value: Term): boolean {
    const { shown, equalities } = this.#witness;
    this.#open ??= new Set([
      ...shown.map((term) => identityOf(term.kind === "representative" ? term.of : term)),
      ...equalities.flatMap(({ left, right }) => [left, right]).map(identityOf),
    ]);
    const isKey =
      value.kind === "column" && this.#tables[value.occurrence].key.includes(value.name) && !isText(value.type);
    const isMadeOfOpen = value.kind === "operation" && value.args.every((it) => this.has(it));
    return isKey || isMadeOfOpen || columnsIn([value]).length === 0 || this.#open.has(identityOf(value));
  }

  /**
   * No one row gives a hash over several tables, so its old value takes those of its parts. These are the occurrences
   * whose parts hold text that only the hash hides. It would not hide a number or a time, which can all be tried.
   */
  hiding(term: Term): number[] {
    const hidden = (part: Term): number[] => {
      if (this.has(part) || (isHash(part) && occurrencesIn(part).length === 1)) return [];
      if (part.kind !== "column") return argumentsOf(part).flatMap(hidden);
      return isText(part.type) || /^jsonb?$/.test(part.type.name) ? [part.occurrence] : [];
    };
    return subterms(term)
      .filter((it) => isHash(it) && occurrencesIn(it).length > 1)
      .flatMap(argumentsOf)
      .flatMap(hidden);
  }
}

function isHash(term: Term): boolean {
  return term.kind === "operation" && term.name !== undefined && isHashFunction(term.name);
}
