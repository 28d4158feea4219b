// Postgres types, as `format_type` writes them: which one a column's values call for, and how one widens.

import { type DecimalMark, type Form, isDateForm, isNumberForm } from "../formats/forms.js";
import { type PlacedValue, TIMESTAMP, TIMESTAMPTZ } from "../formats/sheet.js";
import type { ColumnProfile } from "./profile.js";

/** Values of any `other` type go to Postgres as written. */
export type Family = "number" | "date" | "boolean" | "other";

/** A column of the table, as far as inference needs it. */
export interface TypedColumn {
  name: string;
  /** Its type, or a domain's base type. */
  base: string;
}

/** The widest decimal that Delta holds. */
const PRECISION = 38;

/** Room for more decimals than were seen, since each widening rewrites the table. */
const SCALE_STEP = 6;

const DATE_TYPES = ["date", TIMESTAMP, TIMESTAMPTZ];

export function isInteger(type: string): boolean {
  return /^(smallint|integer|bigint)$/.test(type);
}

export function isFloat(type: string): boolean {
  return /^(real|double precision)$/.test(type);
}

export function familyOf(type: string): Family {
  if (isInteger(type) || isFloat(type) || /^(money|numeric(\(.*\))?)$/.test(type)) return "number";
  if (DATE_TYPES.includes(type.replace(/\(\d\)/, ""))) return "date";
  return type === "boolean" ? "boolean" : "other";
}

/** How many digits a number type holds before and after the point. */
export function capacityOf(type: string): { digits: number; scale: number } {
  if (isInteger(type)) return { digits: 18, scale: 0 };
  if (type === "money") return { digits: 17, scale: 2 };
  const [, precision, scale] = /^numeric\((\d+),(-?\d+)\)$/.exec(type)?.map(Number) ?? [];
  return precision ? { digits: precision - scale, scale } : { digits: Infinity, scale: Infinity };
}

/** What most of the values are. The rest are then refused, rather than turning a column of numbers into text. */
export function inferFamily(profile: ColumnProfile): Family {
  const most = (forms: (form: Form) => boolean): boolean => profile.count(forms) > profile.count() / 2;
  if (profile.forms.has("code")) return "other";
  if (profile.forms.has("codeOrNumber") && !hasMarks(profile)) return "other";
  if (most(isNumberForm)) return "number";
  if (most(isDateForm)) return "date";
  return profile.count((form) => form !== "boolean") === 0 ? "boolean" : "other";
}

function hasMarks(profile: ColumnProfile): boolean {
  return profile.count((form) => isNumberForm(form) && !["integer", "code", "codeOrNumber"].includes(form)) > 0;
}

/** The digits that a column's numbers need, and the value with the most decimals. */
export function sizeOf(
  profile: ColumnProfile,
  mark: DecimalMark,
): { digits: number; scale: number; finest?: PlacedValue } {
  const thousands: Form = mark === "." ? "commaOrThousands" : "pointOrThousands";
  const size: ReturnType<typeof sizeOf> = { digits: 0, scale: 0 };
  for (const [form, { digits, scale, finest }] of profile.forms) {
    size.digits = Math.max(size.digits, digits);
    if (form !== thousands && scale > size.scale) Object.assign(size, { scale, finest });
  }
  return size;
}

/** `current` if it holds the column's numbers, else a type that holds both them and whatever `current` did. */
export function numberType(profile: ColumnProfile, mark: DecimalMark, current?: string): string {
  const needed = sizeOf(profile, mark);
  // 0.0 in a first file promises fractions in a later one.
  const fractional = !current && profile.forms.has(mark === "." ? "point" : "comma");
  const held = capacityOf(current ?? "bigint");
  if (needed.digits <= held.digits && needed.scale <= held.scale && !fractional) return current ?? "bigint";
  const scale = Math.max(held.scale, Math.ceil(Math.max(needed.scale, Number(fractional)) / SCALE_STEP) * SCALE_STEP);
  // Postgres refuses a widening that leaves too few digits for a value already loaded.
  return needed.digits + scale <= PRECISION ? `numeric(${PRECISION},${scale})` : "numeric";
}

/** Likewise for dates. With `zoneKnown`, times that name no zone are instants too. */
export function dateType(profile: ColumnProfile, zoneKnown: boolean, current?: string): string {
  const timed = current === "date" ? profile.pastMidnight : profile.timed;
  if (!timed) return current ?? "date";
  // Times already loaded without a zone cannot be placed beside these.
  const instants = zoneKnown || (profile.zoned && !current);
  return instants || current === TIMESTAMPTZ ? TIMESTAMPTZ : TIMESTAMP;
}
