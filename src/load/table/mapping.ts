// Matches a file's fields to the table's columns: the type that each must have, and how its values are rewritten.
import type { FileConfig } from "../../config/files.js";
import { Pg2DeltaError } from "../../errors.js";
import { badInput } from "../../io/bad-input.js";
import { type DateOrder, type DecimalMark, dateForms, type Form, isDateForm, numberForms } from "../formats/forms.js";
import { quoted, remedyAt } from "../formats/sheet.js";
import { chooseDateOrder, chooseDecimalMark, type FileContext, invalidValue } from "../infer/conventions.js";
import type { FileColumn, MonthFile } from "../infer/month-file.js";
import { findColumn, MONTH_COLUMN } from "../infer/names.js";
import {
  capacityOf,
  dateType,
  type Family,
  familyOf,
  inferFamily,
  isFloat,
  isInteger,
  numberType,
  sizeOf,
} from "../infer/types.js";
import type { DeclaredType, TableColumn } from "./catalog.js";

/** How a field's values differ from the text that Postgres reads. `whole` drops a fraction of zeros. */
export type Conversion = { mark: DecimalMark; whole: boolean } | { order: DateOrder };

/** A field and the column that receives it. */
export interface Mapping {
  field: FileColumn;
  column: string;
  conversion?: Conversion;
  /** Whether the column is `money`, which Postgres reads by `lc_monetary`. */
  isMoney?: boolean;
}

/** A field on its way into a column. */
interface Pairing {
  field: FileColumn;
  name: string;
  existing?: TableColumn;
  family: Family;
  /** The type that the values must fit; undefined while it is theirs to choose. */
  base?: string;
  /** Set when the user chose the type, which then never widens. */
  fixed?: TableColumn;
}

type Reading = Pick<Mapping, "conversion" | "isMoney"> & { type: string };

/** Returns the columns that the table must have to take this file, given those that it has. Throws on a mismatch. */
export function planFile(
  context: FileContext,
  columns: TableColumn[],
  declared: DeclaredType[],
): { columns: TableColumn[]; mappings: Mapping[] } {
  const { series, file, warnings } = context;
  checkKey(series, file);
  for (const { name } of declared) {
    if (findColumn([...file.fields, ...columns], name)) continue;
    warnings.push(`columns.${name} matches no column of this file or of the table`);
  }
  const pairings = file.fields.map((field) => pair(field, columns, declared));
  const fieldsOf = (family: Family): FileColumn[] =>
    pairings.filter((pairing) => pairing.family === family).map(({ field }) => field);
  const planned = new Map(columns.map((column) => [column.name, column]));
  const mappings = pairings.map((pairing): Mapping => {
    const { field, name, existing, family, base, fixed } = pairing;
    if (existing?.notNull && field.profile.firstNull) {
      const message = `${file.sheet.unit} ${field.profile.firstNull}, column ${name}: empty, but the column is not null`;
      const remedy = remedyAt(file.sheet, field.profile.firstNull, "Have the file corrected, or drop the constraint.");
      throw new Pg2DeltaError("INVALID_VALUE", message, { remedy });
    }
    let reading: Reading = { type: base ?? (family === "boolean" ? "boolean" : "text") };
    if (family === "number") reading = readNumbers(context, pairing, fieldsOf(family));
    if (family === "date") reading = readDates(context, pairing, fieldsOf(family));
    const typed = !base && family === "other" && field.profile.first(isMeasureOrDate);
    if (typed) {
      const usual = "If its other values mean null, list them in null_values and give its type in columns.";
      const advice = remedyAt(file.sheet, field.profile.forms.get("text")?.first.line ?? Infinity, usual);
      warnings.push(`column ${name} is text, though it holds values such as ${quoted(typed.value)}. ${advice}`);
    }
    const unseen = field.profile.forms.size === 0 && (!existing || existing.origin === "empty");
    const origin = unseen ? "empty" : "inferred";
    planned.set(name, fixed ?? { ...existing, name, type: reading.type, base: reading.type, origin });
    return { field, column: name, conversion: reading.conversion, isMoney: reading.isMoney };
  });
  return { columns: [...planned.values()], mappings };
}

/** Whole numbers are left out: among words, they are mostly codes. */
function isMeasureOrDate(form: Form): boolean {
  return form === "point" || form === "comma" || isDateForm(form);
}

function checkKey({ key = [] }: FileConfig, file: MonthFile): void {
  for (const name of key.filter((name) => name !== MONTH_COLUMN)) {
    const field = findColumn(file.fields, name);
    if (!field) {
      throw badInput(
        `the key column ${name} is not among the file's: ${file.fields.map((field) => field.name).join(", ")}`,
        "Correct key; or map the header's new name to it with rename; or check header_line and delimiter.",
      );
    }
    if (field.profile.firstNull) {
      throw new Pg2DeltaError(
        "NULL_KEY",
        `${file.sheet.unit} ${field.profile.firstNull}, column ${name}: the key is empty`,
        {
          remedy: remedyAt(
            file.sheet,
            field.profile.firstNull,
            "Have the file corrected, or choose a key that every row has.",
          ),
        },
      );
    }
  }
}

function pair(field: FileColumn, columns: TableColumn[], declared: DeclaredType[]): Pairing {
  const existing = findColumn(columns, field.name);
  const name = existing?.name ?? field.name;
  const setting = findColumn(declared, field.name);
  if (setting && existing?.origin === "user" && setting.type !== existing.type) {
    throw new Pg2DeltaError("CONFIG_INVALID", `column ${name} is ${existing.type}, but columns says ${setting.type}`, {
      remedy: "load changes only the columns that it made. Alter the column yourself, or correct the setting.",
    });
  }
  const fixed: TableColumn | undefined =
    existing?.origin === "user" ? existing : setting && { ...existing, ...setting, name, origin: "declared" };
  if (fixed) return { field, name, existing, family: familyOf(fixed.base), base: fixed.base, fixed };

  const hasValues = field.profile.forms.size > 0;
  let base = existing && !(existing.origin === "empty" && hasValues) ? existing.base : field.type;
  // Whole numbers print back as they were written, so they can join the codes that they turn out to be.
  if (base === "bigint" && field.profile.forms.has("code")) base = "text";
  const family = base ? familyOf(base) : hasValues ? inferFamily(field.profile) : "other";
  return { field, name, existing, family, base };
}

function refuseOtherForms(
  file: MonthFile,
  { field, name, existing }: Pairing,
  accepted: Form[],
  expected: string,
): void {
  const mismatch = field.profile.first((form) => !accepted.includes(form));
  if (!mismatch) return;
  const asText = existing?.origin === "user" ? "alter the column to text" : `set columns: { ${name}: text }`;
  const remedy = `If it means "no value", list it in null_values. To keep it as written, ${asText}.`;
  throw invalidValue(file, field, mismatch, `is not ${expected}`, remedyAt(file.sheet, mismatch.line, remedy));
}

function readNumbers(context: FileContext, pairing: Pairing, numbers: FileColumn[]): Reading {
  const { file } = context;
  const { field, base = "", fixed } = pairing;
  const { profile } = field;
  const mark = chooseDecimalMark(context, field, numbers, isInteger(base));
  const accepted = numberForms(mark);
  if (fixed) accepted.push("code");
  if (isFloat(base)) accepted.push("nonFinite");
  refuseOtherForms(file, pairing, accepted, `a number with a decimal ${mark === "." ? "point" : "comma"}`);

  const type = fixed ? base : numberType(profile, mark, pairing.base);
  const { scale, finest } = sizeOf(profile, mark);
  if (finest && scale > capacityOf(type).scale) {
    const where = pairing.existing?.origin === "user" ? "with alter table" : "in columns";
    const remedy = `Give the column a type with more decimals, ${where}.`;
    throw invalidValue(file, field, finest, `would be rounded to fit ${type}`, remedy);
  }
  const whole = isInteger(type) && profile.count((form) => form !== "integer") > 0;
  const conversion = whole || mark === "," || profile.decorated ? { mark, whole } : undefined;
  return { type, conversion, isMoney: type === "money" };
}

function readDates(context: FileContext, pairing: Pairing, dates: FileColumn[]): Reading {
  const { series, file } = context;
  const { field, name, base, fixed } = pairing;
  const { profile } = field;
  const order = chooseDateOrder(context, field, dates);
  const accepted = dateForms(order);
  // 20240131 is a date only where the user says so.
  if (fixed && profile.forms.get("integer")?.digits === 8) accepted.push("integer");
  const example = order === "dmy" ? "31/01/2024" : "01/31/2024";
  refuseOtherForms(file, pairing, accepted, `a date such as 2024-01-31 or ${example}`);

  const type = fixed?.base ?? dateType(profile, series.timezone !== undefined, base);
  const instants = type.endsWith(" with time zone");
  const zoneRemedy = "Say in which zone the times without one are, as in timezone: America/Sao_Paulo.";
  if (type === "date" && profile.pastMidnight) {
    throw invalidValue(file, field, profile.pastMidnight, "would lose its time in a date", `Make ${name} a timestamp.`);
  }
  if (!instants && profile.zoned) {
    const remedy = fixed ? `Make ${name} a timestamptz.` : zoneRemedy;
    throw invalidValue(file, field, profile.zoned, `would lose its zone in a ${type}`, remedy);
  }
  if (instants && profile.unzoned && !series.timezone) {
    throw invalidValue(file, field, profile.unzoned, `names no zone, which a ${type} needs`, zoneRemedy);
  }
  const yearLast = profile.first((form) => form !== "yearFirst");
  return yearLast ? { type, conversion: { order } } : { type };
}
