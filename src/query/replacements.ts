import { typeName } from "../columnar/types.js";
import type { DecimalSize } from "../config/numeric.js";
import type { TableConfig } from "../config/tables.js";
import { Pg2DeltaError } from "../errors.js";
import type { Misfit } from "../postgres/copy/values.js";
import { plural } from "../units.js";
import type { QueryColumn } from "./columns.js";

/** What is wrong with each kind of value, and what takes its place. */
const REPLACEMENTS: Record<Exclude<Misfit, "multi-dimensional" | "lower bound" | "too large">, [string, string]> = {
  infinite: ["is infinite", "the first or last instant of years 1 to 9999"],
  "out of range": ["lies outside years 1 to 9999", "null"],
  NaN: ["is NaN", "null"],
  "infinite number": ["is infinite", "null"],
  rounded: ["has more digits after the point than `numeric` allows", "the nearest number that fits"],
  empty: ["is empty text in a partition column", "null"],
};

/** How many values of one kind were replaced in one column, and where the first was. */
export interface Tally {
  column: string;
  misfit: Misfit;
  count: number;
  row: string;
}

/** Counts the values that Delta cannot hold, and refuses those that may not be replaced. */
export class Replacements {
  readonly #config: TableConfig;
  readonly #key: QueryColumn[];
  readonly #tallies = new Map<string, Tally>();

  constructor(config: TableConfig, key: QueryColumn[]) {
    this.#config = config;
    this.#key = key;
  }

  note(column: string, misfit: Misfit, row: () => string): void {
    const key = this.#key.find(({ name }) => name === column);
    if (misfit === "too large") throw this.#tooLarge(column, row());
    if (misfit === "rounded" && key) {
      throw new Pg2DeltaError(
        "INVALID_VALUE",
        `the key column ${column} would be rounded to fit ${typeName(key.type)}, so it could pass for another key: ${row()}`,
        { remedy: "Give `numeric` a larger scale, or set `numeric: string` for this table." },
      );
    }
    if (key?.type.kind === "array") {
      const fault = misfit === "lower bound" ? "does not start at index 1" : "holds a value that Delta cannot";
      throw new Pg2DeltaError(
        "INVALID_VALUE",
        `the array in the key column ${column} ${fault}, so it could pass for another key: ${row()}`,
        { remedy: "Correct the value, or key by this column cast to text." },
      );
    }
    const [problem, replacement] = REPLACEMENTS[misfit as keyof typeof REPLACEMENTS];
    if (replacement === "null" && key) {
      throw new Pg2DeltaError("NULL_KEY", `the key column ${column} ${problem}, so it would be null: ${row()}`, {
        remedy: "Correct the value, filter that row out, or key or partition by a column computed from this one.",
      });
    }
    // Rounding is what the `numeric` setting asks for.
    if (this.#config.invalid_values === "fail" && misfit !== "rounded") {
      throw new Pg2DeltaError("INVALID_VALUE", `column ${column} ${problem} at ${row()}, which Delta cannot hold`, {
        remedy: "Correct the value, select the column as text, or set `invalid_values: replace`.",
      });
    }
    const id = `${misfit} ${column}`;
    const tally = this.#tallies.get(id) ?? { column, misfit, count: 0, row: row() };
    tally.count++;
    this.#tallies.set(id, tally);
  }

  get tallies(): Tally[] {
    return [...this.#tallies.values()];
  }

  /** Adds what another reader of the same table counted. */
  include(tallies: Tally[]): void {
    for (const tally of tallies) {
      const id = `${tally.misfit} ${tally.column}`;
      const known = this.#tallies.get(id);
      this.#tallies.set(id, known ? { ...known, count: known.count + tally.count } : tally);
    }
  }

  /** One line for each column and kind of value that was replaced. */
  warnings(): string[] {
    return Array.from(this.#tallies.values(), ({ column, misfit, count, row }) => {
      const [problem, replacement] = REPLACEMENTS[misfit as keyof typeof REPLACEMENTS];
      const where = `table ${this.#config.name}, column ${column}`;
      return `${where}: in ${plural(count, "row")} the value ${problem}, and became ${replacement} (first at ${row})`;
    });
  }

  #tooLarge(column: string, row: string): Pg2DeltaError {
    const type = typeName({ kind: "decimal", ...(this.#config.numeric as DecimalSize) });
    return new Pg2DeltaError("INVALID_VALUE", `column ${column} is too large for ${type} at ${row}`, {
      remedy: "Give `numeric` more digits before the point, or set `numeric: string` for this table.",
    });
  }
}
