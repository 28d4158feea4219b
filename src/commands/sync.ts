import type { Config } from "../config/schema.js";
import { selectTables } from "../config/select.js";
import { hasCode, interruptible, messageOf, Pg2DeltaError } from "../errors.js";
import { notify } from "../health/alerts/notify.js";
import {
  activityAlerts,
  describeAlert,
  publishAlerts,
  retentionAlerts,
  runAlerts,
  slotAlerts,
} from "../health/alerts/rules.js";
import { Journal } from "../health/journal.js";
import { type Alert, SOURCE_KINDS } from "../health/report.js";
import { runOf, saveRuns } from "../health/runs.js";
import { StallTimer } from "../health/stall.js";
import { inspectTables } from "../health/tables.js";
import type { TurnOptions } from "../pipeline/pipeline.js";
import { Pipeline } from "../pipeline/pipeline.js";
import { outcomeOf, type RunOutcome, type SyncReport } from "../pipeline/report.js";
import type { PipelineOptions } from "../pipeline/session.js";
import type { SyncRequest } from "../pipeline/table.js";
import { discovers } from "../tables/mirrors.js";

export interface SyncOptions extends PipelineOptions, SyncRequest {}

/**
 * One run. If a table fails the others are still written, and a `SyncError` carries the report. Afterwards the run is
 * recorded and alerts are raised; neither can change how it ends.
 */
export async function sync(config: Config, options: SyncOptions = {}): Promise<SyncReport> {
  let alerting: Promise<unknown> = Promise.resolve();
  const stall = new StallTimer(config, () => {
    const { alert } = stall;
    if (alert) options.logger?.warn(describeAlert(alert));
    alerting = alerting.then(() => notifyOfStall(config, alert, options)).catch(() => {});
  });
  const timed = { ...options, ...stall.hooks(options) };
  const outcome = await outcomeOf(() => interruptible(options.signal, () => runOnce(config, timed)));
  stall.stop();
  await alerting;
  // A wrong flag or a Ctrl-C says nothing about the health of the pipeline.
  if (!hasCode(outcome.error, "USAGE", "ABORTED")) {
    await recordAndAlert(config, outcome, options).catch((error) => {
      if (outcome.report) options.logger?.warn(`alerts were not checked: ${messageOf(error)}`);
    });
  }
  if (outcome.error) throw outcome.error;
  return outcome.report as SyncReport;
}

async function runOnce(config: Config, options: SyncOptions & TurnOptions): Promise<SyncReport> {
  checkOptions(config, options);
  const pipeline = await Pipeline.open(config, options);
  try {
    return await pipeline.sync();
  } finally {
    await pipeline.close();
  }
}

function checkOptions(config: Config, { full, tables, where, allowDeletes }: SyncOptions): void {
  if (!full && ((tables && !allowDeletes) || where !== undefined)) {
    throw new Pg2DeltaError("USAGE", "--table and --where narrow what --full re-reads", {
      remedy: "Add --full. A plain sync always takes every table, since they share the slot.",
    });
  }
  if (where?.trim() === "") throw new Pg2DeltaError("USAGE", "--where is empty", { remedy: "Give a SQL condition." });
  if (!discovers(config)) selectTables(config, tables);
}

async function notifyOfStall(config: Config, alert: Alert | undefined, options: SyncOptions): Promise<void> {
  const found = { alerts: alert ? [alert] : [], unjudged: ({ kind }: Alert) => kind !== "stalled_run" };
  await notify(config, await Journal.open(config, options), found, options);
}

/** Uses only the run's report and the state file, to keep an idle run fast. */
async function recordAndAlert(config: Config, outcome: RunOutcome, options: SyncOptions): Promise<void> {
  const { report } = outcome;
  const run = runOf(outcome);
  const journal = await Journal.open(config, options);
  const entries = config.tables.filter(({ freshness }) => freshness);
  const isJudged = [
    config.defaults,
    ...config.schemas.map(({ settings }) => settings),
    ...config.unionEntries.values(),
  ].some((it) => it?.freshness);
  const schemas = isJudged ? config.schemas : [];
  const [{ tables, settings: judged }] = await Promise.all([
    inspectTables({ ...config, tables: entries, schemas, resume: undefined }, journal),
    saveRuns(journal, [run]),
  ]);
  const alerts = [
    ...(report?.slot?.was_lost ? slotAlerts({ ...report.slot, state: "lost" }) : []),
    ...retentionAlerts(config, report?.slot?.retained_bytes ?? null, !outcome.error),
    ...activityAlerts("table", tables, judged),
    ...publishAlerts(report?.tables ?? []),
  ];
  for (const alert of alerts) options.logger?.warn(describeAlert(alert));
  const unjudged = ({ kind, subject }: Alert): boolean => {
    // A run with no report reached no table, and the one that kept it out may be the stalled one.
    if (kind === "stalled_run" || kind === "held_table" || kind === "unpublished_table") return !report;
    // A sync reads no more of the lake than it must, so only `status` can clear what `status` found there.
    if (kind === "low_disk" || kind === "stopped_table") return true;
    if (kind === "unreadable_table")
      return !judged.some(({ name, freshness }) => name === subject && freshness?.column);
    return report ? kind.endsWith("_files") : kind === "source_unavailable" || SOURCE_KINDS.includes(kind);
  };
  await notify(config, journal, { alerts: [...runAlerts(config, run), ...alerts], unjudged }, options);
}
