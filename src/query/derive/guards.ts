/**
 * In `kind = 'post' and target::int = post.id` the cast fails on rows of other kinds. So where a lookup or a slice
 * computes such a term, it first applies the query's filters on that table: its _guard_. That loses no key, since each
 * row of a pattern passes the pattern's filters; and to leave a guard out costs at most an error, and so a reconcile.
 */
import { identityOf, isComputable, isConstant, occurrencesIn, ofOneRow, subterms, type Term } from "../tree/terms.js";
import { concealed, constantsOf, type Query, revealed } from "./concealed.js";

/** Undefined if none is needed. `terms` are what is computed from that occurrence's rows. Its constants are `concealed`. */
export function guardOf(filters: Term[], occurrence: number, terms: Term[]): Term[] | undefined {
  const failing = new Set(terms.flatMap(subterms).filter(mayFail).map(ofOneRow).map(identityOf));
  if (failing.size === 0) return undefined;
  const readsClock = (term: Term): boolean => term.kind === "operation" && term.form === "call" && !term.args.length;
  const guard = filters
    .filter((term) => isComputable(term) && occurrencesIn(term).join() === String(occurrence))
    .map(ofOneRow)
    .filter((term) => !subterms(term).some((it) => failing.has(identityOf(it)) || readsClock(it)));
  return guard.length > 0 ? [...new Map(guard.map((it) => [identityOf(it), concealed(it)])).values()] : undefined;
}

/** The guard with its constants; empty if the query cannot have given it. Call it inside a transaction. */
export async function revealGuard(query: Query, guard: Term[] = []): Promise<Term[]> {
  const constants = await constantsOf(query, guard);
  return constants ? guard.map((term) => revealed(term, constants)) : [];
}

/** Whether it parses text or a document, divides by a column, or is the user's own function. */
export function mayFail(term: Term): boolean {
  if (term.kind !== "operation" || isConstant(term)) return false;
  const { form, type, args, name } = term;
  if (form === "operator") return /^[/%]$/.test(name?.name ?? "") && !isConstant(args[1] ?? args[0]);
  const isText = ({ name }: Term["type"]): boolean => /^(text|varchar|bpchar|citext|name)$/.test(name);
  const isCast = form === "cast" || name?.name === type.name || /^to_(date|timestamp|number)$/.test(name?.name ?? "");
  if (!isCast) return form === "call" && name?.schema !== "pg_catalog";
  return !isText(type) && args.length > 0 && (isText(args[0].type) || args[0].type.name === "jsonb");
}
