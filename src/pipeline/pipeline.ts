/**
 * pipeline/ keeps one lake in step with one database. A `Pipeline` lives as long as the process and takes turns: `sync`
 * until nothing is due, a watch for ever. docs/architecture.md follows one turn.
 */

import type { Capture } from "../capture/capture.js";
import type { Config } from "../config/schema.js";
import { selectTables } from "../config/select.js";
import { KnownKeys } from "../delta/merge/known-keys.js";
import type { Connection } from "../postgres/connection.js";
import { hasChanges } from "../postgres/decoding/peek.js";
import { formatLsn } from "../postgres/lsn.js";
import { StateFiles } from "../state/files.js";
import { Stopwatch } from "../stopwatch.js";
import { openLake } from "../storage/open.js";
import type { Storage } from "../storage/storage.js";
import type { Context } from "../tables/context.js";
import { checkAnalyses } from "../tables/prepare.js";
import { MINUTE } from "../units.js";
import { Hook } from "./hook.js";
import { slotReport, startHeartbeat, warnOfSetup } from "./notices.js";
import type { SyncReport } from "./report.js";
import { SyncError } from "./report.js";
import { Schedule } from "./schedule.js";
import type { Lasting, PipelineOptions } from "./session.js";
import { Session } from "./session.js";
import type { OnWork, SyncRequest } from "./table.js";
import { Tables } from "./tables.js";
import type { TurnResult } from "./turn.js";
import { takeTurn } from "./turn.js";

/** While a `sync` waits for a first load, it takes a turn this often, so that the slot moves on. */
const WAITING_TURN_MS = MINUTE;

export interface TurnOptions extends PipelineOptions {
  /** How often every table is synced. Without it the pipeline makes a single round, as `sync` does. */
  intervalMs?: number;
  /** How long a turn waits for slow work on a table before leaving it as a job. By default, to its end. */
  patienceMs?: number;
  /** In milliseconds; it must never go back. */
  clock?: () => number;
  onWork?: OnWork;
}

export class Pipeline {
  readonly schedule: Schedule;
  readonly now: () => number;
  readonly #config: Config;
  readonly #options: TurnOptions;
  readonly #lasting: Lasting;
  readonly #tables: Tables;
  readonly #hook: Hook;
  readonly #stopwatch = new Stopwatch();
  #request: SyncRequest;
  #session: Session | undefined;
  /** Of the last turn. */
  #context: Context | undefined;
  #turn: TurnResult | undefined;
  /** Why the slot is a new one, until that is reported. */
  #renewal: Capture["renewal"];
  #stopHeartbeat: (() => void) | undefined;
  /** Another run waits for the locks. Under load, work that outlasts its turn would otherwise keep them for ever. */
  #makesWay = false;
  /** Whether a round has begun since its spare connections were last closed. */
  #hadRound = false;
  /** Whether a turn has ended since the last `warmUp`. */
  #isCold = false;

  private constructor(config: Config, options: TurnOptions & SyncRequest, lake: Storage) {
    const { full, tables, where, allowDeletes, adopt, intervalMs, clock = () => performance.now() } = options;
    this.#config = config;
    this.#options = options;
    this.#request = { full, tables, where, allowDeletes, adopt };
    this.#lasting = {
      lake,
      files: new StateFiles(lake, config.source.slot),
      warned: new Set(),
      knownKeys: new KnownKeys(),
    };
    this.now = clock;
    this.schedule = new Schedule(config, intervalMs);
    this.#tables = new Tables(this.schedule, clock, options);
    this.#hook = new Hook(config, this.schedule, clock, options);
  }

  /** It connects when it first needs to. */
  static async open(config: Config, options: TurnOptions & SyncRequest = {}): Promise<Pipeline> {
    return new Pipeline(config, options, options.storage ?? (await openLake(config, options.signal)));
  }

  /** For a command that takes no turn. With `lock`, no other can use the slot or the state until `unlock`, or the end. */
  static async inspect<T>(
    config: Config,
    options: PipelineOptions & { lock: boolean; adopt?: boolean },
    work: (context: Context, unlock: () => Promise<void>) => Promise<T>,
  ): Promise<T> {
    const pipeline = await Pipeline.open(config, options);
    try {
      const session = await pipeline.#connected();
      if (options.lock) await session.lock("slot");
      return await work(await session.read(options.adopt), () => session.unlock("slot"));
    } finally {
      await pipeline.close();
    }
  }

  /** Whether a job, or `on_change`, is running or has yet to be collected. */
  get isBusy(): boolean {
    return this.hasJobs || this.#hook.work !== undefined;
  }

  get hasJobs(): boolean {
    return this.#tables.jobs.length > 0;
  }

  /** Whether there is work for a turn that no commit announces. */
  get isDue(): boolean {
    const now = this.now();
    return this.schedule.isRoundDue(now) || this.#tables.nextDueAt <= now || this.#hook.callsForTurn;
  }

  /** Whether a commit in the source could give a turn anything to do. */
  get followsCommits(): boolean {
    return this.#tables.all.some(({ unfollowed, failure, isHeld }) => !unfollowed && (!failure || isHeld));
  }

  async connection(): Promise<Connection> {
    return (await this.#connected()).connection;
  }

  /** Takes turns until nothing is due and no job runs, and then runs `on_change`. */
  async sync(): Promise<SyncReport> {
    await this.turn();
    while (this.hasJobs || Number.isFinite(this.#tables.nextRetryAt)) {
      const jobs = this.#tables.jobs.map(({ work }) => work.ended);
      await this.#wait(
        Math.min(WAITING_TURN_MS, this.#tables.nextRetryAt - this.now()),
        jobs.length > 0 ? [Promise.all(jobs)] : [],
      );
      await this.turn();
    }
    const report = await this.report();
    await this.#hook.work?.ended;
    await this.#hook.collect((this.#context as Context).state);
    return this.conclude(report);
  }

  /** One snapshot and one peek, for the tables that are due. It keeps the locks until `report`. */
  async turn(): Promise<void> {
    this.#options.onWork?.({ stage: "tables" }, true);
    const session = await this.#connected();
    await session.lock("sync");
    await session.lock("slot");
    this.#makesWay = this.schedule.repeats && this.isBusy && (await session.areLocksWanted());
    this.#stopwatch.enter("prepare");
    const context = await session.read(this.#request.adopt);
    this.#context = context;
    this.#stopHeartbeat ??= startHeartbeat(context);
    selectTables(context.config, this.#request.tables);
    warnOfSetup(context);

    await this.#hook.collect(context.state);
    await this.#tables.collect(context);
    this.#tables.align(context.config.tables, this.#request);
    this.#tables.noteReleases(context.state);
    const isRound = this.schedule.isRoundDue(this.now());
    if (isRound) {
      this.#tables.beginRound();
      this.#lasting.knownKeys.clear();
      this.#hadRound = true;
    }
    const patienceMs = (this.#makesWay ? undefined : this.#options.patienceMs) ?? Number.POSITIVE_INFINITY;
    const settings = { adopt: this.#request.adopt, patienceMs, stopwatch: this.#stopwatch };
    this.#turn = await takeTurn(context, this.#tables, settings).catch(async (error) => {
      await (await import("./reclaim.js")).reclaimSpace(context, this.#tables.all, [], [error]);
      throw error;
    });
    this.#renewal ??= this.#turn.renewal;
    this.#isCold = true;
    // Until every table is this database's, a turn without `adopt` would take some of the lake for another's.
    this.#request = { adopt: this.#request.adopt && this.#tables.all.some(({ request }) => request.adopt) };
    if (isRound) this.schedule.endRound(this.now());
    this.#stopwatch.enter();
    this.#options.onWork?.({ stage: "tables" }, false);
  }

  /** Tells what the turns since the last report did, frees the locks that no job needs, and starts `on_change`. */
  async report(): Promise<SyncReport> {
    const [session, context] = [this.#session as Session, this.#context as Context];
    const report: SyncReport = {
      lsn: formatLsn((this.#turn as TurnResult).position),
      tables: this.#tables.takeReports(context.state),
      slot: await slotReport(context, this.#renewal),
      ...this.#stopwatch.take(),
    };
    this.#renewal = undefined;
    if (!this.hasJobs) {
      this.#endHeartbeat();
      // Before `on_change`, so that it can be `pg2delta verify`.
      await session.unlock("slot");
      // Not after every turn, since a new connection costs the server more than a small sync does.
      if (this.#hadRound) await session.rest();
      this.#hadRound = false;
    }
    if (this.#makesWay && !this.hasJobs) this.#hook.behind = true;
    else this.#hook.startIfDue(context.state, report);
    if (!this.isBusy) await session.unlock("sync");
    return report;
  }

  /** Returns the report, or throws a `SyncError` with it if a table or `on_change` is failing. */
  conclude(report: SyncReport): SyncReport {
    const failures = [...this.#tables.all, this.#hook].flatMap(({ failure }) => failure ?? []);
    if (failures.length > 0) throw new SyncError(failures, report);
    return report;
  }

  /**
   * A cheap guess at whether the tables of the last turn have changes. It records and confirms nothing, so a wrong
   * answer only delays a turn.
   */
  async mayHaveChanges(): Promise<boolean> {
    const [session, decoder] = [this.#session, this.#turn?.decoder];
    if (!session || !decoder) return true;
    await session.lock("slot");
    try {
      return await hasChanges(session.connection, this.#config.source.slot, decoder);
    } finally {
      if (!this.hasJobs) await session.unlock("slot");
    }
  }

  /**
   * Decoding empties the session's caches, and the check of the catalog takes milliseconds to plan again. This does so
   * once after each turn, at a time when no commit is waiting.
   */
  async warmUp(): Promise<void> {
    const [session, context] = [this.#session, this.#context];
    if (!session || !context || !this.#isCold) return;
    this.#isCold = false;
    const [sample] = context.config.tables.flatMap(({ name }) => context.state.table(name) ?? []);
    // If it fails, so will the next poll, which deals with that.
    if (sample) await checkAnalyses(session.connection, [sample]).catch(() => {});
  }

  /** Whether another run is waiting for the locks, or that cannot be told. */
  async isInTheWay(): Promise<boolean> {
    return (await this.#session?.areLocksWanted().catch(() => true)) ?? true;
  }

  /** Waits for so long, but only until `stop` fires, or a job or `on_change` ends. */
  rest(ms: number, stop?: AbortSignal): Promise<void> {
    const works = [...this.#tables.jobs.map(({ work }) => work), this.#hook.work];
    return this.#wait(
      ms,
      works.flatMap((work) => (work && !work.result ? work.ended : [])),
      stop,
    );
  }

  /** For a watch that is stopping: waits for the jobs, and reports them without another turn. */
  async finishJobs(): Promise<SyncReport> {
    await Promise.all(this.#tables.jobs.map(({ work }) => work.ended));
    await this.#tables.collect(this.#context as Context);
    return this.report();
  }

  /** After the last report: waits for `on_change`, and records how it ended. */
  async finishHook(): Promise<void> {
    const hook = this.#hook;
    await hook.work?.ended;
    const session = this.#session;
    if (!hook.work || !session) return;
    const record = async (): Promise<void> => {
      await session.lock("slot");
      await hook.collect((await session.read()).state);
    };
    // If its success is not recorded, it only runs once more.
    await record().catch(() => {});
  }

  /** Ends the jobs, and gives up the connections and the locks. The next turn connects again. */
  async disconnect(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    this.#endHeartbeat();
    this.#options.onWork?.({ stage: "tables" }, false);
    if (this.hasJobs) session?.interrupt();
    await this.#tables.abandonJobs();
    await session?.close();
  }

  /** Waits for `on_change`, which only the signal ends. */
  async close(): Promise<void> {
    await this.#hook.work?.ended;
    await this.disconnect();
  }

  async #connected(): Promise<Session> {
    const { logger, signal, onProgress, storage } = this.#options;
    this.#session ??= await Session.open(this.#config, { logger, signal, onProgress, storage }, this.#lasting);
    return this.#session;
  }

  /** Without a signal of its own, since each abort makes an error, and a watch waits very often. */
  #wait(ms: number, events: Promise<unknown>[], stop = this.#options.signal): Promise<void> {
    return new Promise((resolve) => {
      const end = (): void => {
        clearTimeout(timer);
        stop?.removeEventListener("abort", end);
        resolve();
      };
      const timer = setTimeout(end, stop?.aborted ? 0 : Math.max(0, ms));
      stop?.addEventListener("abort", end);
      for (const event of events) void event.then(end);
    });
  }

  #endHeartbeat(): void {
    this.#stopHeartbeat?.();
    this.#stopHeartbeat = undefined;
  }
}
