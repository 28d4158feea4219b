import { changedKeys } from "../../capture/changed-keys.js";
import { assessCapture, publicationGoal } from "../../capture/slot.js";
import type { Config } from "../../config/schema.js";
import { hasCode } from "../../errors.js";
import {
  exclusively,
  openPipeline,
  type Pipeline,
  type PipelineOptions,
  withSession,
} from "../../pipeline/pipeline.js";
import { foreseePublication } from "../../postgres/decoding/publication.js";
import { Source } from "../../query/reader.js";
import { comparesWholeTable, fallback } from "../../sync/apply.js";
import { healthy, Job } from "../../sync/job.js";
import { type Observation, observe } from "../../sync/observe.js";
import { chooseStrategy, type Decision } from "../../sync/strategy.js";
import { Checklist, checkLake, checkServer, checkWebhook } from "./checks.js";
import { effectOf } from "./effect.js";
import type { PlanReport, TablePlan } from "./report.js";

export type * from "./report.js";

export interface PlanOptions extends PipelineOptions {
  /** Plan a sync that takes over tables, or a slot, that this pipeline did not create. */
  adopt?: boolean;
}

/** What a sync would do now. It changes nothing, and what would fail is in the report rather than thrown. */
export async function plan(config: Config, options: PlanOptions = {}): Promise<PlanReport> {
  const list = new Checklist();
  const adopt = options.adopt ?? false;
  let jobs: Job[] = [];
  await withSession(config, options, (session) =>
    exclusively(session, config, async () => {
      const pipeline = await openPipeline(session, config, options);
      await checkServer(list, pipeline, adopt);
      jobs = await foresee(list, pipeline, adopt);
    }),
  ).catch((error) => list.fail(hasCode(error, "BUSY") ? "run" : "server", error));
  // In the order in which a sync meets them: it writes to the lake last.
  const failures = [...list.failures, ...jobs.flatMap((job) => job.failure ?? [])];
  await list.run("lake", () => checkLake(config, options));
  const { webhook } = config.alerts;
  if (webhook) await list.run("webhook", () => checkWebhook(webhook));
  failures.push(...list.failures);

  const tables = jobs.map(tablePlan);
  // A sync stops at a failed check before it reaches any table.
  if (list.failures.length > 0)
    for (const table of tables) Object.assign(table, { strategy: null, reason: null, remedy: undefined });
  return { exit_code: failures[0]?.exitCode ?? 0, checks: list.checks, tables };
}

async function foresee(list: Checklist, pipeline: Pipeline, adopt: boolean): Promise<Job[]> {
  try {
    return await observe(pipeline, { create: false, adopt }, async (seen) => {
      await assumePublication(pipeline, seen);
      for (const job of seen.jobs) {
        await job.attempt(async () => {
          const { strategy, reason = null, remedy } = await decide(job, seen);
          Object.assign(job.report, { strategy, reason, remedy });
        });
      }
      return seen.jobs;
    });
  } catch (error) {
    list.fail("run", error);
  }
  // The slot is out of reach, but the tables can still be checked and described.
  const jobs = pipeline.config.tables.map((table) => new Job(pipeline, table, adopt));
  for (const job of jobs) {
    job.forgetAnalysis();
    await job.attempt(() => job.prepare().then(() => job.table.load()));
  }
  return jobs;
}

/** A sync would first bring the publication in step, so the tables are judged by that one. */
async function assumePublication(pipeline: Pipeline, { jobs, capture }: Observation): Promise<void> {
  const { config, session, server } = pipeline;
  if (!capture || config.source.plugin !== "pgoutput") return;
  const followers = jobs.filter((job) => job.followsSlot);
  const goal = publicationGoal(pipeline, followers);
  const publication = await foreseePublication(session.main, capture.publication, goal, server);
  for (const job of healthy(followers)) {
    const { gap } = job;
    assessCapture(job, { ...capture, publication });
    job.gap ??= gap;
  }
}

/** Goes as far as a sync does before it fetches rows, since a lookup may yet find too many keys, or fail. */
async function decide(job: Job, { snapshot }: Observation): Promise<Decision> {
  await job.table.load();
  const decision = chooseStrategy(job, snapshot);
  const whole = comparesWholeTable(job, decision, {});
  if (whole || job.changes.keys === 0) return decision;
  try {
    await job.pipeline.session.main.savepoint(() => changedKeys(job, new Source(job)));
    return decision;
  } catch (error) {
    const next = fallback(job, decision, error);
    if (!next) throw error;
    return next;
  }
}

function tablePlan(job: Job): TablePlan {
  const { name, strategy, reason, remedy, error } = job.report;
  const effect = job.failure ? null : effectOf(job);
  return { name, mode: job.config.mode, strategy, reason, remedy, pending_changes: job.changes.events, effect, error };
}
