/**
 * A first load's last step. The staged files hold each row as it was at some moment after the slot's position, so they
 * differ from the run's snapshot only in keys that the slot names. Merging those makes version 0 equal that snapshot.
 */
import type { Action } from "../../delta/log/actions.js";
import { liveRows } from "../../delta/log/row-count.js";
import { Snapshot } from "../../delta/log/snapshot.js";
import { definingActions } from "../../delta/schema/definition.js";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import { ManifestStore, type StagedFiles } from "../../pipeline/manifest.js";
import type { Pipeline } from "../../pipeline/pipeline.js";
import { parseLsn } from "../../postgres/lsn.js";
import { Replacements } from "../../query/replacements.js";
import type { Observation, ObservedTable } from "../observe.js";
import { chooseStrategy, type Decision, fallback } from "../strategy.js";
import { type WriteContext, type WrittenTable, writeTable } from "../write.js";

/** The transaction that it returns creates the table. If it fails, the staged files stay as they are. */
export async function finishLoad(
  observed: ObservedTable,
  { receipts, definition, fetched }: StagedFiles,
  seen: Observation,
  context: WriteContext,
): Promise<WrittenTable> {
  assertSeesAllRanges(seen, receipts);
  // Version 0 is all inserts, which readers of the change feed derive from its files.
  const table = {
    ...observed,
    lakeStatus: { exists: true },
    definition: { ...observed.definition, changeFeed: false },
  };
  const files = receipts.flatMap((receipt) => receipt.files.map((add): Action => ({ add })));
  const staged = new Snapshot(-1, [definingActions(undefined, { ...definition, changeFeed: false }), files]);
  const write = (decision: Decision): Promise<WrittenTable> => {
    const { strategy, reason } = decision;
    if (reason)
      context.runtime.logger?.info(`Comparing the staged rows of ${table.config.name} with the source: ${reason}.`);
    // An incremental merge may assume that the table holds nothing newer than its position.
    const merging: Decision = strategy === "incremental" ? { strategy: "initial" } : decision;
    return writeTable(table, staged, merging, { ...context, request: {} }).catch((error) => {
      const next = fallback(table.config, decision, error);
      if (!next) throw error;
      return write(next);
    });
  };
  const written = await write(chooseStrategy(table, seen.snapshot.mvcc));

  const { transaction, merge } = written;
  const loaded = staged.apply(transaction.actions);
  const merged = loaded.apply(definingActions(loaded, observed.definition));
  const adds = merged.files.map((add): Action => ({ add }));
  transaction.createTable([{ protocol: merged.protocol }, { metaData: merged.metadata }, ...adds]);
  Object.assign(merge.counts, { inserted: liveRows(merged), updated: 0, deleted: 0, unchanged: 0 });
  const replacements = new Replacements(table.config, []);
  for (const { replaced } of receipts) replacements.include(replaced);
  const warnings = written.decision.strategy === "reconcile" ? [] : replacements.warnings();
  return {
    ...written,
    decision: { strategy: "initial" },
    fetched: fetched + written.fetched,
    warnings: [...warnings, ...written.warnings],
  };
}

/** After the commit. What a failure leaves here goes with the next vacuum. */
export async function removeLoad(
  { lake, config, runtime }: Pipeline,
  { config: { name } }: ObservedTable,
): Promise<void> {
  await new ManifestStore(lake, config.source.slot, name).remove().catch((error) => {
    runtime.logger?.warn(`table ${name} is loaded, but its unused staged files were not removed: ${messageOf(error)}`);
  });
}

/**
 * A replica shows a commit as soon as it is replayed, which can be before the primary does. The snapshot would then
 * miss a change that a range holds. Any commit that it misses lies after `confirmable`.
 */
function assertSeesAllRanges({ confirmable, snapshot }: Observation, receipts: StagedFiles["receipts"]): void {
  const isAhead = receipts.some(({ replayed }) => replayed && parseLsn(replayed) >= confirmable);
  if (!isAhead || confirmable >= snapshot.position) return;
  throw new Pg2DeltaError("SOURCE_CHANGED", "the replica may have shown a commit that the primary does not show yet", {
    remedy: "Run again once the primary's synchronous standbys answer. The staged ranges are kept.",
  });
}
