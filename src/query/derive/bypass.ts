/**
 * Unchanged rows are in a witness only to give the key, or to link other rows. Those that do neither are left out, which
 * is as safe as dropping any condition. Else each union and outer join among them would multiply the witnesses, as it
 * does for every model that is stacked on another.
 */
import { type Condition, type Equality, inputsOf, type Rows, sourcesOf } from "../tree/algebra.js";
import { identityOf, isConstant, subterms, type Term, type Variable } from "../tree/terms.js";

interface Needs {
  key: Term[];
  equalities: Equality[];
}

/** Whether the key, or an equality that could link two occurrences, refers to these sources. */
export function needs({ key, equalities }: Needs, sources: number[]): boolean {
  return refersTo(key, sources) || linksTo(equalities, sources).length > 0;
}

/**
 * The equalities that stand in for the rows of `sources`, as `a = b` does for `a = x and x = b`. Undefined if none can.
 * With `byAnyColumns`, it also takes rows that meet the same others by several columns, as if no cross join parted those.
 */
export function bypass({ key, equalities }: Needs, sources: number[], byAnyColumns: boolean): Equality[] | undefined {
  if (refersTo(key, sources)) return undefined;
  const links = linksTo(equalities, sources);
  if (links.length < 2) return [];
  const isOwn = (term: Term): boolean =>
    term.kind === "operation" || term.kind === "constant" || isVariableOf(term, sources);
  // By the rows' own value, each link with that value on its left.
  const chains = new Map<string, Map<string, Equality>>();
  for (const link of links) {
    const [own, right] = refersTo([link.left], sources) ? [link.left, link.right] : [link.right, link.left];
    const { family } = link.comparison;
    const left = own.kind === "representative" && own.family === family ? own.of : own;
    if (link.nulls === "unknown" || !subterms(left).every(isOwn) || refersTo([right], sources)) return undefined;
    const id = `${family} ${identityOf(left)}`;
    chains.set(id, (chains.get(id) ?? new Map()).set(identityOf(right), { ...link, left, right }));
  }
  const ends = [...chains.values()].map((chain) => [...chain.values()]);
  if (ends.length > 1 && !(byAnyColumns && new Set(ends.map(ownersOf)).size === 1)) return undefined;
  return ends.flatMap((chain) => chain.flatMap((a, place) => chain.slice(place + 1).map((b) => chained(a, b))));
}

function chained(a: Equality, b: Equality): Equality {
  const comparison = { ...b.comparison, exact: a.comparison.exact && b.comparison.exact };
  return { ...b, left: a.right, comparison, nulls: a.nulls === b.nulls ? a.nulls : "excluded" };
}

/** What the right sides are computed from. */
function ownersOf(links: Equality[]): string {
  const owners = links
    .flatMap(({ right }) => subterms(right))
    .flatMap((it) => (it.kind === "variable" ? `source ${it.source}` : it.kind === "column" ? `${it.occurrence}` : []));
  return [...new Set(owners)].sort().join();
}

function linksTo(equalities: Equality[], sources: number[]): Equality[] {
  const isEnd = (term: Term): boolean => !isConstant(term) && !isUnknown(term);
  return equalities.filter(({ left, right }) => refersTo([left, right], sources) && isEnd(left) && isEnd(right));
}

/** Whether nothing can ever be found equal to it. */
export function isUnknown(term: Term): boolean {
  return term.kind === "opaque" && term.id === undefined;
}

export function refersTo(terms: Term[], sources: number[]): boolean {
  return terms.some((term) => subterms(term).some((it) => isVariableOf(it, sources)));
}

export function isVariableOf(term: Term, sources: number[]): term is Variable {
  return term.kind === "variable" && sources.includes(term.source);
}

const outerSources = new WeakMap<Rows, number[]>();

/** Whether the rows refer to others around them, which they may then link. */
export function isCorrelated(rows: Rows): boolean {
  return outerSourcesOf(rows).length > 0;
}

function outerSourcesOf(rows: Rows): number[] {
  const known = outerSources.get(rows);
  if (known) return known;
  const inputs = inputsOf(rows);
  const named = termsOf(rows)
    .flatMap(subterms)
    .flatMap((term) => (term.kind === "variable" ? term.source : []));
  const inner = inputs.flatMap(sourcesOf);
  const outer = [...new Set([...named, ...inputs.flatMap(outerSourcesOf)])].filter((it) => !inner.includes(it));
  outerSources.set(rows, outer);
  return outer;
}

function termsOf(rows: Rows): Term[] {
  const compared = (condition: Condition): Term[] => {
    if (condition.kind === "or") return condition.arms.flat().flatMap(compared);
    return condition.kind === "equality" ? [condition.left, condition.right] : [];
  };
  if (rows.kind === "project") return rows.columns;
  if (rows.kind === "values") return rows.rows.flat();
  return rows.kind === "filter" ? rows.conditions.flatMap(compared) : [];
}
