// Decides what 1.234 and 01/02/2024 mean: by the setting, else by the column's other values, else by the file's.
import type { FileConfig } from "../config/files.js";
import { Pg2DeltaError } from "../errors.js";
import type { Field, MonthFile } from "./file.js";
import { type DateOrder, type DecimalMark, type Form, PROOF_OF_MARK, PROOF_OF_ORDER } from "./forms.js";
import { quoted, type Sighting } from "./sheet.js";

/** With so many values such as 402.459 and no whole number beside them, the point hardly separates thousands. */
const ENOUGH_DECIMALS = 10;

/** A file being planned. Its warnings wait, since the plan may be a guess that the remaining rows overturn. */
export interface Context {
  source: FileConfig;
  file: MonthFile;
  warnings: string[];
}

export function invalidValue(
  file: MonthFile,
  field: Field,
  at: Sighting,
  fault: string,
  remedy: string,
): Pg2DeltaError {
  const place = `${file.sheet.unit} ${at.line}, column ${field.name}`;
  return new Pg2DeltaError("INVALID_VALUE", `${place}: ${quoted(at.value)} ${fault}`, { remedy });
}

/** The choices that some value in these fields proves, the best supported first. */
function proven<Choice extends string>(proofs: Record<Choice, Form[]>, fields: Field[]): Choice[] {
  const support = (choice: Choice): number =>
    fields.reduce((sum, { profile }) => sum + profile.count((form) => proofs[choice].includes(form)), 0);
  const choices = Object.keys(proofs) as Choice[];
  return choices.filter((choice) => support(choice) > 0).sort((a, b) => support(b) - support(a));
}

/** `numbers` are all the file's fields that are read as numbers; `whole` says that this column has been so far. */
export function decimalMark(
  { source, file, warnings }: Context,
  field: Field,
  numbers: Field[],
  whole: boolean,
): DecimalMark {
  if (field.type && field.type !== "text") return ".";
  const decided = source.decimal ?? proven(PROOF_OF_MARK, [field])[0];
  const doubt = field.profile.first((form) => form === "pointOrThousands" || form === "commaOrThousands");
  if (decided || !doubt) return decided ?? ".";
  const elsewhere = proven(PROOF_OF_MARK, numbers);
  if (elsewhere.length === 1) return elsewhere[0];

  const remedy = 'Set decimal: "." or decimal: "," for this source.';
  const doubtful = numbers.filter(({ profile }) => profile.forms.has("pointOrThousands"));
  if (elsewhere.length === 0 && !numbers.some(({ profile }) => profile.forms.has("commaOrThousands"))) {
    if (file.sheet.delimiter === ",") return ".";
    const count = doubtful.reduce((sum, { profile }) => sum + profile.count(), 0);
    if (!whole && count >= ENOUGH_DECIMALS && doubtful.every(({ profile }) => profile.forms.size === 1)) {
      const assumption = `read ${doubt.value} as a decimal, though its point could separate thousands`;
      if (field === doubtful[0]) warnings.push(`column ${field.name}: ${assumption}. ${remedy}`);
      return ".";
    }
  }
  throw invalidValue(file, field, doubt, "may have decimals or a thousands separator", remedy);
}

/** `dates` are all the file's fields that are read as dates. */
export function dateOrder({ source, file, warnings }: Context, field: Field, dates: Field[]): DateOrder {
  const decided = source.date_order ?? proven(PROOF_OF_ORDER, [field])[0];
  const doubt = field.profile.forms.get("dayOrMonthFirst")?.first;
  if (decided || !doubt) return decided ?? "dmy";
  const elsewhere = proven(PROOF_OF_ORDER, dates);
  if (elsewhere.length === 1) return elsewhere[0];
  // Until the 13th, the current month's file has only its name to tell.
  const { dmy, mdy } = field.profile.staysInMonth;
  const remedy = "Set date_order: dmy or date_order: mdy for this source.";
  if (dmy !== mdy) {
    const assumption = `read ${doubt.value} with the ${dmy ? "day" : "month"} first, which puts it in the file's month`;
    warnings.push(`column ${field.name}: ${assumption}. ${remedy}`);
    return dmy ? "dmy" : "mdy";
  }
  throw invalidValue(file, field, doubt, "may have the day or the month first", remedy);
}
