/** When each table is next due. Every retry is decided here. Times are milliseconds on a clock that never goes back. */

import type { Config } from "../config/schema.js";
import { hasCode, type Pg2DeltaError } from "../errors.js";
import { recoveryOf } from "../tables/recovery.js";
import { type Duration, MINUTE, parseDuration, SECOND } from "../units.js";
import { Pacing } from "./pacing.js";
import type { TableReport } from "./report.js";

/** How often in a row DDL or another writer may get in a table's way before that counts as a failure. */
const MOST_LOSSES = 5;
/** After the first loss; it doubles with each, to outlast a migration of several steps. */
const FIRST_PAUSE_MS = 100;
const LONGEST_BACKOFF_MS = 5 * MINUTE;
/** A table that `max_deleted` holds mostly waits for a person, and each attempt may read all of it. */
const FIRST_HELD_MS = 10 * SECOND;
const NEVER = Number.POSITIVE_INFINITY;

/** When a table, `on_change` or a whole turn may next be tried. */
export class Timing {
  dueAt = Number.NEGATIVE_INFINITY;
  /** With `sync_every`: no round makes it due before this. */
  spacedUntil = Number.NEGATIVE_INFINITY;
  /** It has work that no commit will announce, and so calls for a turn once it is due. */
  behind = true;
  /** A round has begun, or its `sync_every` has ended, since it last succeeded. */
  isScheduled = true;
  /** Until it succeeds. */
  failure: Pg2DeltaError | undefined;
  failures = 0;
  /** Attempts in a row that something got in the way of. */
  losses = 0;
}

export interface PacedTable {
  name: string;
  /** Why, and what would avoid it. */
  message: string;
}

/** A watch takes every table at each interval, a _round_. A `sync` is a single round, which retries only losses. */
export class Schedule {
  readonly #intervalMs: number | undefined;
  readonly #pacing: Pacing | undefined;
  #nextRound = Number.NEGATIVE_INFINITY;
  /** Every `sync_every` counts from here, so that tables whose periods divide each other meet at one snapshot. */
  #firstRound: number | undefined;
  #paced: PacedTable[] = [];

  /** With no `intervalMs`, it is that of a `sync`. */
  constructor({ tables, schemas, defaults, unionEntries, rewrite_budget }: Config, intervalMs?: number) {
    if (intervalMs === undefined) return;
    // A table whose age counts from the last sync stays fresh while nothing happens.
    const every = tables.map(({ freshness, sync_every }) => (sync_every ? undefined : freshness?.every));
    const discovered = [...schemas.map(({ settings }) => settings), ...unionEntries.values()];
    for (const { freshness, sync_every } of discovered.map((settings) => ({ ...defaults, ...settings })))
      if (freshness && !sync_every) every.push(parseDuration(String(freshness.every)));
    const halves = every.flatMap((period) => (period ? Math.max(SECOND, period.ms / 2) : []));
    this.#intervalMs = Math.min(intervalMs, ...halves);
    this.#pacing = new Pacing(rewrite_budget, this.#intervalMs);
  }

  get repeats(): boolean {
    return this.#intervalMs !== undefined;
  }

  isRoundDue(now: number): boolean {
    return now >= this.#nextRound;
  }

  /** Ends every rest, but no back-off and no `sync_every`. */
  beginRound(now: number, tables: Timing[]): void {
    this.#firstRound ??= now;
    for (const table of tables)
      if (!table.failure)
        Object.assign(table, { dueAt: Math.max(now, table.spacedUntil), behind: true, isScheduled: true });
  }

  endRound(now: number): void {
    this.#nextRound = now + (this.#intervalMs ?? NEVER);
  }

  /**
   * A table waits for the end of its `sync_every`, or else for the next round if it is read again whatever the slot
   * says. One that costs too much rests.
   */
  succeeded(now: number, timing: Timing, report?: TableReport, every?: Duration): void {
    const rest = report && !report.unfollowed ? this.#pacing?.charge(now, report) : undefined;
    if (report && rest) this.#paced.push({ name: report.name, message: rest.message });
    const dueAt = report?.unfollowed ? NEVER : now + (rest?.ms ?? 0);
    Object.assign(timing, new Timing(), { dueAt, behind: rest !== undefined, isScheduled: every !== undefined });
    if (!every || !this.repeats) return;
    const spacedUntil = now + every.ms - ((now - (this.#firstRound ?? now)) % every.ms);
    Object.assign(timing, { spacedUntil, dueAt: Math.max(spacedUntil, now + (rest?.ms ?? 0)), behind: true });
  }

  /** Returns whether it counts as a failure. If not, it is only tried again soon, from a new snapshot. */
  failed(now: number, timing: Timing, error: Pg2DeltaError, longestMs = LONGEST_BACKOFF_MS): boolean {
    timing.behind = true;
    if (recoveryOf(error) === "new snapshot" && ++timing.losses < MOST_LOSSES) {
      timing.dueAt = now + FIRST_PAUSE_MS * 2 ** (timing.losses - 1);
      return false;
    }
    const firstMs = hasCode(error, "TOO_MANY_DELETES") ? FIRST_HELD_MS : SECOND;
    const dueAt = this.repeats ? now + Math.min(longestMs, firstMs * 2 ** timing.failures) : NEVER;
    Object.assign(timing, { dueAt, failure: error, failures: timing.failures + 1, losses: 0 });
    return true;
  }

  /** The tables that were made to rest since the last call. */
  takePaced(): PacedTable[] {
    return this.#paced.splice(0);
  }
}
