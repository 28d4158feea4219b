/** A table's next version: written by its plan, or by a safer one if that fails, and then committed. */

import type { Snapshot } from "../delta/log/snapshot.js";
import { describeMerge } from "../delta/merge/merge.js";
import { assertLocksHeld } from "../postgres/locks.js";
import type { Lsn } from "../postgres/lsn.js";
import { formatLsn } from "../postgres/lsn.js";
import { addCosts, type Cost } from "../postgres/meter.js";
import type { RecordedLinks } from "../state/state.js";
import type { Context } from "../tables/context.js";
import { propertiesDigest } from "../tables/definition.js";
import { fenceParameters } from "./append.js";
import { describeDecision } from "./decide.js";
import type { WriteOptions, WrittenTable } from "./execute.js";
import { execute } from "./execute.js";
import type { CommittedLink } from "./links.js";
import type { LoadedTable } from "./plan.js";
import { withFallback } from "./plan.js";
import { asFirstVersion, assertSeesAllRanges } from "./staged.js";

export interface CommittedTable {
  snapshot: Snapshot;
  /** Whether its rows or its columns changed. */
  changed: boolean;
  links: RecordedLinks | undefined;
  committedLinks: CommittedLink[];
}

/** `lsn` is the position that the version will reflect. */
export async function writeTable(
  context: Context,
  table: LoadedTable,
  lsn: Lsn,
  options: WriteOptions,
): Promise<WrittenTable> {
  const { phase, config, definition } = table;
  if (phase.kind !== "loading" || !phase.staged)
    return withFallback(table, options, (decision) => execute(context, table, decision, options));

  assertSeesAllRanges(phase.staged, options.snapshot, lsn);
  // Version 0 is all inserts, which readers of the change feed derive from its files.
  const unfed = { ...table, definition: { ...definition, changeFeed: false } };
  const written = await withFallback(unfed, options, (decision) => {
    const { reason } = decision.reason ?? {};
    if (reason) context.runtime.logger?.info(`Comparing the staged rows of ${config.name} with the source: ${reason}.`);
    return execute(context, unfed, decision, options);
  });
  return asFirstVersion(table, phase.staged, written);
}

/** A table that needs no new version stays as it is. */
export async function commitTable(
  context: Context,
  table: LoadedTable,
  written: WrittenTable,
  lsn: Lsn,
): Promise<CommittedTable> {
  const { runtime } = context;
  const { config, definition, saved, lake } = table;
  const { base, actions } = written.transaction;
  let snapshot = base && actions.length === 0 ? base : await commitVersion(context, table, written, lsn);
  const reshaped = snapshot.metadata.schemaString !== base?.metadata.schemaString;
  if (saved?.properties !== propertiesDigest(config, definition.comments)) {
    const { heal } = await import("../delta/maintenance/heal.js");
    snapshot = await heal(lake.storage, snapshot, definition.fileSize, runtime);
  }
  const { recorded: links, committed: committedLinks } = await written.links.commit(runtime);
  return { snapshot, changed: reshaped || actions.some(({ add, remove }) => add ?? remove), links, committedLinks };
}

async function commitVersion(
  { connection, config, runtime }: Context,
  table: LoadedTable,
  { transaction, counts, decision, snapshot }: WrittenTable,
  lsn: Lsn,
): Promise<Snapshot> {
  await assertLocksHeld(connection).catch(async (error) => {
    await transaction.discard();
    throw error;
  });
  transaction.add({ txn: { appId: `pg2delta:${config.source.slot}`, version: lsn, lastUpdated: Date.now() } });
  const { strategy, reason } = describeDecision(table, decision);
  const merge = describeMerge(counts, {
    strategy,
    ...(reason && { reason }),
    lsn: formatLsn(lsn),
    ...fenceParameters(table, decision, snapshot),
  });
  const { rows, ms } = costOfVersion(table);
  const operationMetrics = { ...merge.operationMetrics, source_rows: String(rows), source_ms: String(ms) };
  return transaction.commit({ ...merge, operationMetrics }, runtime);
}

/** With that of its staged ranges, whichever run or machine read them. */
export function costOfVersion({ meter, phase }: LoadedTable): Cost {
  const receipts = (phase.kind === "loading" && phase.staged?.receipts) || [];
  return receipts.reduce((sum, { cost }) => addCosts(sum, cost), meter.cost);
}
