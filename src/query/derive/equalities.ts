/** Works out what a witness's equalities imply. */
import type { Comparison, Equality } from "../tree/algebra.js";
import {
  argumentsOf,
  type Column,
  converted,
  identityOf,
  isComputable,
  isConstant,
  isNull,
  occurrencesIn,
  operandsOf,
  subterms,
  type Term,
} from "../tree/terms.js";
import { EQUALS } from "./lookup.js";
import { isInjective, templateOf } from "./templates.js";
import { rewriteWitness, type Witness } from "./witnesses.js";

/** Terms that are all equal to one another. */
export interface EqualityClass {
  members: Term[];
  comparison: Comparison;
  /** Whether they may all be null instead. */
  nullable: boolean;
  /** Whether they are also written alike, so that one can stand for another anywhere. */
  exact: boolean;
}

export interface Pattern extends Pick<Witness, "occurrences" | "seed" | "filters" | "key" | "boundaries"> {
  classes: EqualityClass[];
  /** Whether the key may hold a null. */
  nullable: boolean;
  /** Whether the key only equals the row's, and may be written differently. */
  inexact: boolean;
}

/** What is known of a witness's columns. */
export interface ColumnFacts {
  /** Whether a constraint keeps it from being null. */
  isNotNull(column: Column): boolean;
  /** Whether the lake may hold this value, which a hash would hide. */
  isDisclosed(value: Term): boolean;
}

/** The B-tree operator families of the values that a template can tell apart. Their oids are fixed. */
const FAMILIES: Record<string, number> = { integer: 1976, date: 434, uuid: 2968 };

/** One witness may give several patterns, or none if no rows can fit it. */
export function patternsOf(witness: Witness, facts: ColumnFacts): Pattern[] {
  const neverNull = neverNullIn(witness, facts);
  const decided = (term: Term): Term => {
    const [first] = operandsOf(term, "coalesce") ?? [];
    return first && neverNull(first) ? converted(first, term.type) : term;
  };
  if (termsOf(witness).some((term) => decided(term) !== term))
    return rewriteWitness(witness, decided).flatMap((simpler) => patternsOf(simpler, facts));
  const cases = splitCoalesce(witness);
  if (cases) return cases.flatMap((each) => patternsOf(each, facts));

  const contradicts = ({ left, right, nulls }: Equality): boolean =>
    nulls === "equal" && ((isNull(left) && neverNull(right)) || (isNull(right) && neverNull(left)));
  const equalities = witness.equalities.flatMap((equality) => ofValues(equality, facts));
  if ([...witness.equalities, ...equalities].some(contradicts)) return [];
  const key = witness.key.map((term) => (term.kind === "representative" ? term.of : term));
  return [
    {
      ...witness,
      key,
      classes: classesOf(equalities.flatMap((equality) => usable(equality, neverNull))),
      nullable: !key.every(neverNull),
      inexact: witness.key.some(({ kind }) => kind === "representative"),
    },
  ];
}

function termsOf({ key, equalities }: Witness): Term[] {
  return [...key, ...equalities.flatMap(({ left, right }) => [left, right])].flatMap(subterms);
}

function neverNullIn(witness: Witness, { isNotNull }: ColumnFacts): (term: Term) => boolean {
  const implied = (term: Term): Term[] => {
    const strict = term.kind === "representative" || (term.kind === "operation" && term.strict);
    return [term, ...(strict ? argumentsOf(term).flatMap(implied) : [])];
  };
  const known = new Set(witness.notNull.flatMap(implied).filter(isIdentifiable).map(identityOf));
  const neverNull = (term: Term): boolean => {
    if (known.has(identityOf(term))) return true;
    if (term.kind === "constant") return term.text !== null;
    if (term.kind === "column") return isNotNull(term);
    if (term.kind === "representative") return neverNull(term.of);
    return isWidening(term) ? argumentsOf(term).every(neverNull) : !!operandsOf(term, "coalesce")?.some(neverNull);
  };
  return neverNull;
}

/** Whether it is one of the casts that Postgres adds to compare or unite two columns. Other casts can give null. */
export function isWidening(term: Term): boolean {
  if (operandsOf(term, "relabel", "collate")) return true;
  const isNumber = ({ type }: Term): boolean => type.schema === "pg_catalog" && /^(int\d|numeric)$/.test(type.name);
  if (term.kind !== "operation" || term.args.length !== 1 || ![term, ...term.args].every(isNumber)) return false;
  return term.form === "cast" || (term.name?.schema === "pg_catalog" && term.name.name === term.type.name);
}

/** `coalesce(a.x, b.x) = y` links no two tables, but it means that `a.x = y` or `b.x = y`, which each do. */
function splitCoalesce(witness: Witness): Witness[] | undefined {
  for (const equality of witness.equalities.filter(({ nulls }) => nulls === "excluded")) {
    for (const side of ["left", "right"] as const) {
      const term = equality[side];
      if (occurrencesIn(term).length < 2) continue;
      const cases = operandsOf(term, "coalesce")?.map((operand) => ({ ...equality, [side]: operand }));
      if (!cases) continue;
      return cases.map((each) => ({
        ...witness,
        equalities: witness.equalities.map((it) => (it === equality ? each : it)),
      }));
    }
  }
  return undefined;
}

/** Two surrogate keys of one template are equal only if their values are, which plain indexes can find. */
function ofValues(equality: Equality, { isDisclosed }: ColumnFacts): Equality[] {
  const left = templateOf(equality.left, templateOf(equality.right)?.template);
  const right = templateOf(equality.right, left?.template);
  if (!left || !right || !equality.comparison.exact || !isInjective(left.template)) return [equality];
  const isAlike = JSON.stringify(left.template) === JSON.stringify(right.template);
  const pairs = left.slots.map((slot, place) => ({ ...slot, other: right.slots[place]?.value }));
  const mayBeNull = equality.nulls !== "excluded" && pairs.some(({ standIn }) => standIn === undefined);
  const isPlain = (value: Term): boolean => isNull(value) || (isComputable(value) && !isConstant(value));
  if (!isAlike || mayBeNull || !pairs.every(({ value, other }) => isPlain(value) && isPlain(other))) return [equality];
  if (left.template.hashed && !pairs.every(({ value, other }) => isDisclosed(value) || isDisclosed(other)))
    return [equality];
  return pairs.map(({ value, other, form, standIn }) => ({
    kind: "equality",
    left: value,
    right: other,
    comparison: { operator: EQUALS, family: `${FAMILIES[form]} `, exact: true },
    nulls: standIn === undefined ? "excluded" : "equal",
  }));
}

/** The equality as it holds between the rows' own values, if it does. To drop one is always safe. */
function usable(equality: Equality, neverNull: (term: Term) => boolean): Equality[] {
  const sides = [equality.left, equality.right].map((term) =>
    term.kind === "representative" && term.family === equality.comparison.family ? term.of : term,
  );
  if (sides.some((term) => isConstant(term) || !isIdentifiable(term) || hasRepresentative(term))) return [];
  const certain = equality.nulls === "unknown" ? sides.every(neverNull) : sides.some(neverNull);
  const nulls = certain ? "excluded" : equality.nulls;
  return nulls === "unknown" ? [] : [{ ...equality, left: sides[0], right: sides[1], nulls }];
}

/** Whether the same term elsewhere is sure to be the same value. */
function isIdentifiable(term: Term): boolean {
  return subterms(term).every((it) => it.kind !== "variable" && (it.kind !== "opaque" || it.id !== undefined));
}

function hasRepresentative(term: Term): boolean {
  return subterms(term).some(({ kind }) => kind === "representative");
}

function classesOf(equalities: Equality[]): EqualityClass[] {
  let classes: EqualityClass[] = [];
  for (const { left, right, comparison, nulls } of equalities) {
    const sides = [left, right].map(identityOf);
    const joined = classes.filter(
      (it) => it.comparison.family === comparison.family && it.members.some((term) => sides.includes(identityOf(term))),
    );
    const members = [...joined.flatMap((it) => it.members), left, right];
    classes = classes.filter((it) => !joined.includes(it));
    classes.push({
      members: [...new Map(members.map((term) => [identityOf(term), term])).values()],
      comparison,
      nullable: nulls === "equal" && joined.every((it) => it.nullable),
      exact: comparison.exact && joined.every((it) => it.exact),
    });
  }
  return classes;
}
