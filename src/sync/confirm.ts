/** How far the slot may move after a run, as a pure function of how the tables fared. */
import type { TableState } from "../pipeline/state.js";
import { type Lsn, parseLsn } from "../postgres/lsn.js";
import type { Slot } from "../postgres/slot.js";
import { formatBytes } from "../units.js";

export interface ConfirmFacts {
  slot: Pick<Slot, "confirmed" | "retainedBytes">;
  /** The position that the tables which succeeded have reached. */
  confirmable: Lsn;
  anySucceeded: boolean;
  /** The tables that follow the slot and failed, each with its state. */
  failing: Map<string, TableState | undefined>;
  /** Those that a watch left out for now. The slot always waits for these. */
  resting?: Map<string, TableState | undefined>;
  serverStartedAt: string;
  /** `alerts.retained_wal`. */
  retainedLimit: number;
}

export interface Confirmation {
  /** Undefined to leave the slot where it is. */
  position: Lsn | undefined;
  /** The tables that the slot no longer serves, each with why it must be reconciled. Record them before confirming. */
  owed: { name: string; reason: string; overLimit: boolean }[];
}

/** The slot waits for a table that failed, until it retains more than the limit: then the server's disk matters more. */
export function confirmation(facts: ConfirmFacts): Confirmation {
  const { slot, failing } = facts;
  const overLimit = slot.retainedBytes > facts.retainedLimit;
  const owed: Confirmation["owed"] = [];
  if (!overLimit && !facts.anySucceeded) return { position: undefined, owed };
  let position = facts.confirmable;
  for (const [name, saved] of [...failing, ...(facts.resting ?? [])]) {
    if (!saved || saved.owed) continue;
    const needed = parseLsn(saved.lsn);
    // The server may have been restored from a backup. A slot that is behind the table is the only sign of that, and
    // confirming would erase it.
    if (needed > slot.confirmed && saved.serverStartedAt !== facts.serverStartedAt) {
      const reason = "the server restarted while the table was failing, and the slot was behind it";
      owed.push({ name, reason, overLimit: false });
    } else if (needed >= slot.confirmed && needed < position) {
      const reason = `it kept failing, and the slot moved on once it retained ${formatBytes(slot.retainedBytes)} of WAL`;
      if (overLimit && failing.has(name)) owed.push({ name, reason, overLimit });
      else position = needed;
    }
  }
  return { position, owed };
}
