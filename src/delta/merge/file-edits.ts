import { type Batch, BatchBuilder, rowsOf, rowsWhere, sizeOf } from "../../columnar/batch.js";
import { Bitmap } from "../../columnar/bitmap.js";
import { forEachLimited } from "../../concurrency.js";
import { DeletionVectorFile } from "../deletion-vectors/deletion-vector.js";
import { removeAction, suitsVector } from "../log/paths.js";
import type { DataFile, RowGroup } from "../read/data-file.js";
import { allIndexes, type Layout, VECTOR_ROWS } from "../schema/layout.js";
import type { Transaction } from "../transaction.js";
import type { MemoryBudget } from "../write/memory.js";
import { type Edits, type Replacements, rewrite } from "../write/rewrite.js";
import { withWideBounds } from "../write/statistics.js";
import type { ChangeObserver } from "./change-feed.js";
import type { ChangedColumns } from "./changed-columns.js";

const FILES_AT_ONCE = 4;

interface FileEdit extends Edits {
  /** Of the dropped rows, those that have a new version. */
  updated: Bitmap;
  replacements: Replacements;
  mustRewrite?: true;
}

/** What a merge does to the files that are already in the table. */
export class FileEdits {
  readonly #transaction: Transaction;
  readonly #layout: Layout;
  readonly #edits = new Map<DataFile, FileEdit>();
  readonly #vectors = new DeletionVectorFile();
  readonly #held: BatchBuilder;
  readonly #heldBytes: number;
  readonly #mayDiffer: Edits["mayDiffer"];

  /** Without `changed`, every column of an edited row group is decoded. */
  constructor(transaction: Transaction, layout: Layout, memory: MemoryBudget, changed?: ChangedColumns) {
    this.#mayDiffer = changed?.among.bind(changed);
    this.#heldBytes = memory.replacements;
    this.#transaction = transaction;
    this.#layout = layout;
    this.#held = new BatchBuilder(layout.fields.length);
  }

  /** Whether rows of this round can still take their old rows' places, which keeps files in key order and few. */
  hasRoomFor(round: Batch): boolean {
    return !this.#layout.deletionVectors && this.#held.size + sizeOf(round) / rowsOf(round) < this.#heldBytes;
  }

  /** Has the file rewritten, even if none of its rows changes. */
  forceRewrite(file: DataFile): void {
    this.#editOf(file).mustRewrite = true;
  }

  #editOf(file: DataFile): FileEdit {
    let edit = this.#edits.get(file);
    if (!edit) {
      edit = { dropped: new Bitmap(), updated: new Bitmap(), replacements: { positions: [], sources: [] } };
      this.#edits.set(file, edit);
    }
    return edit;
  }

  delete(file: DataFile, position: number): void {
    this.#editOf(file).dropped.add(position);
  }

  /** Drops a row whose new version is written elsewhere, unless `replace` places it here. */
  supersede(file: DataFile, position: number): void {
    const { dropped, updated } = this.#editOf(file);
    dropped.add(position);
    updated.add(position);
  }

  replace(batch: Batch, rows: Uint32Array, fileOf: (row: number) => DataFile, positions: Uint32Array): void {
    let held = this.#held.rows;
    for (const row of rows) {
      const { replacements } = this.#editOf(fileOf(row));
      replacements.positions.push(positions[row]);
      replacements.sources.push(held++);
    }
    this.#held.appendRows(batch, rows);
  }

  async apply(feed: ChangeObserver | undefined, signal?: AbortSignal): Promise<void> {
    if (feed) for (const [file, edit] of this.#edits) await this.#recordOldRows(feed, file, edit);
    const rows = this.#held.batch();
    await forEachLimited(this.#edits, FILES_AT_ONCE, async ([file, edit]) => {
      signal?.throwIfAborted();
      if (!file.shape) await file.open();
      const { stats } = file.add;
      if (stats && this.#takesVector(file, edit)) this.#attachVector(file, edit, stats);
      else await rewrite(this.#transaction, this.#layout, file, { ...edit, rows, mayDiffer: this.#mayDiffer });
    });
    await this.#transaction.track(this.#vectors.write((path) => this.#transaction.createFile(path)));
  }

  /** A file written before deletion vectors were enabled may be too large for one. It is split when it is first edited. */
  #takesVector({ add, shape, deleted }: DataFile, { dropped, mustRewrite }: FileEdit): boolean {
    if (!this.#layout.deletionVectors || mustRewrite || shape?.rowGroups !== 1) return false;
    return suitsVector(add) && shape.rows <= VECTOR_ROWS && dropped.size + deleted.size < shape.rows;
  }

  #attachVector({ add, deleted }: DataFile, { dropped }: FileEdit, stats: string): void {
    const positions = new Uint32Array(dropped.between().concat(deleted.between())).sort();
    const deletionVector = this.#vectors.add(positions);
    this.#transaction.add(
      { remove: removeAction(add, true) },
      { add: { ...add, dataChange: true, stats: withWideBounds(stats), deletionVector } },
    );
  }

  async #recordOldRows(feed: ChangeObserver, file: DataFile, { dropped, updated }: FileEdit): Promise<void> {
    const wanted = ({ start, rows }: RowGroup): boolean => dropped.between(start, start + rows).length > 0;
    for await (const { start, rows, columns } of file.scan(allIndexes(this.#layout), wanted)) {
      const isUpdated = (row: number): boolean => updated.has(start + row);
      const isDeleted = (row: number): boolean => dropped.has(start + row) && !isUpdated(row);
      await feed.record("update_preimage", columns, rowsWhere(rows, isUpdated));
      await feed.record("delete", columns, rowsWhere(rows, isDeleted));
    }
  }
}
