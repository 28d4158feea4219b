import { type Batch, BatchBuilder, rowsWhere } from "../../columnar/batch.js";
import { Bitmap } from "../../columnar/bitmap.js";
import { forEachLimited } from "../../concurrency.js";
import { writeDeletionVector } from "../deletion-vectors/deletion-vector.js";
import { removeAction } from "../log/paths.js";
import type { Block, DataFile } from "../read/data-file.js";
import { allIndexes, type Layout, VECTOR_ROWS } from "../schema/layout.js";
import { type Edits, rewrite } from "../write/rewrite.js";
import type { Staging } from "../write/staging.js";
import { loosened } from "../write/statistics.js";
import type { ChangeFeed } from "./change-feed.js";

/** New rows wait in memory to take their old rows' places. Past this they go to new files instead. */
const HELD_BYTES = 32 * 2 ** 20;

const FILES_AT_ONCE = 2;

interface FileEdit extends Edits {
  /** Of the dropped rows, those that have a new version. */
  updated: Bitmap;
  replacements: Map<number, number>;
}

/** What a merge does to the files that are already in the table. */
export class FileEdits {
  readonly #staging: Staging;
  readonly #layout: Layout;
  readonly #edits = new Map<DataFile, FileEdit>();
  readonly #held: BatchBuilder;

  constructor(staging: Staging, layout: Layout) {
    this.#staging = staging;
    this.#layout = layout;
    this.#held = new BatchBuilder(layout.fields.length);
  }

  /** Whether new rows can still take their old rows' places, which keeps files in key order and few. */
  get hasRoom(): boolean {
    return !this.#layout.deletionVectors && this.#held.size < HELD_BYTES;
  }

  /** Has the file rewritten, even if none of its rows changes. */
  touch(file: DataFile): FileEdit {
    let edit = this.#edits.get(file);
    if (!edit) {
      edit = { dropped: new Bitmap(), updated: new Bitmap(), replacements: new Map() };
      this.#edits.set(file, edit);
    }
    return edit;
  }

  delete(file: DataFile, position: number): void {
    this.touch(file).dropped.add(position);
  }

  /** Drops a row whose new version is written elsewhere, unless `replace` places it here. */
  supersede(file: DataFile, position: number): void {
    const { dropped, updated } = this.touch(file);
    dropped.add(position);
    updated.add(position);
  }

  replace(batch: Batch, rows: Uint32Array, fileOf: (row: number) => DataFile, positions: Uint32Array): void {
    let held = this.#held.rows;
    for (const row of rows) this.touch(fileOf(row)).replacements.set(positions[row], held++);
    this.#held.appendRows(batch, rows);
  }

  async apply(feed: ChangeFeed | undefined, signal?: AbortSignal): Promise<void> {
    if (feed) for (const [file, edit] of this.#edits) await this.#recordOldRows(feed, file, edit);
    const rows = this.#held.batch();
    await forEachLimited(this.#edits, FILES_AT_ONCE, async ([file, edit]) => {
      signal?.throwIfAborted();
      await file.open();
      const { stats } = file.add;
      if (stats && this.#takesVector(file, edit)) await this.#attachVector(file, edit, stats);
      else await rewrite(this.#staging, this.#layout, file, { ...edit, rows });
    });
  }

  /** A file from before vectors were turned on may be too large for one; it is cut up when it is first edited. */
  #takesVector({ blocks, copyable, damaged, dead }: DataFile, { dropped }: FileEdit): boolean {
    if (!this.#layout.deletionVectors || !copyable || damaged || blocks.length !== 1) return false;
    return blocks[0].rows <= VECTOR_ROWS && dropped.size + dead.size < blocks[0].rows;
  }

  async #attachVector({ add, dead }: DataFile, { dropped }: FileEdit, stats: string): Promise<void> {
    const positions = new Uint32Array(dropped.between().concat(dead.between())).sort();
    const deletionVector = await writeDeletionVector(this.#staging.storage, positions);
    this.#staging.actions.push(
      { remove: removeAction(add, true) },
      { add: { ...add, dataChange: true, stats: loosened(stats), deletionVector } },
    );
  }

  async #recordOldRows(feed: ChangeFeed, file: DataFile, { dropped, updated }: FileEdit): Promise<void> {
    const wanted = ({ start, rows }: Block): boolean => dropped.between(start, start + rows).length > 0;
    for await (const { start, rows, columns } of file.scan(allIndexes(this.#layout), wanted)) {
      const isUpdated = (row: number): boolean => updated.has(start + row);
      const isDeleted = (row: number): boolean => dropped.has(start + row) && !isUpdated(row);
      await feed.record("update_preimage", columns, rowsWhere(rows, isUpdated));
      await feed.record("delete", columns, rowsWhere(rows, isDeleted));
    }
  }
}
