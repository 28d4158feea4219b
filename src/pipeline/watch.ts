/** Takes turns for as long as it is asked to: when something is committed, and when the pipeline has work due. */

import type { Config } from "../config/schema.js";
import { asPg2DeltaError, Pg2DeltaError } from "../errors.js";
import type { Connection } from "../postgres/connection.js";
import { recoveryOf } from "../tables/recovery.js";
import { formatDuration, MINUTE, SECOND } from "../units.js";
import type { TurnOptions } from "./pipeline.js";
import { Pipeline } from "./pipeline.js";
import type { RunOutcome } from "./report.js";
import { changedRows, outcomeOf, SyncError } from "./report.js";
import type { PacedTable } from "./schedule.js";
import { Timing } from "./schedule.js";
import type { PipelineOptions } from "./session.js";

/** Work that is cut short can cost a reconcile. Docker waits ten seconds before it kills. */
const GRACE_MS = 8 * SECOND;
const POLL_TIMEOUT_MS = 30 * SECOND;
/** How long a turn waits for slow work on one table before it leaves that as a job. */
const PATIENCE_MS = SECOND;
/** Between the starts of two turns, so that commits are batched; and after a turn, if another command wants the lock. */
const SPACING_MS = 100;
/** Commits come in spells. So a poll waits only this part of the time since the last change, within its limits. */
const POLL_SHARE = 1 / 100;
const SOONEST_POLL_MS = 10;
/** Between turns that keep finding nothing, as when only other tables or databases are busy. */
const EMPTY_REST_MS = SECOND;
/** Such turns take at most one part in this many of the time. With many tables, a probe of the slot fills the gaps. */
const EMPTY_TURN_SHARE = 50;
const LONGEST_PROBING_MS = 15 * SECOND;
const LONGEST_BACKOFF_MS = 30 * SECOND;

export interface WatchLoopOptions extends PipelineOptions, Pick<TurnOptions, "onWork"> {
  /** How often to ask whether anything was committed; 200 by default, and more often soon after a change. */
  pollMs?: number;
  /** How often every table is synced, commits or not; a minute by default. */
  intervalMs?: number;
  /** As for `sync`, until each table has been synced once. */
  adopt?: boolean;
  /** Called after each turn, and after each failure to connect. */
  onRun?: (outcome: WatchedRun) => void;
  /** Called when a poll finds that no table has changed since the last turn began. */
  onQuiet?: () => void;
}

export interface WatchedRun extends RunOutcome {
  /** The watch is about to end with this run's error. */
  fatal: boolean;
  /** The tables that now rest for a while, since they cost too much. */
  paced: PacedTable[];
}

/**
 * Syncs whenever something is committed, until `signal` fires; work under way then gets a few seconds to end.
 * Failures are retried with back-off. Only a fault in the set-up, found before a first turn has ended, is thrown.
 */
export async function watchLoop(config: Config, options: WatchLoopOptions = {}): Promise<void> {
  const { signal, intervalMs = MINUTE } = options;
  const cut = new AbortController();
  let grace: NodeJS.Timeout | undefined;
  const beginGrace = (): void => {
    grace = setTimeout(() => cut.abort(), GRACE_MS);
  };
  const pipeline = await Pipeline.open(config, { ...options, signal: cut.signal, intervalMs, patienceMs: PATIENCE_MS });
  const watcher = new Watcher(pipeline, config, options, cut.signal);
  signal?.addEventListener("abort", beginGrace);
  try {
    while (!signal?.aborted) await pipeline.rest(await watcher.step(), signal);
    await watcher.finish();
  } finally {
    signal?.removeEventListener("abort", beginGrace);
    clearTimeout(grace);
    if (pipeline.isBusy) cut.abort();
    await pipeline.close();
  }
}

/** One step of a watch at a time. */
export class Watcher {
  readonly #pipeline: Pipeline;
  readonly #config: Config;
  readonly #options: WatchLoopOptions;
  readonly #cut: AbortSignal | undefined;
  /** Of turns that fail as a whole. */
  readonly #timing = new Timing();
  /** `commits` as it was before the last turn began, and `settings` when the connection did. */
  #seen: Partial<Poll> = {};
  #started = false;
  #emptyTurns = 0;
  #probeUntil = Number.NEGATIVE_INFINITY;
  #changedAt = Number.NEGATIVE_INFINITY;

  /** `cut` ends the work under way. */
  constructor(pipeline: Pipeline, config: Config, options: WatchLoopOptions, cut?: AbortSignal) {
    this.#pipeline = pipeline;
    this.#config = config;
    this.#options = options;
    this.#cut = cut;
  }

  /** Polls, and takes a turn if one is due. Returns how long to wait before the next step. */
  async step(): Promise<number> {
    const pipeline = this.#pipeline;
    const { pollMs = 200, signal, onQuiet } = this.#options;
    const began = pipeline.now();
    let commits: string;
    try {
      commits = await this.#poll();
    } catch (error) {
      return this.#conclude({ error: asPg2DeltaError(error), durationMs: pipeline.now() - began }, false);
    }
    const isDue = pipeline.isDue || this.#timing.failure !== undefined;
    if (commits === this.#seen.commits) {
      onQuiet?.();
      if (!isDue) await pipeline.warmUp();
    }
    if (signal?.aborted || !(isDue || (commits !== this.#seen.commits && pipeline.followsCommits)))
      return Math.min(pollMs, Math.max(SOONEST_POLL_MS, Math.round(POLL_SHARE * (began - this.#changedAt))));
    // If the probe fails, the turn says why.
    if (!isDue && began < this.#probeUntil && !(await pipeline.mayHaveChanges().catch(() => true))) {
      onQuiet?.();
      return EMPTY_REST_MS;
    }
    this.#seen.commits = commits;
    const outcome = await outcomeOf(async () => {
      await pipeline.turn();
      return pipeline.conclude(await pipeline.report());
    });
    // After an unknown failure the connection may hold a transaction, or lead to a server that is no longer the primary.
    if (!outcome.report) await this.#disconnect();
    const restMs = this.#conclude(outcome, !isDue, began);
    return restMs < SPACING_MS && (await pipeline.isInTheWay()) ? SPACING_MS : restMs;
  }

  /** Waits for the work under way. */
  async finish(): Promise<void> {
    const pipeline = this.#pipeline;
    if (pipeline.hasJobs)
      this.#conclude(await outcomeOf(async () => pipeline.conclude(await pipeline.finishJobs())), false);
    await pipeline.finishHook();
  }

  /** A connection that was cut between turns is replaced at once, and no turn has failed. */
  async #poll(): Promise<string> {
    const pipeline = this.#pipeline;
    if (this.#seen.settings !== undefined) {
      try {
        const { commits, settings } = await pollServer(await pipeline.connection());
        if (settings === this.#seen.settings || pipeline.hasJobs) return commits;
      } catch (error) {
        this.#cut?.throwIfAborted();
        this.#options.logger?.info(`Reconnecting: ${asPg2DeltaError(error).message}`);
      }
    }
    await this.#disconnect();
    const { commits, settings } = await pollServer(await pipeline.connection());
    this.#seen = { settings };
    return commits;
  }

  #disconnect(): Promise<void> {
    this.#seen = {};
    return this.#pipeline.disconnect();
  }

  #conclude(outcome: RunOutcome, wasForCommit: boolean, began = 0): number {
    if (this.#cut?.aborted) return 0;
    const { report, error } = outcome;
    const { schedule, now } = this.#pipeline;
    const fault = this.#started ? undefined : this.#faultIn(outcome);
    this.#options.onRun?.({ ...outcome, fatal: fault !== undefined, paced: schedule.takePaced() });
    if (fault) throw fault;
    if (!report) {
      schedule.failed(now(), this.#timing, error as Pg2DeltaError, LONGEST_BACKOFF_MS);
      const restMs = this.#timing.dueAt - now();
      this.#options.logger?.debug(`trying again in ${formatDuration(restMs)}`);
      return restMs;
    }
    this.#started = true;
    schedule.succeeded(now(), this.#timing);
    const hasChanged = report.tables.some((table) => changedRows(table) > 0);
    if (hasChanged) this.#changedAt = now();
    if (!wasForCommit) return SPACING_MS;
    // One empty turn is usual: a turn may commit, to make the server flush its WAL.
    this.#emptyTurns = hasChanged ? 0 : this.#emptyTurns + 1;
    const isQuiet = this.#emptyTurns > 1;
    this.#probeUntil = now() + (isQuiet ? Math.min(LONGEST_PROBING_MS, EMPTY_TURN_SHARE * outcome.durationMs) : 0);
    return isQuiet ? EMPTY_REST_MS : Math.max(0, began + SPACING_MS - now());
  }

  /** Whoever creates a table in a mirrored schema must not be able to keep the watch from starting. */
  #faultIn({ report, error }: RunOutcome): Pg2DeltaError | undefined {
    const needsSetUp = (failure: unknown): boolean => recoveryOf(failure) === "fix the set-up";
    const failures = error instanceof SyncError ? error.failures : error ? [error] : [];
    const listed = new Set(this.#config.tables.map(({ name }) => name));
    const excused = report?.tables.flatMap(({ name, error }) => (listed.has(name) ? [] : (error?.message ?? [])));
    const fault = failures.find((failure) => needsSetUp(failure) && !excused?.includes(failure.message));
    return fault && needsSetUp(error) ? error : fault;
  }
}

interface Poll {
  /**
   * Changes whenever a transaction that wrote ends. Unlike the WAL position, it stands still through checkpoints and
   * vacuums, and it moves when a commit becomes visible, which a synchronous standby can delay past its WAL.
   */
  commits: string;
  /** Changes with the settings of the server, the database or the role, such as the time zone. Only a new session gets them. */
  settings: string;
}

async function pollServer(connection: Connection): Promise<Poll> {
  const giveUp = (): void => {
    const message = `${connection.label} did not answer in ${formatDuration(POLL_TIMEOUT_MS)}`;
    connection.destroy(
      new Pg2DeltaError("CONNECTION_FAILED", message, { remedy: "Check the server and the network." }),
    );
  };
  const timer = setTimeout(giveUp, POLL_TIMEOUT_MS);
  try {
    const [poll] = await connection.prepared<Poll>(`
      select pg_current_snapshot()::text as commits, concat(pg_conf_load_time(), array(
          select setconfig::text from pg_db_role_setting
          where setdatabase in (0, (select oid from pg_database where datname = current_database()))
            and setrole in (0, quote_ident(session_user)::regrole) order by 1)) as settings`);
    return poll;
  } finally {
    clearTimeout(timer);
  }
}
