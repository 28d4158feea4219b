// What a series' earlier files prove of its conventions. Nothing is stored: they are read when a file leaves a doubt.
import { asPg2DeltaError } from "../../errors.js";
import type { Month } from "../../io/months.js";
import { proofsIn, type Undecided } from "./conventions.js";
import type { FileColumn, MonthFile } from "./month-file.js";
import type { TypedColumn } from "./types.js";

/** Each may cost a download. */
const MOST_MONTHS = 3;

/** Gives a month's file, read to its end, unless it is no longer published. */
type Reader = (month: Month, asking: Month) => Promise<MonthFile | undefined>;

export class Precedents {
  readonly #read: Reader;
  readonly #fields = new Map<Month, FileColumn[]>();

  constructor(read: Reader) {
    this.#read = read;
  }

  /** Saves downloading again a file that this run has loaded. */
  remember({ month, fields }: MonthFile): void {
    this.#fields.set(month, fields);
  }

  /** Gives the file the choice of the latest month before it that proves one, or notes that none does. */
  async settle({ file, convention }: Undecided, loaded: Month[], columns: TypedColumn[]): Promise<void> {
    file.precedents.set(convention, undefined);
    const earlier = loaded.filter((month) => month < file.month).slice(-MOST_MONTHS);
    for (const month of earlier.reverse()) {
      const choices = proofsIn(convention, await this.#fieldsOf(month, file.month), columns);
      if (choices.length === 1) file.precedents.set(convention, { month, choice: choices[0] });
      if (choices.length > 0) return;
    }
  }

  async #fieldsOf(month: Month, asking: Month): Promise<FileColumn[]> {
    try {
      const file = this.#fields.has(month) ? undefined : await this.#read(month, asking);
      if (file) this.remember(file);
    } catch (error) {
      // A file that has since gone bad proves nothing; one that cannot be fetched now may yet.
      if (asPg2DeltaError(error).exitCode !== 3) throw error;
    }
    return this.#fields.get(month) ?? [];
  }
}
