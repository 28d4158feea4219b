/** A table's last phase: its files become a version. */
import type { Snapshot } from "../delta/log/snapshot.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { formatLsn, type Lsn } from "../postgres/lsn.js";
import type { WrittenTable } from "./write.js";

export interface CommittedTable {
  snapshot: Snapshot;
  /** Whether its rows or its columns changed. */
  changed: boolean;
}

/** `lsn` is the position that the version reflects. A table that needs no new version stays at `base`. */
export async function commitTable(
  { session, config, runtime }: Pipeline,
  base: Snapshot | undefined,
  { transaction, merge, decision }: WrittenTable,
  lsn: Lsn,
): Promise<CommittedTable> {
  if (base && transaction.actions.length === 0) return { snapshot: base, changed: false };
  // If the main connection is gone so is the lock, and another run may have begun.
  await session.main.query("select").catch(async (error) => {
    await transaction.discard();
    throw error;
  });
  transaction.add({ txn: { appId: `pg2delta:${config.source.slot}`, version: lsn, lastUpdated: Date.now() } });
  const { strategy, reason } = decision;
  const operation = merge.describe({ strategy, ...(reason && { reason }), lsn: formatLsn(lsn) });
  const snapshot = await transaction.commit(operation, runtime);
  const reshaped = snapshot.metadata.schemaString !== base?.metadata.schemaString;
  return { snapshot, changed: reshaped || transaction.actions.some(({ add, remove }) => add ?? remove) };
}
