import { columnTypeText } from "../columnar/types.js";
import type { DecimalSize } from "../config/numeric.js";
import type { TableConfig } from "../config/tables.js";
import { Pg2DeltaError } from "../errors.js";
import type { Misfit } from "../postgres/copy/values.js";
import { readable } from "../postgres/sql.js";
import { plural } from "../units.js";
import type { Analysis } from "./analysis.js";
import type { QueryColumn } from "./columns.js";

interface Replacement {
  problem: string;
  /** What takes the value's place. */
  becomes: string;
  /** How to keep it whole, if not as text. */
  remedy?: string;
}

const REPLACEMENTS: Record<Exclude<Misfit, "multi-dimensional" | "too large">, Replacement> = {
  infinite: { problem: "is infinite", becomes: "the first or last instant of years 1 to 9999" },
  "out of range": { problem: "lies outside years 1 to 9999", becomes: "null" },
  NaN: { problem: "is NaN", becomes: "null" },
  "infinite number": { problem: "is infinite", becomes: "null" },
  "lower bound": { problem: "is an array that does not start at index 1", becomes: "an array that does" },
  rounded: {
    problem: "has more digits after the point than `numeric` allows",
    becomes: "the nearest number that fits",
    remedy: "Give `numeric` a larger scale, or set `numeric: string` for this table.",
  },
  empty: {
    problem: "is empty text in a partition column",
    becomes: "null",
    remedy: "Correct the value, or partition by a column computed from this one.",
  },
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
  readonly #computed: string[];
  readonly #tallies = new Map<string, Tally>();

  constructor(config: TableConfig, analysis: Analysis) {
    const { columns, key, shown } = analysis;
    this.#config = config;
    this.#key = key.map((index) => columns[index]);
    this.#computed = shown
      ? columns.filter((_, index) => !shown[index]).map(({ name }) => name)
      : Object.keys(config.computed ?? {});
  }

  note(column: string, misfit: Misfit, row: () => string): void {
    const key = this.#key.find(({ name }) => name === column);
    if (misfit === "too large") throw this.#tooLarge(column, row());
    if (misfit === "rounded" && key) {
      throw new Pg2DeltaError(
        "INVALID_VALUE",
        `the key column ${column} would be rounded to fit ${columnTypeText(key.type)}, so it could pass for another key: ${row()}`,
        { remedy: REPLACEMENTS.rounded.remedy },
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
    const { problem, becomes, remedy } = REPLACEMENTS[misfit as keyof typeof REPLACEMENTS];
    if (becomes === "null" && key) {
      throw new Pg2DeltaError("NULL_KEY", `the key column ${column} ${problem}, so it would be null: ${row()}`, {
        remedy: "Correct the value, filter that row out, or key or partition by a column computed from this one.",
      });
    }
    if (!this.#mayReplace(column, misfit)) {
      const asText = `Correct the value, or select ${readable(column)}::text, in the query, or under \`computed\` with the column left out.`;
      throw new Pg2DeltaError("INVALID_VALUE", `column ${column} ${problem} at ${row()}, which Delta cannot hold`, {
        remedy: `${remedy ?? asText} With \`invalid_values: replace\`, it becomes ${becomes}.`,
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
      const { problem, becomes } = REPLACEMENTS[misfit as keyof typeof REPLACEMENTS];
      const where = `table ${this.#config.name}, column ${column}`;
      return `${where}: in ${plural(count, "row")} the value ${problem}, and became ${becomes} (first at ${row})`;
    });
  }

  #mayReplace(column: string, misfit: Misfit): boolean {
    const setting = this.#config.invalid_values;
    if (misfit === "infinite") return setting !== "fail";
    // A quotient or an average has as many digits as Postgres cares to give it, and `numeric` says how many are wanted.
    return setting === "replace" || (misfit === "rounded" && this.#computed.includes(column));
  }

  #tooLarge(column: string, row: string): Pg2DeltaError {
    const type = columnTypeText({ kind: "decimal", ...(this.#config.numeric as DecimalSize) });
    return new Pg2DeltaError("INVALID_VALUE", `column ${column} is too large for ${type} at ${row}`, {
      remedy: "Give `numeric` more digits before the point, or set `numeric: string` for this table.",
    });
  }
}
