import { type Batch, take } from "../../columnar/batch.js";
import { constant } from "../../columnar/values.js";
import type { Layout } from "../schema/layout.js";
import type { Transaction } from "../transaction.js";
import type { MemoryBudget } from "../write/memory.js";
import { RowWriter } from "../write/row-writer.js";

export type ChangeType = "insert" | "delete" | "update_preimage" | "update_postimage";

const CHANGE_TYPE = { name: "_change_type", type: { kind: "string" } } as const;

/** A commit's change data files. Readers use only these when there are any, so they must tell of every change. */
export class ChangeFeed {
  readonly #writer: RowWriter;

  constructor(transaction: Transaction, layout: Layout, memory: MemoryBudget) {
    this.#writer = new RowWriter(
      transaction,
      { ...layout, fields: [...layout.fields, CHANGE_TYPE] },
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
