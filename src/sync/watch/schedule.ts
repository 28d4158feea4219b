/** When a watch runs, and what each run leaves out. Times are milliseconds on a clock that never goes back. */
import type { Config } from "../../config/schema.js";
import { Pg2DeltaError } from "../../errors.js";
import { MINUTE, parseDuration, SECOND } from "../../units.js";
import type { Omissions } from "../observe.js";
import { changedRows, type RunOutcome, SyncError, type SyncReport } from "../report.js";
import { type PacedTable, Pacing } from "./pacing.js";

/** Between any two runs, so that commits are batched and another command can take the slot's lock. */
const REST_MS = 100;
/** Between runs that keep finding nothing, as when only other tables or databases are busy. */
export const EMPTY_REST_MS = SECOND;
/** Such runs take at most one part in this many of the time. With many tables, a probe of the slot fills the gaps. */
const EMPTY_RUN_SHARE = 50;
const LONGEST_PROBING_MS = 15 * SECOND;
/** No table rests once the slot retains this share of `alerts.retained_wal`. */
const WAL_SHARE = 0.8;
const LONGEST_RUN_BACKOFF_MS = 30 * SECOND;
const LONGEST_PART_BACKOFF_MS = 5 * MINUTE;

interface Backoff {
  error: Pg2DeltaError;
  failures: number;
  until: number;
}

export interface PlannedRun extends Omissions {
  cause: "interval" | "commit" | "retry";
  /** The run is worth making only if the slot holds a change for it. */
  probeFirst?: boolean;
  /** `on_change` is not run, and counts as having failed in this way again. */
  failingHook?: Pg2DeltaError;
}

export class Schedule {
  /** The tables that the last runs had. Discovery adds and removes some. */
  #names: string[];
  readonly #intervalMs: number;
  /** The tables that are read again on every run, whatever the slot says. They wait for the interval. */
  readonly #unfollowed = new Set<string>();
  readonly #tables = new Map<string, Backoff>();
  #hook: Backoff | undefined;
  /** Of runs that failed as a whole. */
  #run: Backoff | undefined;
  #emptyRuns = 0;
  #probeUntil = Number.NEGATIVE_INFINITY;
  readonly #pacing: Pacing;
  readonly #walLimit: number;
  #walIsHigh = false;
  /** The tables that the last run left resting, which may have changes waiting. */
  #rested = new Set<string>();
  /** The tables that the last run made rest. */
  paced: PacedTable[] = [];
  #nextInterval = Number.NEGATIVE_INFINITY;

  constructor({ tables, schemas, defaults, rewrite_budget, alerts }: Config, intervalMs: number) {
    this.#names = tables.map(({ name }) => name);
    // A table whose age counts from the last sync stays fresh while nothing happens.
    const every = tables.map(({ freshness }) => freshness?.every);
    if (schemas.length > 0 && defaults.freshness) every.push(parseDuration(String(defaults.freshness.every)));
    const halves = every.flatMap((period) => (period ? Math.max(SECOND, period.ms / 2) : []));
    this.#intervalMs = Math.min(intervalMs, ...halves);
    this.#pacing = new Pacing(rewrite_budget, this.#intervalMs);
    this.#walLimit = WAL_SHARE * alerts.retained_wal;
  }

  /** The run that is due, if any. `committed`: a transaction has ended since the last one began. */
  due(now: number, committed: boolean): PlannedRun | undefined {
    const waiting = (backoff: Backoff | undefined): boolean => backoff !== undefined && now < backoff.until;
    const failing = new Map([...this.#tables].flatMap(([name, each]) => (waiting(each) ? [[name, each.error]] : [])));
    const held = { failing, failingHook: waiting(this.#hook) ? this.#hook?.error : undefined };
    if (now >= this.#nextInterval) return { cause: "interval", ...held };

    const deferred = new Set([...this.#unfollowed].filter((name) => !this.#tables.has(name)));
    const resting = this.#walIsHigh ? new Set<string>() : this.#pacing.resting(now);
    for (const name of resting) if (deferred.has(name) || this.#tables.has(name)) resting.delete(name);
    const hasRested = [...this.#rested].some((name) => !resting.has(name));
    if (this.#run || hasRested || failing.size < this.#tables.size || (this.#hook && !held.failingHook)) {
      return { cause: "retry", deferred, resting, ...held };
    }
    // Even if all rest, a run keeps an eye on the slot.
    const follows = this.#names.some((name) => !deferred.has(name) && !failing.has(name));
    return committed && follows
      ? { cause: "commit", deferred, resting, trustIdle: true, probeFirst: now < this.#probeUntil, ...held }
      : undefined;
  }

  /** Takes note of a run, or with no `plan` of a failure to begin one. Returns how long to rest. */
  record(now: number, plan: PlannedRun | undefined, { report, error, durationMs }: RunOutcome): number {
    this.paced = [];
    if (!report || !plan) {
      this.#run = backOff(this.#run, error as Pg2DeltaError, now, LONGEST_RUN_BACKOFF_MS);
      return this.#run.until - now;
    }
    this.#run = undefined;
    this.#recordTables(now, plan, report);
    this.#rested = plan.resting ?? new Set();
    this.#walIsHigh = (report.slot?.retained_bytes ?? 0) > this.#walLimit;
    this.paced = report.tables.flatMap((table) => (table.unfollowed ? [] : (this.#pacing.charge(now, table) ?? [])));
    if (!plan.failingHook) {
      const failed = error instanceof SyncError && error.failures.find(({ code }) => code === "HOOK_FAILED");
      this.#hook = failed ? backOff(this.#hook, failed, now, LONGEST_PART_BACKOFF_MS) : undefined;
    }
    if (plan.cause === "interval") this.#nextInterval = now + this.#intervalMs;
    if (plan.cause !== "commit") return REST_MS;
    // One empty run is usual: a run may commit, to make the server flush its WAL.
    this.#emptyRuns = report.tables.some((table) => changedRows(table) > 0) ? 0 : this.#emptyRuns + 1;
    this.#probeUntil = now + (this.#emptyRuns > 1 ? Math.min(LONGEST_PROBING_MS, EMPTY_RUN_SHARE * durationMs) : 0);
    return this.#emptyRuns > 1 ? EMPTY_REST_MS : REST_MS;
  }

  #recordTables(now: number, plan: PlannedRun, { tables }: SyncReport): void {
    const present = new Set([...tables.map(({ name }) => name), ...(plan.deferred ?? []), ...(plan.resting ?? [])]);
    for (const name of this.#names.filter((each) => !present.has(each))) {
      this.#tables.delete(name);
      this.#unfollowed.delete(name);
    }
    this.#names = [...present];
    for (const { name, error, unfollowed } of tables) {
      if (plan.failing?.has(name)) continue;
      if (error) {
        const failure = new Pg2DeltaError(error.code, error.message, { remedy: error.remedy });
        this.#tables.set(name, backOff(this.#tables.get(name), failure, now, LONGEST_PART_BACKOFF_MS));
        continue;
      }
      this.#tables.delete(name);
      if (unfollowed) this.#unfollowed.add(name);
      else this.#unfollowed.delete(name);
    }
  }
}

function backOff(earlier: Backoff | undefined, error: Pg2DeltaError, now: number, longestMs: number): Backoff {
  const failures = (earlier?.failures ?? 0) + 1;
  return { error, failures, until: now + Math.min(longestMs, SECOND * 2 ** (failures - 1)) };
}
