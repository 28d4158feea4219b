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

/** The equalities that stand in for the rows of `sources`, as `a = b` does for `a = x and x = b`. Undefined if none can. */
export function bypass({ key, equalities }: Needs, sources: number[]): Equality[] | undefined {
  if (refersTo(key, sources)) return undefined;
  const links = linksTo(equalities, sources);
  if (links.length < 2) return [];
  const turned = links.map((it) => (refersTo([it.left], sources) ? it : { ...it, left: it.right, right: it.left }));
  const [first] = turned;
  const compared = ({ left, comparison }: Equality): Term =>
    left.kind === "representative" && left.family === comparison.family ? left.of : left;
  const isOwn = (term: Term): boolean =>
    term.kind === "operation" || term.kind === "constant" || isVariableOf(term, sources);
  const isChained = (link: Equality): boolean =>
    link.nulls !== "unknown" &&
    link.comparison.family === first.comparison.family &&
    identityOf(compared(link)) === identityOf(compared(first)) &&
    !refersTo([link.right], sources);
  if (!subterms(compared(first)).every(isOwn) || !turned.every(isChained)) return undefined;
  const ends = [...new Map(turned.map((it) => [identityOf(it.right), it])).values()];
  return ends.flatMap((a, place) =>
    ends.slice(place + 1).map(
      (b): Equality => ({
        ...b,
        left: a.right,
        comparison: { ...b.comparison, exact: a.comparison.exact && b.comparison.exact },
        nulls: a.nulls === b.nulls ? a.nulls : "excluded",
      }),
    ),
  );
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
