/** The expressions of a query, reduced to what it takes to compute a key or to match two rows. */
import { type QualifiedName, qualified } from "../../postgres/sql.js";
import type { Obstacle } from "./obstacles.js";

export interface ValueType extends QualifiedName {
  /** Absent for the default. */
  collation?: QualifiedName;
}

/** A column of a FROM item or of a subquery, which is not yet known to come from any table. */
export interface Variable {
  kind: "variable";
  type: ValueType;
  source: number;
  /** From 1. */
  column: number;
}

/** A column of one occurrence of a table. */
export interface Column {
  kind: "column";
  type: ValueType;
  occurrence: number;
  name: string;
}

export interface Constant {
  kind: "constant";
  type: ValueType;
  text: string | null;
}

export interface Operation {
  kind: "operation";
  type: ValueType;
  form: Form;
  args: Term[];
  /** Of the function or operator. */
  name?: QualifiedName;
  /** Of a `field`. */
  field?: string;
  /** Whether a null argument makes the result null. */
  strict?: boolean;
}

/**
 * A `relabel` is a cast that leaves the bytes as they are. A `case` has conditions and results in turn, then its else.
 * A `subscript` has its container and then its indexes, and a `slice` lower and upper bounds in turn, which may be `open`.
 */
export type Form =
  | ("call" | "variadic call" | "operator" | "any" | "all")
  | ("cast" | "relabel" | "collate" | "array")
  | ("subscript" | "slice" | "open" | "field")
  | ("coalesce" | "nullif" | "greatest" | "least" | "case")
  | ("and" | "or" | "not" | "is null" | "is not null" | "is distinct from")
  | (typeof BOOLEAN_TESTS)[number];

/** In the order of `booltesttype`. */
export const BOOLEAN_TESTS = ["is true", "is not true", "is false", "is not false", "is null", "is not null"] as const;

/** A value that cannot be computed from table rows. Two with the same `id` are the same value. */
export interface Opaque {
  kind: "opaque";
  type: ValueType;
  obstacle: Obstacle;
  id?: string;
}

/** The value that stands for a group. It equals `of`, but may be written differently, as 1.0 and 1.00 are. */
export interface Representative {
  kind: "representative";
  type: ValueType;
  of: Term;
  /** The `Comparison.family` under which they are equal. */
  family: string;
}

export type Term = Variable | Column | Constant | Operation | Opaque | Representative;

const UNKNOWN: ValueType = { schema: "pg_catalog", name: "unknown" };

export function opaque(obstacle: Obstacle, type = UNKNOWN): Opaque {
  return { kind: "opaque", type, obstacle };
}

export function nullOf(type: ValueType): Constant {
  return { kind: "constant", type, text: null };
}

export function isNull(term: Term): boolean {
  return term.kind === "constant" && term.text === null;
}

/** The operands, if the term is an operation of one of these forms. */
export function operandsOf(term: Term, ...forms: Form[]): Term[] | undefined {
  return term.kind === "operation" && forms.includes(term.form) ? term.args : undefined;
}

/** The same text exactly for terms that are the same. */
export function identityOf(term: Term): string {
  return JSON.stringify(term);
}

export function argumentsOf(term: Term): Term[] {
  return term.kind === "operation" ? term.args : term.kind === "representative" ? [term.of] : [];
}

/** The term and all within it. */
export function subterms(term: Term): Term[] {
  return [term, ...argumentsOf(term).flatMap(subterms)];
}

export function columnsIn(terms: Term[]): Column[] {
  return terms.flatMap(subterms).filter((term) => term.kind === "column");
}

export function occurrencesIn(term: Term): number[] {
  return [...new Set(columnsIn([term]).map(({ occurrence }) => occurrence))];
}

/** The term as if all its columns were of occurrence 0, so that it is the same wherever its table occurs. */
export function ofOneRow(term: Term): Term {
  return rewrite(term, (it) => (it.kind === "column" ? { ...it, occurrence: 0 } : it));
}

export function isConstant(term: Term): boolean {
  return term.kind === "operation" || term.kind === "representative"
    ? argumentsOf(term).every(isConstant)
    : term.kind === "constant";
}

/** Whether SQL can compute it from table rows. */
export function isComputable(term: Term): boolean {
  return subterms(term).every(({ kind }) => kind === "column" || kind === "constant" || kind === "operation");
}

/** Applies `change` from the leaves up, simplifying on the way. What it leaves alone is not copied. */
export function rewrite(term: Term, change: (term: Term) => Term): Term {
  const inner = (argument: Term): Term => rewrite(argument, change);
  if (term.kind === "operation") {
    const args = term.args.map(inner);
    return change(simplified(args.every((it, place) => it === term.args[place]) ? term : { ...term, args }));
  }
  if (term.kind !== "representative") return change(term);
  const of = inner(term.of);
  const needless = isNull(of) || (of.kind === "representative" && of.family === term.family);
  return change(needless ? of : { ...term, of });
}

/** The term as a value of `type`. */
export function converted(term: Term, type: ValueType): Term {
  const { collation } = term.type;
  const cast: Term =
    qualified(term.type) === qualified(type)
      ? term
      : simplified({ kind: "operation", type: { ...type, collation }, form: "cast", args: [term], strict: true });
  if (!type.collation || (collation && qualified(collation) === qualified(type.collation))) return cast;
  return simplified({ kind: "operation", type, form: "collate", args: [cast], strict: true });
}

/** Works out what nulls decide. */
function simplified(term: Operation): Term {
  if (term.strict && term.args.some(isNull)) return nullOf(term.type);
  if (term.form !== "coalesce") return term;
  const args = term.args.filter((argument) => !isNull(argument));
  return args.length > 1 ? { ...term, args } : converted(args[0] ?? nullOf(term.type), term.type);
}
