/**
 * Before a merge into a table that keeps past rows, the files that do not fit its definition are written again, in the
 * merge's own transaction. The merge then meets no schema change, and no file with both current and past rows.
 */

import { type Batch, rowsOf, rowsWhere, take } from "../../columnar/batch.js";
import { Column } from "../../columnar/column.js";
import type { Action, Add } from "../log/actions.js";
import { dataPath, fileKey, removeAction } from "../log/paths.js";
import { assertWritable } from "../log/protocol.js";
import type { Snapshot } from "../log/snapshot.js";
import { convertedRows, type OnLoss } from "../read/converted-rows.js";
import { DataFile } from "../read/data-file.js";
import { type Conversion, retypeRefused } from "../schema/conversion.js";
import { addedColumns, definingActions, layoutFor, type MergeLayout } from "../schema/definition.js";
import { DELETED_AT, holdings } from "../schema/keep.js";
import { allIndexes, indexesOf } from "../schema/layout.js";
import type { Transaction } from "../transaction.js";
import { memoryBudget } from "../write/memory.js";
import { RowWriter } from "../write/row-writer.js";
import { checksums } from "./checksum.js";

export interface ConvertedTable extends Conversion {
  /** The table as the transaction has it so far. */
  snapshot: Snapshot;
  /** The files of which a tolerant read has skipped some rows. */
  damaged: string[];
}

export interface ConvertOptions {
  /** Read the past rows too, and drop what cannot be read. */
  tolerant?: boolean;
  signal?: AbortSignal;
  memoryShare?: number;
}

export async function convertTable(
  transaction: Transaction,
  conversion: Conversion,
  { tolerant, signal, memoryShare }: ConvertOptions,
): Promise<ConvertedTable> {
  const { storage } = transaction;
  const base = transaction.base as Snapshot;
  assertWritable(base);
  const { before, sources, outdated } = conversion;
  const layout = layoutFor(conversion.definition, base);
  transaction.add(...definingActions(base, conversion.definition));
  const added = indexesOf(layout, addedColumns(base, layout));
  const refuse: OnLoss = (from, to, value) => {
    throw retypeRefused(base, from, to, value);
  };
  const open = (add: Add): DataFile => new DataFile({ storage, snapshot: base, layout: before, tolerant }, add);
  const mustRewrite = async (add: Add): Promise<boolean> => {
    const rows = holdings(add, before.closedAt);
    if (outdated === "all" || rows === "mixed") return true;
    if (rows === "current") return outdated === "current";
    // The merge does not see the past rows' files, and with vectors turned off no file may keep one.
    if (add.deletionVector && !layout.deletionVectors) return true;
    if (!tolerant) return false;
    const file = open(add);
    for await (const _ of file.scan(allIndexes(before))) signal?.throwIfAborted();
    return file.damaged;
  };

  const damaged: string[] = [];
  const writer = new RowWriter(transaction, layout, memoryBudget(memoryShare));
  const repartitioned = JSON.stringify(before.partitionBy) !== JSON.stringify(layout.partitionBy);
  for (const add of base.files) {
    if (!(await mustRewrite(add))) continue;
    const file = open(add);
    for await (const batch of convertedRows(file, before.fields, layout.fields, sources, refuse)) {
      signal?.throwIfAborted();
      if (outdated === "none") await writer.write(batch);
      else for (const part of await restated(layout, added, batch)) await writer.write(part);
    }
    // One new file for each old one keeps their key ranges apart.
    if (!repartitioned) await writer.close();
    transaction.add({ remove: removeAction(add, true) });
    if (file.damaged) damaged.push(add.path);
  }
  await writer.close();
  await transaction.settle();
  const snapshot = transaction.actions.length > 0 ? base.apply(transaction.actions) : base;
  return { ...conversion, snapshot, damaged };
}

/** The rows with checksums over their new columns. Under `keep: deleted`, only past rows hold retired columns. */
async function restated(layout: MergeLayout, added: number[], batch: Batch): Promise<Batch[]> {
  const rows = batch.with(layout.system.checksum, await checksums(batch.slice(0, layout.dataColumns), added));
  if (layout.closedAt !== DELETED_AT) return [rows];
  const [closedAt] = indexesOf(layout, [DELETED_AT]);
  const [current, past] = [true, false].map((open) =>
    take(
      rows,
      rowsWhere(rowsOf(rows), (row) => rows[closedAt].isNull(row) === open),
    ),
  );
  return [current.fill(Column.repeat(new Uint8Array(), rowsOf(current)), layout.dataColumns, closedAt), past];
}

/** Takes out of a settled transaction the files that it both adds and removes: converted, then edited by the merge. */
export async function dropInterimFiles({ actions, storage }: Transaction): Promise<void> {
  const added = new Set(actions.flatMap(({ add }) => (add ? fileKey(add) : [])));
  const interim = actions.flatMap(({ remove }) => (remove && added.has(fileKey(remove)) ? remove : []));
  const keys = new Set(interim.map(fileKey));
  const isInterim = ({ add, remove }: Action): boolean => [add, remove].some((it) => it && keys.has(fileKey(it)));
  for (const action of actions.splice(0)) if (!isInterim(action)) actions.push(action);
  // One that was given a deletion vector is still in use.
  const live = new Set(actions.map(({ add }) => add?.path));
  for (const { path } of interim) if (!live.has(path)) await storage.delete(dataPath(storage, path));
}
