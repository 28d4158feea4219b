import { type Batch, take } from "../../columnar/batch.js";
import { constant } from "../../columnar/values.js";
import type { Layout } from "../schema/layout.js";
import type { Transaction } from "../transaction.js";
import type { MemoryBudget } from "../write/memory.js";
import { RowWriter } from "../write/row-writer.js";

export type ChangeType = "insert" | "delete" | "update_preimage" | "update_postimage";

const CHANGE_TYPE = { name: "_change_type", type: { kind: "string" } } as const;

/** Is given every row that a merge inserts, deletes or updates; for an update, both versions. */
export interface ChangeObserver {
  /** `batch` has every column of the table, and is valid only until this resolves. */
  record(type: ChangeType, batch: Batch, rows: Uint32Array): Promise<void>;
  close(): Promise<void>;
}

/**
 * A commit's change data files. If there are any, readers use only those, so they must hold every change.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#change-data-files
 */
export class ChangeFeed implements ChangeObserver {
  readonly #writer: RowWriter;

  constructor(transaction: Transaction, layout: Layout, memory: MemoryBudget) {
    this.#writer = new RowWriter(
      transaction,
      { ...layout, fields: [...layout.fields, CHANGE_TYPE], fieldIds: undefined },
      memory,
      "changes",
    );
  }

  async record(type: ChangeType, batch: Batch, rows: Uint32Array): Promise<void> {
    if (rows.length > 0)
      await this.#writer.write([...take(batch, rows), constant(CHANGE_TYPE.type, type, rows.length)]);
  }

  close(): Promise<void> {
    return this.#writer.close();
  }
}
