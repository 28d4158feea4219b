import type { Config } from "../config/schema.js";
import { messageOf } from "../errors.js";
import { sameAlert } from "../health/alerts/notify.js";
import { describeAlert, slotAlerts } from "../health/alerts/rules.js";
import { type Metric, renderMetrics, statusMetrics } from "../health/export/prometheus.js";
import { type Address, type Health, serve } from "../health/export/server.js";
import { Journal } from "../health/journal.js";
import { LiveTables } from "../health/live-tables.js";
import type { PacedEntry } from "../health/paced.js";
import type { Alert, Run, StatusReport } from "../health/report.js";
import { failedTables, fold, runOf, saveRuns, withFailures } from "../health/runs.js";
import { StallTimer } from "../health/stall.js";
import type { Sizes } from "../health/tables.js";
import { pause } from "../pipeline/background.js";
import { type WatchedRun, type WatchLoopOptions, watchLoop } from "../pipeline/watch.js";
import { SECOND } from "../units.js";
import { checkHealth } from "./status.js";

const CHECK_EVERY_MS = 30 * SECOND;

export interface WatchOptions extends Omit<WatchLoopOptions, "onQuiet"> {
  /** Serve /metrics and /healthz here. Port 0 takes a free one. */
  listen?: Address;
  onListening?: (url: string) => void;
}

/** Syncs whenever something is committed. Health is checked beside the runs, so that a slow webhook delays none. */
export async function watch(config: Config, options: WatchOptions = {}): Promise<void> {
  const monitor = new Monitor(config, await Journal.open(config, options), options);
  const server = options.listen && (await serve(options.listen, monitor));
  if (server) options.onListening?.(server.url);
  const checking = monitor.keepChecking();
  try {
    await watchLoop(config, {
      ...options,
      ...monitor.stall.hooks(options),
      onQuiet: () => monitor.tables.noteQuiet(),
      onRun: (outcome) => {
        monitor.record(outcome);
        options.onRun?.(outcome);
      },
    });
  } finally {
    monitor.stop();
    await Promise.all([checking, server?.close()]);
  }
}

/** When this changes, an alert may begin or end. */
function outline({ error, failed_tables = [] }: Run): string {
  return JSON.stringify([error?.code, failed_tables.map(({ name, error }) => [name, error.code])]);
}

class Monitor {
  readonly stall: StallTimer;
  readonly tables = new LiveTables();
  readonly #config: Config;
  readonly #journal: Journal;
  readonly #options: WatchOptions;
  readonly #sizes: Sizes | undefined;
  readonly #totals = { success: 0, failure: 0, inserted: 0, updated: 0, deleted: 0 };
  readonly #stop = new AbortController();
  /** Fires when there is news that should not wait for the next check. */
  #news = new AbortController();
  #unsaved: Run[] = [];
  readonly #paced = new Map<string, PacedEntry>();
  /** Alerts about a fault that a run repaired, which no later check could see. */
  #transient: Alert[] = [];
  #last: Run | undefined;
  #report: StatusReport | undefined;

  constructor(config: Config, journal: Journal, options: WatchOptions) {
    this.#config = config;
    this.#journal = journal;
    this.#options = options;
    this.stall = new StallTimer(config, () => this.#news.abort());
    this.#sizes = options.listen && new Map();
  }

  record(outcome: WatchedRun): void {
    for (const table of outcome.paced) {
      if (!this.#paced.has(table.name)) {
        this.#options.logger?.warn(table.message);
        this.#news.abort();
      }
      this.#paced.set(table.name, { ...table, at: Date.now() });
    }
    const run = runOf(outcome);
    const slot = outcome.report?.slot;
    if (slot?.was_lost) this.#transient = slotAlerts({ ...slot, state: "lost" });
    run.failed_tables ??= this.#last?.failed_tables;
    if (!this.#last || slot?.created || outline(this.#last) !== outline(run)) this.#news.abort();
    this.#last = run;
    this.tables.record(outcome);
    fold(this.#unsaved, run);
    this.#totals[run.error ? "failure" : "success"]++;
    for (const count of ["inserted", "updated", "deleted"] as const) this.#totals[count] += run[count];
  }

  async keepChecking(): Promise<void> {
    for (let earlyChecks = 0; !this.#stop.signal.aborted; ) {
      await pause(CHECK_EVERY_MS, this.#news.signal);
      earlyChecks = this.#news.signal.aborted ? earlyChecks + 1 : 0;
      // A pipeline that flaps must not flood the webhook.
      if (earlyChecks > 2) await pause(Math.min(CHECK_EVERY_MS, 2 ** earlyChecks * 50), this.#stop.signal);
      if (this.#stop.signal.aborted) break;
      this.#news = new AbortController();
      await this.#check();
    }
    // A watch that ends by itself has failed, and must still say so.
    if (this.#options.signal?.aborted) await saveRuns(this.#journal, this.#unsaved);
    else await this.#check();
  }

  stop(): void {
    this.stall.stop();
    this.#stop.abort();
    this.#news.abort();
  }

  health(): Health {
    const { alert: stalled } = this.stall;
    const status = stalled ? "stalled" : !this.#last ? "starting" : this.#last.error ? "failing" : "ok";
    // The last check may be older than the stall, or stuck on the same storage.
    const checked = (this.#report?.alerts ?? []).filter(({ kind }) => kind !== "stalled_run");
    const alerts = [...checked, ...(stalled ? [stalled] : [])].map(({ kind, subject }) => ({ kind, subject }));
    return { status, last_run: this.#last?.ended_at ?? null, alerts };
  }

  metrics(): string {
    const counter = (name: string, help: string, label: string, values: string[]): Metric => ({
      name,
      help,
      samples: Object.entries(this.#totals).flatMap(([value, total]) =>
        values.includes(value) ? [[{ [label]: value }, total]] : [],
      ),
    });
    const [report, runs] = [this.#report, this.#last ? [this.#last] : []];
    return renderMetrics(this.#config.source.slot, [
      ...(report
        ? statusMetrics({ ...report, runs, tables: withFailures(this.tables.tablesOf(report), failedTables(runs)) })
        : []),
      this.tables.metric(),
      counter("runs_total", "Runs since the watch began.", "result", ["success", "failure"]),
      counter("rows_total", "Rows changed since the watch began.", "change", ["inserted", "updated", "deleted"]),
    ]);
  }

  async #check(): Promise<void> {
    const { logger, signal } = this.#options;
    const [runs, transient] = [this.#unsaved.splice(0), this.#transient.splice(0)];
    try {
      await saveRuns(this.#journal, runs);
      if (this.#paced.size > 0) await this.#journal.write("paced", [...this.#paced.values()]);
      const before = this.#report?.alerts ?? [];
      this.#report = await checkHealth(this.#config, this.#journal, this.#options, {
        sizes: this.#sizes,
        transient,
        stalled: this.stall.alert ? [this.stall.alert] : [],
      });
      // The caller hears of runs through `onRun`.
      const news = (these: Alert[], those: Alert[]): Alert[] =>
        these.filter(
          (alert) =>
            !["failed_run", "held_table"].includes(alert.kind) && !those.some((other) => sameAlert(alert, other)),
        );
      for (const alert of news(this.#report.alerts, before)) logger?.warn(describeAlert(alert));
      for (const alert of news(before, this.#report.alerts)) logger?.info(`Resolved: ${alert.message}`);
    } catch (error) {
      if (!signal?.aborted) logger?.warn(`alerts were not checked: ${messageOf(error)}`);
    }
  }
}
