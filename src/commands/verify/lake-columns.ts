import { type Batch, pick, rowsWhere, take } from "../../columnar/batch.js";
import { safeColumnName } from "../../columnar/names.js";
import type { Field } from "../../columnar/types.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import { DataFile } from "../../delta/read/data-file.js";
import { indexesOf, type Layout, layoutOf } from "../../delta/schema/layout.js";
import { Pg2DeltaError } from "../../errors.js";
import type { Storage } from "../../storage/storage.js";

/** Some columns of a lake table, read as often as a check needs. */
export class LakeColumns {
  readonly fields: Field[];
  readonly #files: DataFile[];
  readonly #indexes: number[];

  /** `names` may be spelt as in the source. */
  constructor(storage: Storage, snapshot: Snapshot, names: string[]) {
    const layout = layoutOf(snapshot);
    this.#indexes = indexesOf(layout, names.map(safeColumnName));
    if (this.#indexes.includes(-1)) throw unknownColumn(layout, names[this.#indexes.indexOf(-1)]);
    this.fields = pick(layout.fields, this.#indexes);
    // The comparison has named any damaged file already.
    this.#files = snapshot.files.map((add) => new DataFile({ storage, snapshot, layout, tolerant: true }, add));
  }

  async *batches(): AsyncGenerator<Batch> {
    for (const file of this.#files) {
      for await (const { start, rows, columns } of file.scan(this.#indexes)) {
        yield file.dead.size === 0
          ? columns
          : take(
              columns,
              rowsWhere(rows, (row) => !file.dead.has(start + row)),
            );
      }
    }
  }
}

function unknownColumn({ fields }: Layout, name: string): Pg2DeltaError {
  return new Pg2DeltaError("CONFIG_INVALID", `a check names the column ${name}, which the lake table does not have`, {
    remedy: `Its columns are ${fields.map((field) => field.name).join(", ")}.`,
  });
}
