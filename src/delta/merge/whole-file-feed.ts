/**
 * With the change data feed on, a commit that both adds and removes data must have change data files.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#writer-requirements-for-addcdcfile
 */

import { type Batch, rowsOf, rowsWhere } from "../../columnar/batch.js";
import type { Field } from "../../columnar/types.js";
import { hasCode } from "../../errors.js";
import { fileKey } from "../log/paths.js";
import type { Snapshot } from "../log/snapshot.js";
import { convertedRows } from "../read/converted-rows.js";
import { DataFile } from "../read/data-file.js";
import { allIndexes, columnTypeOf, type Layout } from "../schema/layout.js";
import type { Transaction } from "../transaction.js";
import type { MemoryBudget } from "../write/memory.js";
import { ChangeFeed, type ChangeType } from "./change-feed.js";

/**
 * If a settled transaction needs change data and has none, records the rows of its removed files as deleted and those of
 * its added files as inserted. The old rows take the new columns, from `sources`; a value that does not fit is null.
 */
export async function recordWholeFiles(
  transaction: Transaction,
  layout: Layout,
  memory: MemoryBudget,
  sources: (string | undefined)[] = layout.fields.map(({ name }) => name),
): Promise<void> {
  const { storage, base, actions } = transaction;
  const added = actions.flatMap(({ add }) => add ?? []);
  const removed = new Set(actions.flatMap(({ remove }) => (remove ? fileKey(remove) : [])));
  if (!base || added.length === 0 || removed.size === 0 || actions.some(({ cdc }) => cdc)) return;

  const feed = new ChangeFeed(transaction, layout, memory);
  const record = async (type: ChangeType, batches: AsyncIterable<Batch>): Promise<void> => {
    for await (const batch of batches) {
      const all = rowsWhere(rowsOf(batch), () => true);
      await feed.record(type, batch, all);
    }
  };
  const before = { ...layout, fields: readableFields(base), partitionBy: base.metadata.partitionColumns };
  for (const add of base.files.filter((it) => removed.has(fileKey(it)))) {
    const file = new DataFile({ storage, snapshot: base, layout: before, tolerant: true }, add);
    await record(
      "delete",
      convertedRows(file, before.fields, layout.fields, sources, () => {}),
    );
  }
  const snapshot = base.apply(actions);
  for (const add of added) {
    await record("insert", new DataFile({ storage, snapshot, layout }, add).liveRows(allIndexes(layout)));
  }
  await feed.close();
  await transaction.settle();
}

/** An adopted table may have had columns of types that we do not write. */
function readableFields({ schema }: Snapshot): Field[] {
  return schema.fields.flatMap(({ name, type }) => {
    try {
      return { name, type: columnTypeOf(name, type) };
    } catch (error) {
      if (hasCode(error, "UNSUPPORTED_FEATURE")) return [];
      throw error;
    }
  });
}
