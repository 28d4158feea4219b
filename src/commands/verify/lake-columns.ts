import { type Batch, pick } from "../../columnar/batch.js";
import { safeColumnName } from "../../columnar/names.js";
import type { Field } from "../../columnar/types.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import { DataFile } from "../../delta/read/data-file.js";
import { indexesOf, layoutOf } from "../../delta/schema/layout.js";
import type { Storage } from "../../storage/storage.js";
import { unknownName } from "../../unknown-name.js";

/** Some columns of a lake table, read as often as a check needs. */
export class LakeColumns {
  readonly fields: Field[];
  readonly #files: DataFile[];
  readonly #indexes: number[];

  /** `names` may be those of the source. */
  constructor(storage: Storage, snapshot: Snapshot, names: string[]) {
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
    // The comparison has named any damaged file already.
    this.#files = snapshot.files.map((add) => new DataFile({ storage, snapshot, layout, tolerant: true }, add));
  }

  async *batches(): AsyncGenerator<Batch> {
    for (const file of this.#files) {
      yield* file.liveRows(this.#indexes);
      file.close();
    }
  }
}
