/**
 * A row is stamped when its transaction begins, and shows when that commits, by which time the watermark may have
 * passed it. But it is no older than the newest value that was seen before the transaction began. So a window table
 * remembers that value for each open transaction, and the next run reads from the least of them.
 */

import type { OpenTransactions } from "../postgres/open-transactions.js";
import type { LateBounds } from "../state/state.js";

/** The entry for every transaction that the run did not list. */
const UNLISTED = "unlisted";
/** The bound of a transaction that is older than the table. */
export const EARLIEST = Number.MIN_SAFE_INTEGER;

export function leastBound(bounds: LateBounds | undefined): number {
  return Math.min(...Object.values(bounds ?? {}));
}

/** What a state from before these bounds were kept can vouch for. */
export function boundsAt(watermark: number | undefined): LateBounds {
  return { [UNLISTED]: watermark ?? EARLIEST };
}

/** `newest` is the newest value at this run's snapshot. */
export function nextBounds(last: LateBounds, open: OpenTransactions, newest: number): LateBounds {
  const next = boundsAt(Math.max(EARLIEST, newest - 1000 * open.unlistedMs));
  const carry = (id: string, otherwise: number): void => {
    next[id] = last[id] ?? otherwise;
  };
  for (const id of open.running) carry(id, last[UNLISTED]);
  const wereRunning = Object.entries(last).flatMap(([id, bound]) => (id.startsWith("prepared") ? [] : bound));
  for (const xid of open.prepared) carry(`prepared ${xid}`, Math.min(...wereRunning));
  if (open.standby) {
    const { xmin, xmax } = open.standby;
    for (const id of [...Object.keys(last), `below ${xmax}`])
      if (xmin < Number(/^below (\d+)$/.exec(id)?.[1])) carry(id, last[UNLISTED]);
  }
  return next;
}
