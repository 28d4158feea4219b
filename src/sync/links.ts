/** Keeps a table's link indexes at its snapshot. They are written with the table, and committed right after it. */
import { LinkIndex } from "../capture/link-index.js";
import type { Action } from "../delta/log/actions.js";
import { liveRows } from "../delta/log/row-count.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { Merge, type MergeOptions } from "../delta/merge/merge.js";
import { Transaction } from "../delta/transaction.js";
import { hasCode } from "../errors.js";
import type { PreparedTable } from "../pipeline/prepare.js";
import type { RecordedLinks } from "../pipeline/state.js";
import type { Connection } from "../postgres/connection.js";
import type { TextRow } from "../query/key-sql.js";
import type { Runtime } from "../runtime.js";
import type { Storage } from "../storage/storage.js";

/** A link index after its commit. */
export interface CommittedLink {
  index: LinkIndex;
  snapshot: Snapshot;
  actions: readonly Action[];
}

/** The next versions of one table's link indexes. */
export class LinkWrites {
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
      const index = new LinkIndex(this.#table, link, connection);
      const compare = async (base: Snapshot | undefined): Promise<void> => {
        if (!base) await removeFiles(index.lake.storage);
        await this.#write(index, base, async (merge) => {
          await merge.upsert(index.reader.rows());
          await merge.deleteUnmatched();
        });
      };
      await compare(await index.recorded()).catch((error) => {
        if (!hasCode(error, "DAMAGED_FILE")) throw error;
        return compare(undefined);
      });
    }
  }

  /** For a table that is merged by key. */
  async update(outdated: Map<LinkIndex, TextRow[]>): Promise<void> {
    for (const [index, keys] of outdated) {
      const lakeKeys = await index.reader.lakeKeys(keys);
      if (!lakeKeys) throw new Error("a key of a link index has no exact form");
      await this.#write(index, await index.recorded(), (merge) =>
        merge.replaceKeys(lakeKeys, index.reader.rowsWithKeys(keys)),
      );
    }
  }

  async discard(): Promise<void> {
    for (const { transaction } of this.#writes) await transaction.discard();
  }

  /** Returns what the state must record. Until it does, a crash leaves an index that is not trusted. */
  async commit(runtime: Runtime): Promise<{ recorded: RecordedLinks | undefined; committed: CommittedLink[] }> {
    const { saved, links } = this.#table;
    const recorded: RecordedLinks = this.#whole ? {} : { ...saved?.links };
    const committed: CommittedLink[] = [];
    for (const { index, transaction, merge } of this.#writes) {
      const snapshot = await transaction.commit(merge.describe(), runtime);
      const lastVacuum = saved?.links?.[index.id]?.lastVacuum ?? new Date().toISOString();
      recorded[index.id] = { ...(await index.lake.versionOf(snapshot)), rows: liveRows(snapshot), lastVacuum };
      committed.push({ index, snapshot, actions: transaction.actions });
    }
    if (this.#whole && (saved?.links || committed.length > 0))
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

async function removeFiles(storage: Storage): Promise<void> {
  const paths: string[] = [];
  for await (const { path } of storage.list("", { recursive: true })) paths.push(path);
  for (const path of paths) await storage.delete(path);
}
