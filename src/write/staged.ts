/**
 * A first load's last step. The staged files hold each row as it was at some moment after the load's position, so they
 * differ from the turn's snapshot only in keys that the slot names. Merging those makes version 0 equal that snapshot.
 */

import type { Action } from "../delta/log/actions.js";
import { liveRows } from "../delta/log/row-count.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { definingActions } from "../delta/schema/definition.js";
import { Pg2DeltaError } from "../errors.js";
import type { Lsn } from "../postgres/lsn.js";
import { parseLsn } from "../postgres/lsn.js";
import type { SharedSnapshot } from "../postgres/shared-snapshot.js";
import { Replacements } from "../query/replacements.js";
import type { StagedFiles } from "../state/manifest.js";
import type { PreparedTable } from "../tables/prepare.js";
import type { WrittenTable } from "./execute.js";

/** Makes the merge into the staged files a transaction that creates the table. */
export function asFirstVersion(
  { config, analysis, definition }: PreparedTable,
  { receipts }: StagedFiles,
  written: WrittenTable,
): WrittenTable {
  const { transaction, decision } = written;
  const loaded = (transaction.base as Snapshot).apply(transaction.actions);
  const merged = loaded.apply(definingActions(loaded, definition));
  const adds = merged.files.map((add): Action => ({ add }));
  transaction.createTable([{ protocol: merged.protocol }, { metaData: merged.metadata }, ...adds]);
  const replacements = new Replacements(config, analysis);
  // A comparison has met every replaced value again.
  for (const { replaced } of decision.steps.includes("all") ? [] : receipts) replacements.include(replaced);
  const counts = { inserted: liveRows(merged), updated: 0, deleted: 0, unchanged: 0 };
  return { ...written, counts, warnings: [...replacements.warnings(), ...written.warnings] };
}

/**
 * A replica shows a commit as soon as it is replayed, which can be before the primary does. The snapshot would then
 * miss a change that a range holds. Any commit that it misses lies after `confirmable`. A standby's misses none.
 */
export function assertSeesAllRanges({ receipts }: StagedFiles, snapshot: SharedSnapshot, confirmable: Lsn): void {
  const isAhead = receipts.some(({ replayed }) => replayed && parseLsn(replayed) >= confirmable);
  if (!isAhead || snapshot.replica?.standby || confirmable >= snapshot.position) return;
  throw new Pg2DeltaError("SOURCE_CHANGED", "the replica may have shown a commit that the primary does not show yet", {
    remedy: "Run again once the primary's synchronous standbys answer. The staged ranges are kept.",
  });
}
