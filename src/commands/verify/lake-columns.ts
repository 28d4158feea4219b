import { type Batch, pick, rowsOf, rowsWhere, take } from "../../columnar/batch.js";
import { safeColumnName } from "../../columnar/names.js";
import type { Field } from "../../columnar/types.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import { DataFile } from "../../delta/read/data-file.js";
import { holdings } from "../../delta/schema/keep.js";
import { indexesOf, layoutOf } from "../../delta/schema/layout.js";
import type { Storage } from "../../storage/storage.js";
import { unknownName } from "../../unknown-name.js";

/** Some columns of a lake table, read as often as a check needs. */
export class LakeColumns {
  readonly fields: Field[];
  readonly #files: DataFile[];
  readonly #indexes: number[];
  /** The column that is not null in the rows to leave out, if any are. */
  readonly #closedAt: number[];

  /** `names` may be those of the source. Checks are about the current rows, unless they ask for past ones too. */
  constructor(storage: Storage, snapshot: Snapshot, names: string[], rows: "current" | "all" = "current") {
    const layout = layoutOf(snapshot);
    this.#indexes = indexesOf(layout, names.map(safeColumnName));
    if (this.#indexes.includes(-1)) {
      const known = layout.fields.map(({ name }) => name);
      throw unknownName(
        "CONFIG_INVALID",
        "the lake table that a check reads",
        "column",
        names[this.#indexes.indexOf(-1)],
        known,
      );
    }
    this.fields = pick(layout.fields, this.#indexes);
    const closedAt = rows === "current" ? layout.closedAt : undefined;
    this.#closedAt = indexesOf(layout, closedAt ? [closedAt] : []);
    // The comparison has named any damaged file already.
    this.#files = snapshot.files
      .filter((add) => holdings(add, closedAt) !== "past")
      .map((add) => new DataFile({ storage, snapshot, layout, tolerant: true }, add));
  }

  async *batches(): AsyncGenerator<Batch> {
    for (const file of this.#files) {
      for await (const batch of file.liveRows([...this.#indexes, ...this.#closedAt])) {
        const [closedAt] = batch.splice(this.#indexes.length);
        yield closedAt
          ? take(
              batch,
              rowsWhere(rowsOf(batch), (row) => closedAt.isNull(row)),
            )
          : batch;
      }
      file.close();
    }
  }
}
