/** How far the slot may move after a turn, as a pure function of how the tables fared. */

import type { Lsn } from "../postgres/lsn.js";
import { parseLsn } from "../postgres/lsn.js";
import type { Slot } from "../postgres/slot.js";
import type { Cursor } from "../state/state.js";
import { formatBytes } from "../units.js";

export interface ConfirmFacts {
  slot: Pick<Slot, "confirmed" | "retainedBytes">;
  /** The position that the tables which took part have reached. */
  confirmable: Lsn;
  /** Whether any table has, by a merge or by its backlog. */
  anyAdvanced: boolean;
  /** The tables that follow the slot and were not merged. A cursor includes the table's backlog. */
  waiting: {
    name: string;
    cursor: Pick<Cursor, "lsn" | "owed" | "serverStartedAt">;
    failing: boolean;
    held?: boolean;
  }[];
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

/**
 * The slot waits for a table that failed, until it retains more than the limit: then the server's disk matters more.
 * It does not wait for one that `max_deleted` holds, since that may last for days.
 */
export function confirmation(facts: ConfirmFacts): Confirmation {
  const { slot } = facts;
  const overLimit = slot.retainedBytes > facts.retainedLimit;
  const owed: Confirmation["owed"] = [];
  if (!overLimit && !facts.anyAdvanced && !facts.waiting.some(({ held }) => held)) return { position: undefined, owed };
  let position = facts.confirmable;
  for (const { name, cursor, failing, held } of facts.waiting) {
    if (cursor.owed) continue;
    const needed = parseLsn(cursor.lsn);
    // The server may have been restored from a backup. A slot that is behind the table is the only sign of that, and
    // confirming would erase it.
    if (needed > slot.confirmed && cursor.serverStartedAt !== facts.serverStartedAt) {
      const reason = "the server restarted while the table was waiting, and the slot was behind it";
      owed.push({ name, reason, overLimit: false });
    } else if (needed >= slot.confirmed && needed < position) {
      const reason = `it kept failing, and the slot moved on once it retained ${formatBytes(slot.retainedBytes)} of WAL`;
      if (held) owed.push({ name, reason: "the slot moved on while max_deleted held it", overLimit: false });
      else if (overLimit && failing) owed.push({ name, reason, overLimit });
      else position = needed;
    }
  }
  return { position, owed };
}
