import { type Batch, combine } from "../../columnar/batch.js";
import type { Field } from "../../columnar/types.js";
import { describeKey } from "../../columnar/values.js";
import { Pg2DeltaError } from "../../errors.js";

/** Refuses repeated keys in rows that come sorted by key, so that only the last need be remembered. */
export class KeyGuard {
  readonly #fields: Field[];
  #last: Buffer | undefined;

  constructor(fields: Field[]) {
    this.#fields = fields;
  }

  check(keys: Batch): void {
    if (keys.length === 0) return;
    const combined = combine(keys);
    const { rows } = combined;
    if (this.#last?.equals(combined.cell(0))) throw duplicateKey(this.#fields, keys, 0);
    for (let row = 1; row < rows; row++) {
      if (combined.sameCell(row, combined, row - 1)) throw duplicateKey(this.#fields, keys, row);
    }
    this.#last = Buffer.from(combined.cell(rows - 1));
  }
}

export function duplicateKey(fields: Field[], keys: Batch, row: number): Pg2DeltaError {
  return new Pg2DeltaError("DUPLICATE_KEY", `more than one row has the key ${describeKey(fields, keys, row)}`, {
    remedy: "Remove the duplicate, fix the join that doubles it, or choose a key that is unique.",
  });
}
