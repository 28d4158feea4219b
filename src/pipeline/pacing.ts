/** Spaces out the commits of tables that cost a watch too much. Times are milliseconds on a clock that never goes back. */
import { formatBytes, HOUR, SECOND } from "../units.js";
import type { TableReport } from "./report.js";

/** A table that is read whole turn after turn then rests a second for every so many rows. */
const ROWS_PER_SECOND = 1000;
const FEWEST_PACED_ROWS = 10_000;

/** A table's bucket of dead bytes, which fills at the budget's rate and holds an hour's worth. */
interface Account {
  credit: number;
  at: number;
  wasReconciled: boolean;
}

export class Pacing {
  readonly #budget: number | "off";
  readonly #intervalMs: number;
  readonly #accounts = new Map<string, Account>();

  /** `budget` is in bytes an hour, for each table. */
  constructor(budget: number | "off", intervalMs: number) {
    this.#budget = budget;
    this.#intervalMs = intervalMs;
  }

  /** Charges a table for its turn. Returns how long it must now rest and why, if it must. */
  charge(
    now: number,
    { name, strategy, fetched, dead_bytes, reason, remedy }: TableReport,
  ): { ms: number; message: string } | undefined {
    const budget = this.#budget;
    const known = this.#accounts.get(name);
    if (budget === "off" || (dead_bytes === 0 && fetched === 0)) return undefined;
    const perMs = budget / HOUR;
    const saved = known ? Math.min(budget, known.credit + (now - known.at) * perMs) : budget;
    // Rounds spend whatever they need. Debt beyond two of them is forgiven, or it would outlast the rush.
    const credit = Math.max(saved - dead_bytes, -2 * perMs * this.#intervalMs);
    const wasReconciled = strategy === "reconcile";
    const rereads = wasReconciled && known?.wasReconciled && fetched >= FEWEST_PACED_ROWS;
    const restMs = Math.max(
      credit < 0 && dead_bytes > 0 ? -credit / perMs : 0,
      rereads ? (fetched / ROWS_PER_SECOND) * SECOND : 0,
    );
    this.#accounts.set(name, { credit, at: now, wasReconciled });
    if (restMs === 0) return undefined;
    const message = rereads
      ? `it is read whole at each change, since ${reason}${remedy ? `. ${remedy}` : ""}`
      : `it leaves more than its rewrite_budget of ${formatBytes(budget)} of dead data an hour. ` +
        "Set deletion_vectors: true for it, which rewrites far less, or raise the budget.";
    return { ms: restMs, message: `the watch spaces out the commits of table ${name}: ${message}` };
  }
}
