import { type Capture, findSlot } from "../capture/slot.js";
import type { Config } from "../config/schema.js";
import { selectTables } from "../config/select.js";
import { asPg2DeltaError, hasCode, Pg2DeltaError } from "../errors.js";
import { propertiesDigest } from "../pipeline/definition.js";
import {
  exclusively,
  type Omissions,
  openPipeline,
  type Pipeline,
  type PipelineOptions,
  withSession,
} from "../pipeline/pipeline.js";
import { writeState } from "../pipeline/state.js";
import { withSlotLock } from "../postgres/locks.js";
import { formatLsn } from "../postgres/lsn.js";
import type { Session } from "../postgres/session.js";
import { confirm } from "../postgres/slot.js";
import { healthy, type Job } from "./job.js";
import { keepUp } from "./maintenance.js";
import { type Observation, observe } from "./observe.js";
import { positionToConfirm, recordSuccess } from "./record.js";
import { combineReports, SyncError, type SyncReport, type TableReport } from "./report.js";
import { chooseStrategy, everyRunReason, type Request } from "./strategy.js";

/** How often a run starts over after another writer, or DDL, got in its way. */
const MOST_ATTEMPTS = 4;

export interface SyncOptions extends PipelineOptions {
  /** Compare every row with the lake's real values. */
  full?: boolean;
  /** With `full`: only these tables. The others still get their pending changes. */
  tables?: string[];
  /** With `full`: only the rows that meet this SQL condition. */
  where?: string;
  /** Take over tables, or a slot, that this pipeline did not create. */
  adopt?: boolean;
  /** For `watch`. */
  omit?: Omissions;
}

/** One run. If a table fails the others are still written, and a `SyncError` carries the report. */
export async function runOnce(config: Config, options: SyncOptions = {}): Promise<SyncReport> {
  checkOptions(config, options);
  return withSession(config, options, (session) => syncOn(session, config, options));
}

/** One run on a session that the caller keeps open. */
export async function syncOn(session: Session, config: Config, options: SyncOptions): Promise<SyncReport> {
  try {
    return await withSlotLock(session, config.source.slot, "sync", async () => {
      const { pipeline, report, failures } = await exclusively(session, config, () =>
        runToEnd(session, config, options),
      );
      // The slot is free by now, so that the command can be `pg2delta verify`.
      if (options.omit?.failingHook) failures.push(options.omit.failingHook);
      else if (config.on_change && pipeline.state.undelivered.length > 0) {
        const { runHook } = await import("./on-change.js");
        await runHook(pipeline, config.on_change, report).catch((error) => failures.push(asPg2DeltaError(error)));
      }
      if (failures.length > 0) throw new SyncError(failures, report);
      return report;
    });
  } catch (error) {
    throw asPg2DeltaError(error);
  }
}

/** Runs, and again for as long as another writer or DDL gets in the way. */
async function runToEnd(
  session: Session,
  config: Config,
  options: SyncOptions,
): Promise<{ pipeline: Pipeline; report: SyncReport; failures: Pg2DeltaError[] }> {
  const pipeline = await openPipeline(session, config, options);
  const tables = new Map<string, TableReport>();
  let renewal: Capture["renewal"];
  for (let attempt = 1; ; attempt++) {
    const isDone = (name: string): boolean => tables.has(name) && !tables.get(name)?.error;
    const seen = await run(pipeline, options, isDone);
    for (const { report } of seen.jobs) tables.set(report.name, combineReports(tables.get(report.name), report));
    renewal ??= seen.capture?.renewal;
    const failures = seen.jobs.flatMap((job) => job.failure ?? []);
    const tried = seen.jobs.filter((job) => !options.omit?.failing?.has(job.config.name));
    if (attempt < MOST_ATTEMPTS && tried.some((job) => hasCode(job.failure, "COMMIT_CONFLICT"))) continue;

    const slot = await findSlot(pipeline);
    if (slot && !seen.capture && !options.omit?.deferred)
      options.logger?.warn(`no table uses the slot ${slot.name}; free its WAL with \`pg2delta drop\``);
    const report: SyncReport = {
      lsn: formatLsn(seen.confirmable),
      tables: [...tables.values()],
      slot: slot
        ? { name: slot.name, created: !!renewal, was_lost: renewal?.lost, retained_bytes: slot.retainedBytes }
        : null,
      timings: pipeline.clock.read(),
    };
    return { pipeline, report, failures };
  }
}

/** The order is the guarantee: data files, then commits, then the state, and only then the slot. */
async function run(pipeline: Pipeline, options: SyncOptions, isDone: (table: string) => boolean): Promise<Observation> {
  const { session, server, config, lake, state, clock } = pipeline;

  // 1 to 4. Validate, make the slot, lock the sources, take the snapshot, and peek up to it.
  const seen = await observe(pipeline, { create: true, adopt: options.adopt, omit: options.omit }, async (seen) => {
    // 5. Merge each table's rows, as the snapshot sees them, and commit.
    for (const job of seen.jobs) {
      const { name } = job.config;
      const asked = options.full && !isDone(name) && (options.tables?.includes(name) ?? true);
      await job.attempt(() => syncTable(job, seen, asked ? { full: true, where: options.where } : {}));
    }
    return seen;
  });

  // 6. With the sources unlocked, tidy the tables and make the state durable.
  clock.enter("commit");
  for (const job of seen.jobs) await job.attempt(async () => recordSuccess(job, seen, await keepUp(job)));
  const slot = seen.capture?.slot;
  const position = slot && positionToConfirm(pipeline, seen, slot);
  if (session.main.failure) throw session.main.failure;
  if (position !== undefined || healthy(seen.jobs).length > 0) {
    await writeState(lake, config.source.slot, state);
    pipeline.known = true;
  }

  // 7. Confirm, also when nothing changed, so that the WAL of other tables and databases is released.
  clock.enter("confirm");
  if (slot && position !== undefined) await confirm(session.main, slot.name, position, server);
  return seen;
}

async function syncTable(job: Job, { snapshot, confirmable }: Observation, request: Request): Promise<void> {
  const { config, saved, changes, table, pipeline } = job;
  pipeline.clock.enter("merge");
  if (!job.recalled)
    for (const warning of job.analysis.warnings) pipeline.runtime.logger?.warn(`table ${config.name}: ${warning}`);
  if (!job.followsSlot || everyRunReason(job)) job.report.unfollowed = true;
  const settled = changes.keys === 0 && !request.full && saved?.properties === propertiesDigest(config);
  if (settled && chooseStrategy(job, snapshot).strategy === "incremental") {
    job.report.strategy = "incremental";
    return;
  }
  // Only now is the log replayed, and the code that reads and writes Parquet loaded.
  const [{ apply }] = await Promise.all([import("./apply.js"), table.load()]);
  const decision = chooseStrategy(job, snapshot, request);
  pipeline.runtime.logger?.debug(`table ${config.name}: ${decision.strategy}, ${changes.events} row events`);
  await apply(job, decision, request, confirmable);
}

function checkOptions(config: Config, { full, tables, where }: SyncOptions): void {
  if (!full && (tables || where !== undefined)) {
    throw new Pg2DeltaError("USAGE", "--table and --where narrow what --full re-reads", {
      remedy: "Add --full. A plain sync always takes every table, since they share the slot.",
    });
  }
  if (where?.trim() === "") throw new Pg2DeltaError("USAGE", "--where is empty", { remedy: "Give a SQL condition." });
  selectTables(config, tables);
}
