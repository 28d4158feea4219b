/** watch/ repeats runs for as long as it is asked to: a loop that polls for commits, and its schedule. */

import { setTimeout as sleep } from "node:timers/promises";
import { mayHaveChanges } from "../../capture/peek.js";
import type { Config } from "../../config/schema.js";
import { asPg2DeltaError, Pg2DeltaError } from "../../errors.js";
import { exclusively, openSession, type PipelineOptions } from "../../pipeline/pipeline.js";
import { recoveryOf } from "../../pipeline/recovery.js";
import type { Connection } from "../../postgres/connection.js";
import type { Session } from "../../postgres/session.js";
import { formatDuration, MINUTE, SECOND } from "../../units.js";
import { runOn, type SyncOptions } from "../coordinator.js";
import { outcomeOf, type RunOutcome, SyncError } from "../report.js";
import type { PacedTable } from "./pacing.js";
import { EMPTY_REST_MS, Schedule } from "./schedule.js";

/** A run that is cut short can cost the next one a reconcile. Docker waits ten seconds before it kills. */
const GRACE_MS = 8 * SECOND;
const POLL_TIMEOUT_MS = 30 * SECOND;

export interface WatchLoopOptions extends PipelineOptions, Pick<SyncOptions, "onStage"> {
  /** How often to ask whether anything was committed; 200 by default. */
  pollMs?: number;
  /** How often every table is synced, commits or not; a minute by default. */
  intervalMs?: number;
  /** As for `sync`, in the first run only. */
  adopt?: boolean;
  /** Called after each run, and after each failure to connect. */
  onRun?: (outcome: WatchedRun) => void;
}

export interface WatchedRun extends RunOutcome {
  /** The watch is about to end with this run's error. */
  fatal: boolean;
  /** The tables that now rest for a while, since they cost too much. */
  paced: PacedTable[];
}

/**
 * Syncs whenever something is committed, until `signal` fires; a run under way then gets a few seconds to end.
 * Failures are retried with back-off. Only a fault in the set-up, found before a first run has ended, is thrown.
 */
export async function watchLoop(config: Config, options: WatchLoopOptions = {}): Promise<void> {
  const cut = new AbortController();
  let grace: NodeJS.Timeout | undefined;
  const beginGrace = (): void => {
    grace = setTimeout(() => cut.abort(), GRACE_MS);
  };
  options.signal?.addEventListener("abort", beginGrace);
  const watcher = new Watcher(config, options, cut.signal);
  try {
    while (!options.signal?.aborted) await pause(await watcher.step(), options.signal);
  } finally {
    options.signal?.removeEventListener("abort", beginGrace);
    await watcher.disconnect();
    clearTimeout(grace);
  }
}

/** Ends early, and quietly, when the signal fires. */
export function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => {});
}

class Watcher {
  readonly #config: Config;
  readonly #options: WatchLoopOptions;
  readonly #runOptions: SyncOptions;
  readonly #schedule: Schedule;
  #session: Session | undefined;
  /** As it was before the last run began. */
  #commits: string | undefined;
  #started = false;

  constructor(config: Config, options: WatchLoopOptions, signal: AbortSignal) {
    const { logger, onProgress, onStage, storage, intervalMs = MINUTE } = options;
    this.#config = config;
    this.#options = options;
    this.#runOptions = { logger, onProgress, onStage, storage, signal };
    this.#schedule = new Schedule(config, intervalMs);
  }

  /** Polls, and runs if a run is due. Returns how long to wait before the next step. */
  async step(): Promise<number> {
    const began = performance.now();
    let commits: string;
    try {
      commits = await this.#poll();
    } catch (error) {
      const outcome = { error: asPg2DeltaError(error), durationMs: performance.now() - began };
      return this.#conclude(outcome, this.#schedule.record(performance.now(), undefined, outcome));
    }
    const { pollMs = 200, adopt, signal } = this.#options;
    const plan = this.#schedule.due(performance.now(), commits !== this.#commits);
    if (!plan || signal?.aborted) return pollMs;
    if (plan.probeFirst && !(await this.#probe())) return EMPTY_REST_MS;
    this.#commits = commits;
    const options = { ...this.#runOptions, adopt: adopt && !this.#started, omit: plan };
    const outcome = await outcomeOf(() => runOn(this.#session as Session, this.#config, options));
    // After an unknown failure the session may hold a transaction, or lead to a server that is no longer the primary.
    if (!outcome.report) await this.disconnect();
    return this.#conclude(outcome, this.#schedule.record(performance.now(), plan, outcome));
  }

  async disconnect(): Promise<void> {
    await this.#session?.close();
    this.#session = undefined;
  }

  /** If it fails, the run that follows says why. */
  #probe(): Promise<boolean> {
    const session = this.#session as Session;
    return exclusively(session, this.#config, () => mayHaveChanges(session, this.#config.source.slot)).catch(
      () => true,
    );
  }

  /** A connection that was cut between runs is replaced at once, and no run has failed. */
  async #poll(): Promise<string> {
    if (this.#session) {
      try {
        return await visibleCommits(this.#session.main);
      } catch (error) {
        this.#runOptions.signal?.throwIfAborted();
        this.#options.logger?.info(`Reconnecting: ${asPg2DeltaError(error).message}`);
        await this.disconnect();
      }
    }
    this.#session = await openSession(this.#config, this.#runOptions);
    this.#commits = undefined;
    return visibleCommits(this.#session.main);
  }

  #conclude(outcome: RunOutcome, restMs: number): number {
    if (this.#runOptions.signal?.aborted) return 0;
    const { report, error } = outcome;
    const failures = error instanceof SyncError ? error.failures : error ? [error] : [];
    // Whoever creates a table in a mirrored schema must not be able to keep the watch from starting.
    const listed = new Set(this.#config.tables.map(({ name }) => name));
    const excused = report?.tables.flatMap(({ name, error }) => (listed.has(name) ? [] : (error?.message ?? [])));
    const fault = this.#started
      ? undefined
      : failures.find((failure) => needsSetUp(failure) && !excused?.includes(failure.message));
    this.#options.onRun?.({ ...outcome, fatal: fault !== undefined, paced: this.#schedule.paced });
    if (fault) throw needsSetUp(error) ? error : fault;
    this.#started ||= report !== undefined;
    if (!report) this.#options.logger?.debug(`trying again in ${formatDuration(restMs)}`);
    return restMs;
  }
}

function needsSetUp(error: unknown): boolean {
  return recoveryOf(error) === "fix the set-up";
}

/**
 * Changes whenever a transaction that wrote ends. Unlike the WAL position, it stands still through checkpoints and
 * vacuums, and it moves when a commit becomes visible, which a synchronous standby can delay past its WAL.
 */
async function visibleCommits(connection: Connection): Promise<string> {
  const giveUp = (): void => {
    const message = `${connection.label} did not answer in ${formatDuration(POLL_TIMEOUT_MS)}`;
    connection.destroy(
      new Pg2DeltaError("CONNECTION_FAILED", message, { remedy: "Check the server and the network." }),
    );
  };
  const timer = setTimeout(giveUp, POLL_TIMEOUT_MS);
  try {
    return (await connection.one<{ commits: string }>("select pg_current_snapshot()::text as commits")).commits;
  } finally {
    clearTimeout(timer);
  }
}
