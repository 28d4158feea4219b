import type { Config } from "../config/schema.js";
import { interruptible, Pg2DeltaError } from "../errors.js";
import { notify, recordedAlerts } from "../health/alerts/notify.js";
import {
  activityAlerts,
  hasCaughtUp,
  publishAlerts,
  retentionAlerts,
  runAlerts,
  slotAlerts,
} from "../health/alerts/rules.js";
import { diskAlerts, withDeadBytes } from "../health/disk.js";
import { Journal } from "../health/journal.js";
import { orphanNames, stoppedAlerts } from "../health/orphans.js";
import { withPacing } from "../health/paced.js";
import { type Alert, type Run, SOURCE_KINDS, type StatusReport } from "../health/report.js";
import { failedTables, withFailures, withoutTables } from "../health/runs.js";
import { inspectSource } from "../health/source.js";
import { inspectTables, type Sizes } from "../health/tables.js";
import type { PipelineOptions } from "../pipeline/session.js";
import type { Runtime } from "../runtime.js";
import { statePath } from "../state/state.js";

/**
 * The pipeline's health; what changed in `alerts` goes to the webhook. It does not wait for a running sync, and
 * reports on the lake when Postgres is down.
 */
export async function status(config: Config, options: PipelineOptions = {}): Promise<StatusReport> {
  return interruptible(options.signal, async () => {
    const journal = await Journal.open(config, options);
    const resumes = config.resume && (await journal.lake?.stat(statePath(config.source.slot)));
    if (!resumes && config.tables.length + config.schemas.length + config.files.length === 0) {
      throw new Pg2DeltaError("CONFIG_INVALID", "there are no tables or files to report on", {
        remedy: "List them in the configuration, or give --lake a lake that has been synced.",
      });
    }
    const report = await checkHealth(config, journal, options, { sizes: new Map() });
    const tables = await withPacing(journal, await withDeadBytes(journal.lake, report.tables));
    return { ...report, tables, orphans: await orphanNames(config, journal.lake) };
  });
}

/** `transient` are alerts about a slot that a run has since replaced. A watch gives `stalled`, which it knows first-hand. */
export async function checkHealth(
  config: Config,
  journal: Journal,
  runtime: Runtime,
  { sizes, transient = [], stalled }: { sizes?: Sizes; transient?: Alert[]; stalled?: Alert[] },
): Promise<StatusReport> {
  const checked_at = new Date().toISOString();
  const { state, settings, tables } = await inspectTables(config, journal, sizes);
  const { source, slot, other_slots, files, holders, syncRunning } = await inspectSource(
    { ...config, tables: settings },
    state,
    runtime,
  );
  const runs = await journal.read<Run>("runs");
  const { error } = source;
  const unavailable: Alert[] = error
    ? [{ kind: "source_unavailable", subject: slot.name, message: error.message, remedy: error.remedy }]
    : [];
  const found = [
    ...unavailable,
    ...(slot.state === "ok" ? transient : slotAlerts(slot)),
    ...retentionAlerts(config, slot.retained_bytes, hasCaughtUp(config, slot), holders),
    ...runAlerts(config, runs.at(-1)),
    // Only the stalled process can tell that it is. What it recorded holds for as long as it has the lock.
    ...(stalled ?? (syncRunning === false ? [] : await recordedAlerts(journal, "stalled_run"))),
    ...(await diskAlerts(
      journal.lake,
      tables.reduce((sum, table) => sum + (table.daily_growth_bytes ?? 0), 0),
    )),
    ...activityAlerts("table", tables, settings),
    ...publishAlerts(tables),
    ...(await stoppedAlerts(config, state, journal.lake)),
    ...activityAlerts("files", files, config.files),
  ];
  const unjudged = ({ kind }: Alert): boolean => error !== null && SOURCE_KINDS.includes(kind);
  const alerts = await notify(config, journal, { alerts: found, unjudged }, runtime);
  return {
    checked_at,
    lake: config.lake ?? null,
    source,
    slot,
    other_slots,
    tables: withFailures(tables, failedTables(runs)),
    files,
    runs: withoutTables(runs),
    alerts,
  };
}
