/** Keeps a table's link indexes at its snapshot. They are written with the table, and committed right after it. */

import type { OutdatedLinks } from "../capture/derived-keys.js";
import { LinkIndex } from "../capture/link-index.js";
import type { Action } from "../delta/log/actions.js";
import { liveRows } from "../delta/log/row-count.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { describeMerge, Merge, type MergeOptions } from "../delta/merge/merge.js";
import { Transaction } from "../delta/transaction.js";
import { hasCode, messageOf } from "../errors.js";
import type { Connection } from "../postgres/connection.js";
import { labelOf } from "../query/derive/lookup.js";
import type { Runtime } from "../runtime.js";
import type { RecordedLinks } from "../state/state.js";
import { removeFiles } from "../storage/remove.js";
import type { PreparedTable } from "../tables/prepare.js";
import { reconcileRecovers } from "../tables/recovery.js";

/** A link index after its commit. */
export interface CommittedLink {
  index: LinkIndex;
  snapshot: Snapshot;
  actions: readonly Action[];
}

/** The next versions of one table's link indexes. */
export class LinkWrites {
  readonly warnings: string[] = [];
  readonly #table: PreparedTable;
  readonly #options: MergeOptions;
  readonly #writes: { index: LinkIndex; transaction: Transaction; merge: Merge }[] = [];
  #whole = false;

  constructor(table: PreparedTable, options: Pick<MergeOptions, "audit" | "signal" | "memoryShare">) {
    this.#table = table;
    this.#options = { audit: options.audit, signal: options.signal, memoryShare: options.memoryShare };
  }

  /** For a table that is compared whole. An index that cannot be trusted is built again. */
  async compareAll(connection: Connection): Promise<void> {
    this.#whole = true;
    for (const link of this.#table.analysis.rules.flatMap((rule) => rule.link ?? [])) {
      const index = await LinkIndex.open(this.#table, link, connection);
      if (!index) continue;
      const compare = async (base: Snapshot | undefined): Promise<void> => {
        if (!base) await removeFiles(index.lake.storage);
        await this.#write(index, base, async (merge) => {
          await merge.upsert(index.reader.rows());
          await merge.deleteUnmatched();
        });
      };
      const build = async (): Promise<void> =>
        compare(await index.recorded()).catch((error) => {
          if (!hasCode(error, "DAMAGED_FILE")) throw error;
          return compare(undefined);
        });
      // An expression may fail on a row that only a join keeps out of the query.
      await connection.savepoint(build).catch((error) => {
        if (!reconcileRecovers("lookup", error)) throw error;
        this.warnings.push(
          `table ${this.#table.config.name}: each change to ${labelOf(link.table)} reconciles it, since its link index cannot be built: ${messageOf(error)}`,
        );
      });
    }
  }

  /** For a table that is merged by key. */
  async update(outdated: OutdatedLinks): Promise<void> {
    for (const [index, keys] of outdated) {
      await this.#write(index, await index.recorded(), async (merge) => {
        for await (const batch of keys.batches()) {
          const lakeKeys = await index.lakeKeys(batch);
          if (!lakeKeys) throw new Error("a key of a link index has no exact form");
          await merge.replaceKeys(lakeKeys, index.rowsWithKeys(batch));
        }
      });
    }
  }

  async discard(): Promise<void> {
    for (const { transaction } of this.#writes) await transaction.discard();
  }

  /** Returns what the state must record. Until it does, a crash leaves an index that is not trusted. */
  async commit(runtime: Runtime): Promise<{ recorded: RecordedLinks | undefined; committed: CommittedLink[] }> {
    const { saved, links, analysis } = this.#table;
    const anew = this.#whole || !analysis.rules.some((rule) => rule.link);
    const recorded: RecordedLinks = anew ? {} : { ...saved?.links };
    const committed: CommittedLink[] = [];
    for (const { index, transaction, merge } of this.#writes) {
      const snapshot = await transaction.commit(describeMerge(merge.counts), runtime);
      const lastVacuum = saved?.links?.[index.id]?.lastVacuum ?? new Date().toISOString();
      recorded[index.id] = { ...(await index.lake.versionOf(snapshot)), rows: liveRows(snapshot), lastVacuum };
      committed.push({ index, snapshot, actions: transaction.actions });
    }
    if (anew && (saved?.links || committed.length > 0))
      for (const id of await links.folders()) if (!Object.hasOwn(recorded, id)) await removeFiles(links.at(id));
    return { recorded: Object.keys(recorded).length > 0 ? recorded : undefined, committed };
  }

  async #write(index: LinkIndex, base: Snapshot | undefined, work: (merge: Merge) => Promise<unknown>): Promise<void> {
    const transaction = new Transaction(index.lake.storage, base);
    const merge = new Merge(transaction, index.definition, this.#options);
    await transaction.write(async () => {
      await work(merge);
      await merge.finish();
    });
    this.#writes.push({ index, transaction, merge });
  }
}
