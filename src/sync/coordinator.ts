/**
 * sync/ runs the pipeline. The coordinator holds the advisory lock, and in each pass takes one snapshot and peeks the
 * slot once; a task for each table then brings it to that snapshot. docs/architecture.md has the diagram.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { type Capture, findSlot } from "../capture/capture.js";
import type { Config } from "../config/schema.js";
import { selectTables } from "../config/select.js";
import { asPg2DeltaError, Pg2DeltaError } from "../errors.js";
import { discovers } from "../pipeline/mirrors.js";
import {
  exclusively,
  openPipeline,
  type Pipeline,
  type PipelineOptions,
  warnOnce,
  withSession,
} from "../pipeline/pipeline.js";
import { recoveryOf } from "../pipeline/recovery.js";
import { withSlotLock } from "../postgres/locks.js";
import { formatLsn } from "../postgres/lsn.js";
import type { Session } from "../postgres/session.js";
import { warnIfHeldBack, warnOfShortRetention, withHeartbeat } from "./notices.js";
import type { Omissions } from "./observe.js";
import { runPass } from "./pass.js";
import { combineReports, SyncError, type SyncReport, type TableReport } from "./report.js";
import type { FullRequest } from "./strategy.js";

/** How many passes a run makes while DDL or another writer keeps getting in a table's way. */
const MOST_PASSES = 5;
/** Before the second pass; it doubles for each later one, to outlast a migration of several steps. */
const FIRST_PAUSE_MS = 100;

export interface SyncOptions extends PipelineOptions {
  /** Compare every row with the lake's real values. */
  full?: boolean;
  /** With `full`: only these tables. The others still get their pending changes. */
  tables?: string[];
  /** With `full`: only the rows that meet this SQL condition. */
  where?: string;
  /** Take over tables, or a slot, that this pipeline did not create. */
  adopt?: boolean;
  /** Called when a run begins with its tables, and when it starts `on_change`. */
  onStage?: (stage: "tables" | "on_change") => void;
  /** For `watch`. `failingHook` is to `on_change` what `failing` is to a table. */
  omit?: Omissions & { failingHook?: Pg2DeltaError };
}

/** One run. If a table fails the others are still written, and a `SyncError` carries the report. */
export async function runOnce(config: Config, options: SyncOptions = {}): Promise<SyncReport> {
  checkOptions(config, options);
  return withSession(config, options, (session) => runOn(session, config, options));
}

/** One run on a session that the caller keeps open. */
export async function runOn(session: Session, config: Config, options: SyncOptions): Promise<SyncReport> {
  options.onStage?.("tables");
  try {
    return await withSlotLock(session, config.source.slot, "sync", async () => {
      const { pipeline, report, failures } = await exclusively(session, config, async () => {
        const pipeline = await openPipeline(session, config, options);
        selectTables(pipeline.config, options.tables);
        warnOfShortRetention(pipeline);
        return { pipeline, ...(await withHeartbeat(pipeline, () => runAndReclaim(pipeline, options))) };
      });
      // One connection is kept for the next run of a watch.
      await session.pool.trim(1);
      // The slot is free by now, so that the command can be `pg2delta verify`.
      if (options.omit?.failingHook) failures.push(options.omit.failingHook);
      else if (config.on_change && pipeline.state.undelivered.length > 0) {
        options.onStage?.("on_change");
        const { runOnChange } = await import("./on-change.js");
        await runOnChange(pipeline, config.on_change, report).catch((error) => failures.push(asPg2DeltaError(error)));
      }
      if (failures.length > 0) throw new SyncError(failures, report);
      return report;
    });
  } catch (error) {
    throw asPg2DeltaError(error);
  }
}

async function runAndReclaim(pipeline: Pipeline, options: SyncOptions): ReturnType<typeof runPasses> {
  const reclaim = async (failed: string[], errors: unknown[]): Promise<void> =>
    (await import("./reclaim.js")).reclaimSpace(pipeline, failed, errors);
  const result = await runPasses(pipeline, options).catch(async (error) => {
    await reclaim([], [error]);
    throw error;
  });
  const failed = result.report.tables.filter(({ name, error }) => error && !options.omit?.failing?.has(name));
  if (failed.length > 0)
    await reclaim(
      failed.map(({ name }) => name),
      result.failures,
    );
  return result;
}

/**
 * In a later pass the finished tables take only what has changed since, so that all end at one snapshot. Those that
 * would be read whole again stay as they are.
 */
async function runPasses(
  pipeline: Pipeline,
  options: SyncOptions,
): Promise<{ report: SyncReport; failures: Pg2DeltaError[] }> {
  const { full, where, adopt, omit, logger, signal } = options;
  const reports = new Map<string, TableReport>();
  const finished = new Set<string>();
  const deferred = new Set(omit?.deferred);
  const failing = new Map(omit?.failing);
  const requestFor = (name: string): FullRequest =>
    full && !finished.has(name) && (options.tables?.includes(name) ?? true) ? { full, where } : {};
  let renewal: Capture["renewal"];
  let usesSlot = omit?.deferred !== undefined;
  for (let pass = 1; ; pass++) {
    const {
      tables: tried,
      capture,
      position,
    } = await runPass(pipeline, { ...omit, adopt, deferred, failing, requestFor });
    const suspects = tried.filter(({ report, error }) => error && !failing.has(report.name));
    for (const name of await droppedMeanwhile(
      pipeline,
      suspects.map(({ report }) => report.name),
    )) {
      deferred.add(name);
      reports.delete(name);
    }
    const tables = tried.filter(({ report }) => !deferred.has(report.name));
    renewal ??= capture?.renewal;
    usesSlot ||= capture !== undefined;
    let again = false;
    for (const { report, error } of tables) {
      const { name } = report;
      if (!failing.has(name) || pass === 1) reports.set(name, combineReports(reports.get(name), report));
      if (!error) {
        finished.add(name);
        if (report.unfollowed) deferred.add(name);
      } else if (failing.has(name) || pass === MOST_PASSES || recoveryOf(error) !== "new snapshot") {
        failing.set(name, error);
      } else {
        logger?.info(`Starting again from a new snapshot: ${error.message}`);
        again = true;
      }
    }
    if (again) {
      await sleep(FIRST_PAUSE_MS * 2 ** (pass - 1), undefined, { signal });
      continue;
    }
    const slot = await findSlot(pipeline);
    if (slot && !usesSlot) logger?.warn(`no table uses the slot ${slot.name}; free its WAL with \`pg2delta drop\``);
    if (slot) await warnIfHeldBack(pipeline, slot);
    const report: SyncReport = {
      lsn: formatLsn(position),
      tables: [...reports.values()],
      slot: slot
        ? {
            name: slot.name,
            created: !!renewal,
            was_lost: renewal?.lost,
            lost_reason: renewal?.lostReason,
            retained_bytes: slot.retainedBytes,
          }
        : null,
      timings: pipeline.clock.read(),
      duration_ms: pipeline.clock.elapsedMs,
    };
    return { report, failures: tables.flatMap(({ error }) => error ?? []) };
  }
}

/** Of the tables that failed, the discovered ones whose source has gone since the run began. They are no failure. */
async function droppedMeanwhile(pipeline: Pipeline, failed: string[]): Promise<string[]> {
  const { config, session, state } = pipeline;
  const suspects = config.tables.filter(({ name, discovered }) => discovered && failed.includes(name));
  if (suspects.length === 0 || !state.exists) return [];
  const { goneWarning, missingSources } = await import("../pipeline/discovery.js");
  const gone = await missingSources(session.main, suspects);
  for (const { name, table = name } of gone) warnOnce(pipeline, goneWarning({ name, table }));
  return gone.map(({ name }) => name);
}

function checkOptions(config: Config, { full, tables, where }: SyncOptions): void {
  if (!full && (tables || where !== undefined)) {
    throw new Pg2DeltaError("USAGE", "--table and --where narrow what --full re-reads", {
      remedy: "Add --full. A plain sync always takes every table, since they share the slot.",
    });
  }
  if (where?.trim() === "") throw new Pg2DeltaError("USAGE", "--where is empty", { remedy: "Give a SQL condition." });
  if (!discovers(config)) selectTables(config, tables);
}
