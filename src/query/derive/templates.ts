/**
 * A surrogate key is text with values in it, often under a hash: `md5(coalesce(a::text, '_null_') || '-' || …)`. No
 * index on those values serves it. Its template finds them again in the text, which lookups return beside the hash.
 * Two texts are taken never to share an MD5, as the key's author takes them.
 */

import type { TextRow } from "../key-sql.js";
import { nullOf, type Operation, operandsOf, type Term } from "../tree/terms.js";
import type { Lookup } from "./lookup.js";

const DATE = /\d{4,}-\d\d-\d\d/.source;
const TIME = /\d\d:\d\d:\d\d(\.\d+)?/.source;
const moment = (pattern: string): RegExp => new RegExp(`^(-?infinity|${pattern}( BC)?)$`);

/** Each matches all that its types can print. `other` is for a type whose text is not read back. */
const FORMS = {
  integer: /^-?\d+$/,
  numeric: /^(-?(\d+(\.\d+)?|Infinity)|NaN)$/,
  uuid: /^[-0-9a-f]{36}$/,
  date: moment(DATE),
  timestamp: moment(`${DATE} ${TIME}`),
  timestamptz: moment(`${DATE} ${TIME}[+-]\\d\\d(:\\d\\d)*`),
  text: /^/,
  other: /^/,
};

/** Free text between separators can be cut in many ways. Past this many tries, its values count as unknown. */
const MOST_CUTS = 10_000;

/** The place of one value. */
export interface Slot {
  form: keyof typeof FORMS;
  /** What comes before the value, as `concat_ws` leaves its separator out with a null. */
  prefix: string;
  /** What a null gives, the prefix included. Without it, a null makes the whole text null. */
  standIn?: string;
}

export interface Template {
  hashed: boolean;
  /** What the text lacks of its first piece. */
  separator: string;
  pieces: (string | Slot)[];
}

type Piece = string | (Slot & { value: Term });

/** With the term for each slot. */
interface Filled {
  template: Template;
  slots: (Slot & { value: Term })[];
}

/** The text that the term is a hash of, if it is one. */
export function preimageOf(term: Term): Term | undefined {
  const isWrapper =
    isCall(term, "upper") || (operandsOf(term, "cast", "relabel") && /^(text|uuid)$/.test(formOf(term)));
  const [inner] = term.kind === "operation" ? term.args : [];
  return isWrapper ? preimageOf(inner) : isCall(term, "md5") && formOf(inner) === "text" ? inner : undefined;
}

/** The lookup's key, with the texts in the place of the hashes that it sees through. */
export function unhashedKey({ key, hashed = [] }: Lookup): Term[] {
  return key.map((term, place) => (hashed.includes(place) && preimageOf(term)) || term);
}

/**
 * Undefined if the term is no more than a value. Where an outer join has made a value null, only its stand-in is left;
 * `like` is a template that tells it from other text.
 */
export function templateOf(term: Term, like?: Template): Filled | undefined {
  const preimage = preimageOf(term);
  if (!/^(text|integer)$/.test(formOf(preimage ?? term))) return undefined;
  const text = unwrapped(preimage ?? term);
  const separator = isCall(text, "concat_ws") ? constantOf(text.args[0]) : undefined;
  const written =
    separator === undefined
      ? piecesOf(text)
      : (text as Operation).args.slice(1).map((argument) => pieceOf(argument, separator, ""));
  const pieces = written.map((piece, place): Piece => {
    const slot = like?.pieces[place];
    return typeof slot === "object" && slot.standIn === piece ? { ...slot, value: nullOf(text.type) } : piece;
  });
  const slots = pieces.filter((piece) => typeof piece !== "string");
  const isValue = !preimage && pieces.length === 1 && slots[0]?.value === text && slots[0].standIn === undefined;
  if (isValue || slots.length === 0) return undefined;
  const bare = pieces.map((it) =>
    typeof it === "string" ? it : { form: it.form, prefix: it.prefix, standIn: it.standIn },
  );
  return { template: { hashed: preimage !== undefined, separator: separator ?? "", pieces: bare }, slots };
}

function piecesOf(wrapped: Term): Piece[] {
  const term = unwrapped(wrapped);
  if (isCall(term, "||") && formOf(term) === "text") return term.args.flatMap(piecesOf);
  return isCall(term, "concat") ? term.args.map((argument) => pieceOf(argument, "", "")) : [pieceOf(term, "")];
}

function pieceOf(wrapped: Term, prefix: string, standIn?: string): Piece {
  const term = unwrapped(wrapped);
  const constant = constantOf(term);
  if (constant !== undefined) return prefix + constant;
  const [first, second, third] = operandsOf(term, "coalesce") ?? [];
  const fallback = second && !third ? constantOf(second) : undefined;
  if (fallback !== undefined && constantOf(first) === undefined && !operandsOf(unwrapped(first), "coalesce"))
    return pieceOf(first, prefix, prefix + fallback);
  const [printed] = formOf(term) === "text" ? (operandsOf(term, "cast") ?? []) : [];
  const value = printed && formOf(printed) !== "other" ? printed : term;
  return { form: formOf(value), prefix, standIn, value };
}

/** Every list of values that gives this text; undefined if they are too many to tell. */
export function valuesIn({ separator, pieces }: Template, given: string): TextRow[] | undefined {
  // `concat_ws` gives this for nulls alone.
  if (separator && given === "") return undefined;
  const text = separator + given;
  let cuts = 0;
  const from = (place: number, start: number): TextRow[] => {
    const piece = pieces[place];
    if (piece === undefined) return start === text.length ? [[]] : [];
    if (typeof piece === "string") return text.startsWith(piece, start) ? from(place + 1, start + piece.length) : [];
    const found: TextRow[] = [];
    for (let end = place === pieces.length - 1 ? text.length : start; end <= text.length && cuts++ < MOST_CUTS; end++) {
      const cut = text.slice(start, end);
      const value = cut.slice(piece.prefix.length);
      const values: TextRow = cut === piece.standIn ? [null] : [];
      if (cut.startsWith(piece.prefix) && FORMS[piece.form].test(value)) values.push(value);
      for (const rest of values.length > 0 ? from(place + 1, end) : [])
        found.push(...values.map((it) => [it, ...rest]));
    }
    return found;
  };
  const found = from(0, 0);
  return cuts < MOST_CUTS ? found : undefined;
}

/** Whether no two lists of values give one text. Free text can hold a separator, and `'' || '-' || 1` is also -1. */
export function isInjective({ pieces }: Template): boolean {
  return pieces.every((piece, place) => {
    if (typeof piece === "string") return true;
    const next = pieces[place + 1];
    const isClosed = next === undefined || (typeof next === "string" && /^[^\w ]/.test(next));
    const { form, standIn } = piece;
    const isApart = standIn === undefined || (pieces.length === 1 ? !FORMS[form].test(standIn) : standIn[0] === "_");
    return /^(integer|uuid|date)$/.test(form) && !piece.prefix && isClosed && isApart;
  });
}

/** The text of a constant that is written only one way. */
export function constantOf(wrapped: Term): string | undefined {
  const term = unwrapped(wrapped);
  const isPlain = /^(text|integer)$/.test(formOf(term)) || term.type.name === "unknown";
  return term.kind === "constant" && isPlain ? (term.text ?? undefined) : undefined;
}

function formOf({ type: { schema, name } }: Term): Slot["form"] {
  if (schema !== "pg_catalog") return "other";
  if (/^int[248]$/.test(name)) return "integer";
  return name === "varchar" ? "text" : Object.hasOwn(FORMS, name) ? (name as Slot["form"]) : "other";
}

/** Without the casts that change no text: from one kind of text to another, and from one size of integer to another. */
function unwrapped(term: Term): Term {
  const [inner, other] = operandsOf(term, "cast", "relabel") ?? (isCall(term, term.type.name) ? term.args : []);
  const isSame = inner && !other && /^(text|integer)$/.test(formOf(term)) && formOf(inner) === formOf(term);
  return isSame ? unwrapped(inner) : term;
}

function isCall(term: Term, name: string): term is Operation {
  const called = term.kind === "operation" && term.form !== "variadic call" ? term.name : undefined;
  return called?.schema === "pg_catalog" && called.name === name;
}
