/** Keeps a table's link indexes at its snapshot. They are written with the table, and committed right after it. */

import type { ChangedTable, OutdatedLinks } from "../capture/changed-table.js";
import { refuseRespelt } from "../capture/keys-unknown.js";
import { LinkIndex, linkId } from "../capture/link-index.js";
import { KEYED_COST } from "../capture/pending.js";
import type { Action } from "../delta/log/actions.js";
import { liveRows } from "../delta/log/row-count.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { describeMerge, Merge, type MergeOptions } from "../delta/merge/merge.js";
import { Transaction } from "../delta/transaction.js";
import { hasCode, messageOf } from "../errors.js";
import type { Connection } from "../postgres/connection.js";
import type { QueryReader } from "../query/reader.js";
import type { Runtime } from "../runtime.js";
import type { RecordedLinks } from "../state/state.js";
import { removeFiles } from "../storage/remove.js";
import { reconcileRecovers } from "../tables/recovery.js";
import { type Bounds, isWorthDigests } from "./digests.js";

/** Reading so many rows costs less than a round trip. */
const FREE_ROWS = 500;

/** A link index after its commit. */
export interface CommittedLink {
  index: LinkIndex;
  snapshot: Snapshot;
  actions: readonly Action[];
}

/** The next versions of one table's link indexes. */
export class LinkWrites {
  readonly warnings: string[] = [];
  readonly #table: ChangedTable;
  readonly #options: MergeOptions;
  readonly #writes: { index: LinkIndex; transaction: Transaction; merge: Merge }[] = [];
  /** The recorded indexes that stay in step with the table. */
  #kept: RecordedLinks;
  #whole = false;

  constructor(table: ChangedTable, options: Pick<MergeOptions, "audit" | "signal" | "memoryShare">) {
    this.#table = table;
    const isInStep = table.changes.keys === 0 && table.analysis.rules.some((rule) => rule.link ?? rule.digests);
    this.#kept = (isInStep && table.saved?.links) || {};
    this.#options = { audit: options.audit, signal: options.signal, memoryShare: options.memoryShare };
  }

  /** For a table that is compared whole. An index that cannot be trusted is built again. */
  async compareAll(connection: Connection): Promise<void> {
    const { analysis, config } = this.#table;
    this.#whole = true;
    this.#kept = {};
    for (const rule of analysis.rules) {
      const index = rule.link && (await LinkIndex.open(this.#table, rule.link, connection));
      const failure = index && (await this.#compare(index));
      if (failure) {
        this.warnings.push(
          `table ${config.name}: each change to ${rule.table} reconciles it, since its link index cannot be built: ${failure}`,
        );
      }
      const digests = rule.digests && (await LinkIndex.open(this.#table, rule.digests, connection));
      if (digests && (await isWorthDigests(connection, analysis, rule, {}))) await this.#compare(digests);
    }
  }

  /** For a table that is merged by key, once `reader` has fetched its rows. */
  async update(outdated: OutdatedLinks, { connection, fetched }: QueryReader): Promise<void> {
    const { analysis, saved, changes } = this.#table;
    const current = new Set(analysis.rules.flatMap(({ link }) => (link ? linkId(link) : [])));
    for (const rule of analysis.rules) {
      const index = rule.digests && (await LinkIndex.open(this.#table, rule.digests, connection));
      if (!index) continue;
      const isWorth = (bounds: Bounds): Promise<boolean> => isWorthDigests(connection, analysis, rule, bounds);
      if (!changes.byRule().has(rule)) current.add(index.id);
      else if ([...outdated.keys()].some(({ id }) => id === index.id)) {
        if (await isWorth({ held: saved?.links?.[index.id].rows })) current.add(index.id);
      }
      // A machine that forgets its secret comes here in every run, so this may cost no more than the fetch did.
      else if (await isWorth({ budget: Math.max(FREE_ROWS, KEYED_COST * fetched) })) await this.#compare(index);
    }
    // Digests that miss a change could pass the way back for none.
    this.#kept = Object.fromEntries(Object.entries(saved?.links ?? {}).filter(([id]) => current.has(id)));

    for (const [index, keys] of outdated) {
      if (keys.size === 0 || !current.has(index.id)) continue;
      await this.#write(index, await index.recorded(), async (merge) => {
        for await (const batch of keys.batches()) {
          const lakeKeys = await index.lakeKeys(batch);
          if (!lakeKeys) throw new Error("a key of a link index has no exact form");
          await merge.replaceKeys(
            lakeKeys,
            index.rowsWithKeys(batch),
            batch.length < keys.size ? refuseRespelt : undefined,
          );
        }
      });
    }
  }

  async discard(): Promise<void> {
    for (const { transaction } of this.#writes) await transaction.discard();
  }

  /** Returns what the state must record. Until it does, a crash leaves an index that is not trusted. */
  async commit(runtime: Runtime): Promise<{ recorded: RecordedLinks | undefined; committed: CommittedLink[] }> {
    const { saved, links } = this.#table;
    const recorded = { ...this.#kept };
    const committed: CommittedLink[] = [];
    for (const { index, transaction, merge } of this.#writes) {
      const snapshot = await transaction.commit(describeMerge(merge.counts), runtime);
      const lastVacuum = saved?.links?.[index.id]?.lastVacuum ?? new Date().toISOString();
      recorded[index.id] = { ...(await index.lake.versionOf(snapshot)), rows: liveRows(snapshot), lastVacuum };
      committed.push({ index, snapshot, actions: transaction.actions });
    }
    const hasDropped = Object.keys(saved?.links ?? {}).some((id) => !Object.hasOwn(recorded, id));
    if (hasDropped || (this.#whole && committed.length > 0))
      for (const id of await links.folders()) if (!Object.hasOwn(recorded, id)) await removeFiles(links.at(id));
    return { recorded: Object.keys(recorded).length > 0 ? recorded : undefined, committed };
  }

  /** Brings the whole index to the snapshot. Returns what kept it from that, if anything did. */
  async #compare(index: LinkIndex): Promise<string | undefined> {
    const compare = async (base: Snapshot | undefined): Promise<undefined> => {
      if (!base) await removeFiles(index.lake.storage);
      await this.#write(index, base, async (merge) => {
        await merge.upsert(index.reader.rows());
        await merge.deleteUnmatched();
      });
    };
    const build = async (): Promise<undefined> =>
      compare(await index.recorded()).catch((error) => {
        if (!hasCode(error, "DAMAGED_FILE")) throw error;
        return compare(undefined);
      });
    // An expression may fail on a row that only a join keeps out of the query.
    return index.reader.connection.savepoint(build).catch((error) => {
      if (!reconcileRecovers("lookup", error)) throw error;
      return messageOf(error);
    });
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
