import type { Config } from "../config/schema.js";
import { hasCode, interruptible, messageOf } from "../errors.js";
import { notify } from "../health/alerts/notify.js";
import { activityAlerts, describeAlert, retentionAlerts, runAlerts, slotAlerts } from "../health/alerts/rules.js";
import { Journal } from "../health/journal.js";
import { type Alert, SOURCE_KINDS } from "../health/report.js";
import { runOf, saveRuns } from "../health/runs.js";
import { inspectTables } from "../health/tables.js";
import { runOnce, type SyncOptions } from "../sync/coordinator.js";
import { outcomeOf, type RunOutcome, type SyncReport } from "../sync/report.js";

/** One run. Afterwards it is recorded and alerts are raised; neither can change how it ends. */
export async function sync(config: Config, options: SyncOptions = {}): Promise<SyncReport> {
  const outcome = await outcomeOf(() => interruptible(options.signal, () => runOnce(config, options)));
  // A wrong flag or a Ctrl-C says nothing about the health of the pipeline.
  if (!hasCode(outcome.error, "USAGE", "ABORTED")) {
    await recordAndAlert(config, outcome, options).catch((error) => {
      if (outcome.report) options.logger?.warn(`alerts were not checked: ${messageOf(error)}`);
    });
  }
  if (outcome.error) throw outcome.error;
  return outcome.report as SyncReport;
}

/** Uses only the run's report and the state file, to keep an idle run fast. */
async function recordAndAlert(config: Config, outcome: RunOutcome, options: SyncOptions): Promise<void> {
  const { report } = outcome;
  const run = runOf(outcome);
  const journal = await Journal.open(config, options);
  const entries = config.tables.filter(({ freshness }) => freshness);
  const schemas = config.defaults.freshness ? config.schemas : [];
  const [{ tables, settings: judged }] = await Promise.all([
    inspectTables({ ...config, tables: entries, schemas, resume: undefined }, journal),
    saveRuns(journal, [run]),
  ]);
  const alerts = [
    ...(report?.slot?.was_lost ? slotAlerts({ name: report.slot.name, state: "lost" }) : []),
    ...retentionAlerts(config, report?.slot?.retained_bytes ?? null, !outcome.error),
    ...activityAlerts("table", tables, judged),
  ];
  for (const alert of alerts) options.logger?.warn(describeAlert(alert));
  const unjudged = ({ kind, subject }: Alert): boolean => {
    // A sync reads no more of the lake than it must, so only `status` can clear what `status` found there.
    if (kind === "unreadable_table")
      return !judged.some(({ name, freshness }) => name === subject && freshness?.column);
    return report ? kind.endsWith("_files") : kind === "source_unavailable" || SOURCE_KINDS.includes(kind);
  };
  await notify(config, journal, { alerts: [...runAlerts(config, run), ...alerts], unjudged }, options);
}
