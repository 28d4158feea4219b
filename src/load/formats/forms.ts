// The ways in which a value can be written. A form says what the text could mean; infer/ decides what it does mean.

export type DecimalMark = "." | ",";
export type DateOrder = "dmy" | "mdy";

const SIGN = "[-+\u2212]?";
const NO_BREAK_SPACES = "\u00a0\u202f";

function decimalPattern(mark: string, groups: string): RegExp {
  const whole = String.raw`(0|[1-9]\d*|[1-9]\d{0,2}([${groups} ${NO_BREAK_SPACES}]\d{3})+)`;
  return new RegExp(String.raw`^${SIGN}${whole}?[${mark}]\d+(e[-+]?\d{1,3})?$`, "i");
}

function groupedPattern(groups: string, repeat: string): RegExp {
  return new RegExp(String.raw`^${SIGN}[1-9]\d{0,2}([${groups}]\d{3})${repeat}$`);
}

/** The first match wins. */
const NUMBER_FORMS = [
  ["integer", /^[-\u2212]?(0|[1-9]\d*)$/],
  ["pointOrThousands", groupedPattern(".", "")],
  ["point", decimalPattern(".", ",")],
  ["commaOrThousands", groupedPattern(",", "")],
  ["comma", decimalPattern(",", ".")],
  ["pointThousands", groupedPattern(".", "+")],
  ["commaThousands", groupedPattern(",", "+")],
  ["spaceThousands", groupedPattern(NO_BREAK_SPACES, "+")],
  ["exponent", /^[-+\u2212]?\d+e[-+]\d{1,3}$/i],
  ["code", /^-?0\d+$/],
  // +5511987654321, 12E3 and 912 345 678 are numbers only among other numbers.
  ["codeOrNumber", new RegExp(String.raw`^\+\d+$|^\d+e\d{1,3}$|${groupedPattern(" ", "+").source}`, "i")],
] as const;

const DATE_FORMS = ["yearFirst", "dayFirst", "monthFirst", "dayOrMonthFirst", "dayIsMonth"] as const;

export type Form = (typeof NUMBER_FORMS)[number][0] | (typeof DATE_FORMS)[number] | "boolean" | "nonFinite" | "text";

const ANY_MARK: Form[] = [
  "integer",
  "spaceThousands",
  "exponent",
  "codeOrNumber",
  "pointOrThousands",
  "commaOrThousands",
];

/** The forms that only this decimal mark explains. */
export const PROOF_OF_MARK: Record<DecimalMark, Form[]> = {
  ".": ["point", "commaThousands"],
  ",": ["comma", "pointThousands"],
};

export const PROOF_OF_ORDER: Record<DateOrder, Form[]> = { dmy: ["dayFirst"], mdy: ["monthFirst"] };

export function numberForms(mark: DecimalMark): Form[] {
  return [...ANY_MARK, ...PROOF_OF_MARK[mark]];
}

export function dateForms(order: DateOrder): Form[] {
  return ["yearFirst", "dayOrMonthFirst", "dayIsMonth", ...PROOF_OF_ORDER[order]];
}

const NUMBERS = new Set<Form>(NUMBER_FORMS.map(([form]) => form));
const DATES = new Set<Form>(DATE_FORMS);

export function isNumberForm(form: Form): boolean {
  return NUMBERS.has(form);
}

export function isDateForm(form: Form): boolean {
  return DATES.has(form);
}

const TIME = String.raw`([T ] *\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?( ?(Z|UTC|[-+]\d\d(:?\d\d)?))?)?$`;
const YEAR_FIRST = new RegExp(String.raw`^\d{4}([-/.])\d\d?\1\d\d?${TIME}`, "i");

/** Groups: the first number, the separator, the second number, the year, the time. */
export const YEAR_LAST = new RegExp(String.raw`^(\d\d?)([-/.])(\d\d?)\2(\d{4})${TIME}`, "i");

export function formOf(value: string): Form {
  const first = value.charCodeAt(0);
  if (first > 0x39 && first !== 0x2212) {
    if (value.length > 8) return "text";
    return /^(true|false)$/i.test(value) ? "boolean" : /^(nan|inf|infinity)$/i.test(value) ? "nonFinite" : "text";
  }
  if (value.length >= 8 && YEAR_FIRST.test(value)) return "yearFirst";
  for (const [form, pattern] of NUMBER_FORMS) if (pattern.test(value)) return form;
  const date = YEAR_LAST.exec(value);
  if (!date) return /^[-+]inf(inity)?$/i.test(value) ? "nonFinite" : "text";
  const [left, right] = [Number(date[1]), Number(date[3])];
  if (left === right) return "dayIsMonth";
  return left > 12 ? "dayFirst" : right > 12 ? "monthFirst" : "dayOrMonthFirst";
}

/** A number as Postgres reads it. */
export function plainNumber(value: string, mark: DecimalMark): string {
  const ungrouped = value.replace(mark === "." ? /[,\s]/g : /[.\s]/g, "");
  return ungrouped.replace(",", ".").replace("\u2212", "-");
}

/** A date, with its time if any, as Postgres reads it. */
export function plainDate(value: string, order: DateOrder): string {
  const [, left, , right, year, time = ""] = YEAR_LAST.exec(value) ?? [];
  if (!year) return value;
  return order === "dmy" ? `${year}-${right}-${left}${time}` : `${year}-${left}-${right}${time}`;
}
