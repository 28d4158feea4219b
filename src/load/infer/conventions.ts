// Decides what 1.234 and 01/02/2024 mean: by the setting, else by the column's other values, else by the file's,
// else by an earlier month's.
import type { FileConfig } from "../../config/files.js";
import { Pg2DeltaError } from "../../errors.js";
import { type DateOrder, type DecimalMark, type Form, PROOF_OF_MARK, PROOF_OF_ORDER } from "../formats/forms.js";
import { type PlacedValue, quoted } from "../formats/sheet.js";
import type { Convention, FileColumn, MonthFile, Precedent } from "./month-file.js";
import { findColumn } from "./names.js";
import type { TypedColumn } from "./types.js";
import { familyOf } from "./types.js";

/** With so many values such as 402.459 and no whole number beside them, the point hardly separates thousands. */
const ENOUGH_DECIMALS = 10;

/** A file being planned. Its warnings wait, since the plan may be a guess that the remaining rows disprove. */
export interface FileContext {
  series: FileConfig;
  file: MonthFile;
  warnings: string[];
}

/** The file's own values leave a doubt, and the plan is to be made again once earlier months have been asked. */
export class Undecided extends Pg2DeltaError {
  readonly file: MonthFile;
  readonly convention: Convention;

  constructor(file: MonthFile, convention: Convention) {
    super("INVALID_VALUE", `its values do not settle ${convention}`, { remedy: `Set ${convention} for this series.` });
    this.file = file;
    this.convention = convention;
  }
}

function precedent(file: MonthFile, convention: Convention): Precedent | undefined {
  if (!file.precedents.has(convention)) throw new Undecided(file, convention);
  return file.precedents.get(convention);
}

export function invalidValue(
  file: MonthFile,
  field: FileColumn,
  at: PlacedValue,
  fault: string,
  remedy: string,
): Pg2DeltaError {
  const place = `${file.sheet.unit} ${at.line}, column ${field.name}`;
  return new Pg2DeltaError("INVALID_VALUE", `${place}: ${quoted(at.value)} ${fault}`, { remedy });
}

/** The choices that some value in these fields proves, the best supported first. */
function proven<Choice extends string>(proofs: Record<Choice, Form[]>, fields: FileColumn[]): Choice[] {
  const support = (choice: Choice): number =>
    fields.reduce((sum, { profile }) => sum + profile.count((form) => proofs[choice].includes(form)), 0);
  const choices = Object.keys(proofs) as Choice[];
  return choices.filter((choice) => support(choice) > 0).sort((a, b) => support(b) - support(a));
}

/** The choices that a loaded file proves. Typed fields follow no convention, and those kept as text were not read. */
export function proofsIn(convention: Convention, fields: FileColumn[], columns: TypedColumn[]): string[] {
  const read = fields.filter(({ name, type = "text" }) => {
    const family = familyOf(findColumn(columns, name)?.base ?? "text");
    return type === "text" && family === (convention === "decimal" ? "number" : "date");
  });
  return convention === "decimal" ? proven(PROOF_OF_MARK, read) : proven(PROOF_OF_ORDER, read);
}

/** `numbers` are all the file's fields that are read as numbers; `whole` says that this column has been so far. */
export function chooseDecimalMark(
  { series, file, warnings }: FileContext,
  field: FileColumn,
  numbers: FileColumn[],
  whole: boolean,
): DecimalMark {
  if (field.type && field.type !== "text") return ".";
  const decided = series.decimal ?? proven(PROOF_OF_MARK, [field])[0];
  const doubt = field.profile.first((form) => form === "pointOrThousands" || form === "commaOrThousands");
  if (decided || !doubt) return decided ?? ".";
  const elsewhere = proven(PROOF_OF_MARK, numbers);
  if (elsewhere.length === 1) return elsewhere[0];

  const remedy = 'Set decimal: "." or decimal: "," for this series.';
  const doubtful = numbers.filter(({ profile }) => profile.forms.has("pointOrThousands"));
  const onlyPoints = elsewhere.length === 0 && !numbers.some(({ profile }) => profile.forms.has("commaOrThousands"));
  const count = doubtful.reduce((sum, { profile }) => sum + profile.count(), 0);
  const likeDecimals =
    onlyPoints && !whole && count >= ENOUGH_DECIMALS && doubtful.every(({ profile }) => profile.forms.size === 1);
  const earlier = elsewhere.length === 0 ? precedent(file, "decimal") : undefined;
  if (earlier) {
    // With this many values like 402.459, an earlier decimal comma is no proof: the format may have changed.
    if (earlier.choice === "." || !likeDecimals) {
      const assumption = `read ${doubt.value} with a decimal ${earlier.choice === "." ? "point" : "comma"}`;
      warnings.push(`column ${field.name}: ${assumption}, as in the file of ${earlier.month}. ${remedy}`);
      return earlier.choice as DecimalMark;
    }
  } else if (onlyPoints && file.sheet.delimiter === ",") {
    return ".";
  }
  throw invalidValue(file, field, doubt, "may have decimals or a thousands separator", remedy);
}

/** `dates` are all the file's fields that are read as dates. */
export function chooseDateOrder(
  { series, file, warnings }: FileContext,
  field: FileColumn,
  dates: FileColumn[],
): DateOrder {
  const decided = series.date_order ?? proven(PROOF_OF_ORDER, [field])[0];
  const doubt = field.profile.forms.get("dayOrMonthFirst")?.first;
  if (decided || !doubt) return decided ?? "dmy";
  const elsewhere = proven(PROOF_OF_ORDER, dates);
  if (elsewhere.length === 1) return elsewhere[0];
  const remedy = "Set date_order: dmy or date_order: mdy for this series.";
  const earlier = elsewhere.length === 0 ? precedent(file, "date_order") : undefined;
  if (earlier) {
    const assumption = `read ${doubt.value} with the ${earlier.choice === "dmy" ? "day" : "month"} first`;
    warnings.push(`column ${field.name}: ${assumption}, as in the file of ${earlier.month}. ${remedy}`);
    return earlier.choice as DateOrder;
  }
  // Until the 13th, a first month's file has only its name to tell.
  const { dmy, mdy } = field.profile.staysInMonth;
  if (dmy !== mdy) {
    const assumption = `read ${doubt.value} with the ${dmy ? "day" : "month"} first, which puts it in the file's month`;
    warnings.push(`column ${field.name}: ${assumption}. ${remedy}`);
    return dmy ? "dmy" : "mdy";
  }
  throw invalidValue(file, field, doubt, "may have the day or the month first", remedy);
}
