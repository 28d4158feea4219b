/**
 * A group of equal numbers may show any of them: 1.0 or 1.00. But an expression may fix how they are written, and then
 * each row of the group gives the group's own value. Every way to such a value must agree, as in all arms of a UNION.
 */
import { operandsOf, type Term } from "./terms.js";

/** Equal numbers of one form are written alike. Undefined if nothing is known. */
export type NumberForm = string | undefined;

/** The forms of each source's columns. */
export type NumberForms = Map<number, NumberForm[]>;

const WHOLE_FIELDS = /^((iso)?(year|dow)|quarter|month|week|day|doy|hour|minute)$/i;

export function numberFormOf(term: Term, forms: NumberForms): NumberForm {
  if (term.kind === "variable") return forms.get(term.source)?.[term.column - 1];
  const alternatives = operandsOf(term, "coalesce");
  if (alternatives) return commonForm(alternatives, forms);
  if (term.kind !== "operation" || term.name?.schema !== "pg_catalog" || term.args.length !== 2) return undefined;
  const { name } = term.name;
  const [first, second] = term.args;
  if (name === "date_part") return name;
  if (name === "extract" && first.kind === "constant")
    return WHOLE_FIELDS.test(first.text ?? "") ? name : `${name} ${first.text} ${second.type.name}`;
  return /^(numeric|round)$/.test(name) && second.kind === "constant" ? `${name} ${second.text}` : undefined;
}

/** The form of a value that may be any of `terms`. */
export function commonForm(terms: Term[], forms: NumberForms): NumberForm {
  const [form, ...others] = terms.map((term) => numberFormOf(term, forms));
  return others.every((other) => other === form) ? form : undefined;
}
