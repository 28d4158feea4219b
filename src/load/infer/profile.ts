// What a column holds, counted over every value, so that no type and no convention rests on a sample.

import type { Month } from "../../io/months.js";
import { type Form, formOf, isDateForm, isNumberForm, YEAR_LAST } from "../formats/forms.js";
import type { PlacedValue, SheetRows } from "../formats/sheet.js";

/** The values of one form in one column. */
export interface FormTally {
  count: number;
  first: PlacedValue;
  /** At most this many digits before the decimal mark. */
  digits: number;
  /** The most digits after the mark, trailing zeros aside, and a value that has them. */
  scale: number;
  finest: PlacedValue;
}

const MARKS: Partial<Record<Form, string>> = { point: ".", pointOrThousands: ".", comma: ",", commaOrThousands: "," };

const ZONE = /:\d\d(\.\d+)? ?([AP]M ?)?(Z|UTC|[-+]\d\d(:?\d\d)?)$/i;

export class ColumnProfile {
  readonly forms: Map<Form, FormTally> = new Map();
  /** The line of the first null. */
  firstNull: number | undefined;
  /** The first date with a time; with a time other than midnight; with a zone; without one. */
  timed: PlacedValue | undefined;
  pastMidnight: PlacedValue | undefined;
  zoned: PlacedValue | undefined;
  unzoned: PlacedValue | undefined;
  /** Whether every date such as 01/02/2024 falls in the file's own month, when read in that order. */
  readonly staysInMonth: { dmy: boolean; mdy: boolean } = { dmy: true, mdy: true };
  /** Whether some text holds a character that COPY needs escaped. */
  needsEscapes = false;
  /** Whether some number holds a comma, a space or a typographic minus, which Postgres does not read. */
  decorated = false;
  readonly #month: Month | undefined;

  /** `month` is undefined for a file that covers more than one. */
  constructor(month: Month | undefined) {
    this.#month = month;
  }

  count(forms: (form: Form) => boolean = () => true): number {
    return [...this.forms].reduce((sum, [form, { count }]) => sum + (forms(form) ? count : 0), 0);
  }

  /** The earliest value in one of these forms. */
  first(forms: (form: Form) => boolean): PlacedValue | undefined {
    const found = [...this.forms].filter(([form]) => forms(form)).map(([, { first }]) => first);
    return found.sort((a, b) => a.line - b.line)[0];
  }

  add({ rows, lines }: SheetRows, column: number): void {
    let previous: string | undefined;
    let tally: FormTally | undefined;
    for (let index = 0; index < rows.length; index++) {
      const value = rows[index][column];
      if (value === null) {
        this.firstNull ??= lines[index];
        continue;
      }
      // Published files are sorted, so most values repeat the one above.
      if (!tally || value !== previous) tally = this.#observe(value, lines[index]);
      previous = value;
      tally.count++;
    }
  }

  #observe(value: string, line: number): FormTally {
    const form = formOf(value);
    let tally = this.forms.get(form);
    if (!tally) {
      tally = { count: 0, first: { line, value }, digits: 0, scale: 0, finest: { line, value } };
      this.forms.set(form, tally);
    }
    if (form === "text") this.needsEscapes ||= /[\\\t\r\n\0]/.test(value);
    else if (isDateForm(form)) this.#observeDate(form, value, line);
    else if (isNumberForm(form)) {
      this.decorated ||= /[,\s\u2212]/.test(value);
      measure(tally, form, value, line);
    }
    return tally;
  }

  #observeDate(form: Form, value: string, line: number): void {
    if (!this.pastMidnight && value.includes(":")) {
      this.timed ??= { line, value };
      if (!/[T ]0?0:00(:00(\.0+)?)?$/i.test(value)) this.pastMidnight = { line, value };
    }
    if (ZONE.test(value)) this.zoned ??= { line, value };
    else this.unzoned ??= { line, value };
    if (form !== "dayOrMonthFirst") return;
    const [, left, , right, year] = YEAR_LAST.exec(value) as string[];
    this.staysInMonth.dmy &&= `${year}-${right.padStart(2, "0")}` === this.#month;
    this.staysInMonth.mdy &&= `${year}-${left.padStart(2, "0")}` === this.#month;
  }
}

function measure(tally: FormTally, form: Form, value: string, line: number): void {
  const e = form === "integer" ? -1 : Math.max(value.indexOf("e"), value.indexOf("E"));
  const exponent = e < 0 ? 0 : Number(value.slice(e + 1));
  let end = e < 0 ? value.length : e;
  let digits = end - (value[0] === "-" ? 1 : 0);
  // A bigint holds 18 digits, and most numbers of 19.
  if (digits === 19 && form === "integer" && value.slice(-19) <= "9223372036854775807") digits--;
  const mark = MARKS[form];
  const point = mark ? value.lastIndexOf(mark) : end - 1;
  // A mark that may separate thousands leaves all the digits whole.
  const decimals = form === "point" || form === "comma" ? end - point : 0;
  tally.digits = Math.max(tally.digits, digits - decimals + exponent);
  while (end - 1 > point && value[end - 1] === "0") end--;
  // Integer types read no exponent.
  const scale = Math.max(end - 1 - point - exponent, e < 0 ? 0 : 1);
  if (scale > tally.scale) {
    tally.scale = scale;
    tally.finest = { line, value };
  }
}
