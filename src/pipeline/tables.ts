/** A pipeline's tables, and what becomes of each when a piece of work on it ends. */

import type { TableConfig } from "../config/tables.js";
import type { Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import type { Cursor } from "../state/state.js";
import type { StateStore } from "../state/store.js";
import type { Context } from "../tables/context.js";
import { Background } from "./background.js";
import type { TableReport } from "./report.js";
import { combineReports, emptyReport } from "./report.js";
import type { Schedule } from "./schedule.js";
import type { Job, OnWork, Outcome, SyncRequest } from "./table.js";
import { Table } from "./table.js";

export class Tables {
  /** In the configuration's order. */
  all: Table[] = [];
  readonly now: () => number;
  readonly schedule: Schedule;
  readonly #options: Runtime & { onWork?: OnWork };
  #queue = Promise.resolve();

  constructor(schedule: Schedule, now: () => number, options: Runtime & { onWork?: OnWork }) {
    this.schedule = schedule;
    this.now = now;
    this.#options = options;
  }

  get jobs(): Job[] {
    return this.all.flatMap(({ job }) => job ?? []);
  }

  /** When a table that is behind is next due. */
  get nextRetryAt(): number {
    const waiting = this.all.filter(({ behind, job, postponed }) => behind && !job && !postponed);
    return waiting.reduce((first, { dueAt }) => Math.min(first, Math.max(0, dueAt)), Number.POSITIVE_INFINITY);
  }

  /** The same, but now if a job has ended. */
  get nextDueAt(): number {
    return this.jobs.some(({ work }) => work.result) ? Number.NEGATIVE_INFINITY : this.nextRetryAt;
  }

  /** Discovery adds and removes tables. One that has gone stays until its job has ended. */
  align(configs: TableConfig[], { full, where, allowDeletes, adopt, tables: chosen }: SyncRequest): void {
    const known = new Map(this.all.map((table) => [table.name, table]));
    this.all = configs.map((config) => {
      const request = (chosen?.includes(config.name) ?? true) ? { full, where, allowDeletes, adopt } : { adopt };
      const table = known.get(config.name) ?? new Table(config, request);
      known.delete(config.name);
      return Object.assign(table, { config });
    });
    this.all.push(...[...known.values()].filter(({ job }) => job));
  }

  /** It also lets go of the logs, so that only those of busy tables stay in memory. */
  beginRound(): void {
    this.schedule.beginRound(this.now(), this.all);
    for (const table of this.all) Object.assign(table, { log: undefined, mayVacuum: true, published: undefined });
  }

  /** A job that is given as a function starts when the earlier such jobs have ended: each first load uses all the workers. */
  start(table: Table, kind: Job["kind"], work: Promise<Outcome> | (() => Promise<Outcome>), cursor?: Cursor): Job {
    const subject = { stage: "tables", table: table.name } as const;
    const watched = (running: Promise<Outcome>): Promise<Outcome> => {
      this.#options.onWork?.(subject, true);
      return running.finally(() => this.#options.onWork?.(subject, false));
    };
    const job = {
      kind,
      cursor,
      work: new Background(work instanceof Promise ? watched(work) : this.#queue.then(() => watched(work()))),
    };
    if (!(work instanceof Promise)) this.#queue = job.work.ended;
    table.job = job;
    return job;
  }

  /** Takes in the jobs that have ended. Their tables then catch up with what came meanwhile. */
  async collect(context: Context): Promise<void> {
    const ended = this.all.filter(({ job }) => job?.work.result);
    if (ended.length === 0) return;
    for (const table of this.all) table.postponed = false;
    const outcomes = new Map<Table, Outcome>();
    for (const table of ended) {
      const { kind, work } = table.job as Job;
      table.job = undefined;
      const outcome = await work.value();
      if (kind === "write" || outcome.error) outcomes.set(table, outcome);
      else if (kind === "ranges") table.report = combineReports(table.report, outcome.report);
      else table.mayVacuum = false;
    }
    await this.settle(context, outcomes);
    for (const table of ended) table.behind = true;
  }

  /** A table that another command has released is due at once. */
  noteReleases(state: StateStore): void {
    for (const table of this.all) if (table.isHeld && !state.table(table.name)?.held) table.dueAt = this.now();
  }

  /** Schedules each table by how its turn or its job ended. */
  async settle(context: Context, outcomes: Map<Table, Outcome>): Promise<void> {
    const suspects = [...outcomes].flatMap(([{ config }, { error }]) => (error && config.discovered ? config : []));
    const gone = await droppedMeanwhile(context, suspects);
    this.all = this.all.filter(({ name }) => !gone.includes(name));
    const failed = new Map<string, Pg2DeltaError>();
    for (const [table, { report, error }] of outcomes) {
      table.report = combineReports(table.report, report);
      Object.assign(table, { analysis: undefined, loaded: undefined });
      if (!error) {
        Object.assign(table, {
          phase: { kind: "following" },
          request: {},
          doubt: undefined,
          unfollowed: !!report.unfollowed,
        });
        this.schedule.succeeded(this.now(), table, report, table.config.sync_every);
        continue;
      }
      table.log = undefined;
      if (!this.schedule.failed(this.now(), table, error))
        this.#options.logger?.info(`Starting again from a new snapshot: ${error.message}`);
      else {
        table.doubt = undefined;
        failed.set(table.name, error);
      }
    }
    if (failed.size > 0)
      await (await import("./reclaim.js")).reclaimSpace(context, this.all, [...failed.keys()], [...failed.values()]);
  }

  /** For a session that has ended. What its jobs did is in the state, or else is done again. */
  async abandonJobs(): Promise<void> {
    await Promise.all(this.jobs.map(({ work }) => work.ended));
    for (const table of this.all) {
      if (table.job) Object.assign(table, { job: undefined, log: undefined, behind: true });
      table.postponed = false;
    }
  }

  /** Of the tables that got somewhere since the last call, and of those that are failing. */
  takeReports(state: StateStore): TableReport[] {
    return this.all.flatMap((table) => {
      const { name, failure, losses, phase } = table;
      if (!failure && (losses > 0 || phase.kind === "loading")) return [];
      const report = table.report ?? (failure && emptyReport(name, state.table(name)?.delta.version ?? null));
      table.report = undefined;
      return report
        ? { ...report, error: failure?.toJSON(), publish_error: state.table(name)?.published?.failure }
        : [];
    });
  }
}

/** Of the discovered tables that failed, those whose source has gone since the turn began. They are no failure. */
async function droppedMeanwhile({ connection, state, warnOnce }: Context, suspects: TableConfig[]): Promise<string[]> {
  if (suspects.length === 0 || !state.exists) return [];
  const { goneWarning, missingSources } = await import("../tables/discovery.js");
  const gone = await missingSources(connection, suspects);
  for (const { name, table = name } of gone) warnOnce(goneWarning({ name, table }));
  return gone.map(({ name }) => name);
}
