/**
 * Which columns of a row group its replaced rows change, found without decoding the others. Updates tend to change the
 * same few. Take a new row, and put its old values back in those: if it then has the stored checksum, it is the old
 * row, and so no other column differs. That trusts checksums as a merge does when it calls a row unchanged. The
 * other chunks are copied as they are, like the row groups that have no edit: only an audit would see damage in them.
 */

import { type Batch, take } from "../../columnar/batch.js";
import type { Column } from "../../columnar/column.js";
import type { MergeLayout } from "../schema/definition.js";
import { storedIndexes } from "../schema/layout.js";
import type { EditedGroup } from "../write/rewrite.js";
import { checksums } from "./checksum.js";

export class ChangedColumns {
  readonly #layout: MergeLayout;
  readonly #added: number[];
  /** The data columns that have differed in any row group so far. */
  readonly #suspects = new Set<number>();
  /** Files are edited side by side, and the others wait for what the first row group shows. */
  #first: Promise<unknown> | undefined;

  /** `added` is as for `checksums`. */
  constructor(layout: MergeLayout, added: number[]) {
    this.#layout = layout;
    this.#added = added;
  }

  /** The layout's columns that may differ. `rows` are the new ones. */
  among(group: EditedGroup, rows: Batch): Promise<number[]> {
    const found = this.#first?.then(() => this.#find(group, rows)) ?? this.#find(group, rows);
    this.#first ??= found.catch(() => {});
    return found;
  }

  async #find({ read, edited, sources }: EditedGroup, rows: Batch): Promise<number[]> {
    const { dataColumns, system } = this.#layout;
    const stored = storedIndexes(this.#layout);
    const oldCells = async (index: number): Promise<Column> => take([await read(index)], new Uint32Array(edited))[0];
    const fresh = take(rows.slice(0, dataColumns), new Uint32Array(sources));

    const suspects = [...this.#suspects];
    if (suspects.length > 0) {
      const [sums, ...old] = await Promise.all([system.checksum, ...suspects].map(oldCells));
      const restored = [...fresh];
      for (const [place, index] of suspects.entries()) restored[index] = old[place];
      if ((await checksums(restored, this.#added)).data.equals(sums.data))
        return [...suspects, ...stored.filter((index) => index >= dataColumns)];
    }
    const learn = async (index: number): Promise<void> => {
      if (index < dataColumns && !isSame(await oldCells(index), fresh[index])) this.#suspects.add(index);
    };
    await Promise.all(stored.map(learn));
    return stored;
  }
}

function isSame(a: Column, b: Column): boolean {
  return a.data.equals(b.data) && a.offsets.every((offset, row) => offset === b.offsets[row]);
}
