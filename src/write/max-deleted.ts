import type { Merge } from "../delta/merge/merge.js";
import { currentRows } from "../delta/schema/keep.js";
import type { Loss } from "../state/state.js";
import { holdFor } from "../tables/hold.js";
import type { LoadedTable } from "./plan.js";

/** Call it after every step, and before the merge rewrites any file. A row that `keep` closes counts as lost. */
export async function assertFewDeletes(
  { config, request, phase, base }: LoadedTable,
  merge: Merge,
  onHeld?: (loss: Loss) => Promise<void>,
): Promise<void> {
  // No reader has seen a first load's staged rows.
  if (!config.max_deleted || request.allowDeletes || phase.kind !== "following" || !base) return;
  const loss = { lost: merge.lostRows, rows: currentRows(base) };
  const hold = holdFor(config, loss);
  if (!hold) return;
  await onHeld?.(loss);
  throw hold;
}
