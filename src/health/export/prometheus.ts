/**
 * The status as Prometheus metrics: https://prometheus.io/docs/instrumenting/exposition_formats/
 * A figure that is not known has no sample.
 */
import { SECOND } from "../../units.js";
import { type Activity, ALERT_KINDS, type StatusReport, type TableStatus } from "../report.js";

type Sample = [labels: Record<string, string>, value: number | boolean | null | undefined];

export interface Metric {
  name: string;
  help: string;
  samples: Sample[];
}

export function renderMetrics(pipeline: string, metrics: Metric[]): string {
  return metrics.map((metric) => renderMetric(metric, pipeline)).join("");
}

export function statusMetrics({ source, slot, other_slots, tables, files, runs, alerts }: StatusReport): Metric[] {
  const last = runs.at(-1);
  const single = (name: string, help: string, value: Sample[1]): Metric => ({ name, help, samples: [[{}, value]] });
  const ofTables = (
    name: string,
    help: string,
    field: Extract<
      keyof TableStatus,
      "rows" | "files" | "version" | `${string}_bytes` | `source_${string}` | "delay_seconds" | "backlog_changes"
    >,
    unit = 1,
  ): Metric => ({
    name,
    help,
    samples: tables.map((table) => [{ table: table.name }, table[field] && table[field] / unit]),
  });
  return [
    single("source_up", "Whether Postgres could be asked.", !source.error),
    single(
      "slot_ok",
      "Whether the slot exists and is valid.",
      /none|unknown/.test(slot.state) ? null : slot.state === "ok",
    ),
    single("slot_retained_bytes", "WAL that the server keeps for the slot.", slot.retained_bytes),
    single("slot_pending_bytes", "WAL that the slot has yet to confirm.", slot.pending_bytes),
    single("slot_limit_bytes", "The retention above which an alert is raised.", slot.limit_bytes),
    single("slot_safe_bytes", "WAL that may be written before the slot is invalidated.", slot.safe_bytes),
    {
      name: "other_slot_retained_bytes",
      help: "WAL that the server keeps for another slot.",
      samples: other_slots.map(({ name, retained_bytes }) => [{ slot: name }, retained_bytes]),
    },
    ofTables("table_rows", "Rows in the lake table.", "rows"),
    ofTables("table_files", "Live data files.", "files"),
    ofTables("table_size_bytes", "Size of the live data files.", "size_bytes"),
    ofTables("table_dead_bytes", "Size of the files that only older versions need.", "dead_bytes"),
    ofTables("table_daily_growth_bytes", "About the last day's writes.", "daily_growth_bytes"),
    ofTables("table_version", "The Delta version.", "version"),
    ofTables("table_source_rows", "Rows that Postgres read for its last sync that did anything.", "source_rows"),
    ofTables("table_source_seconds", "How long that sync waited for them.", "source_ms", SECOND),
    ofTables("table_source_rows_total", "Rows that Postgres has read for it.", "source_rows_total"),
    ofTables("table_source_seconds_total", "How long its syncs have waited for them.", "source_ms_total", SECOND),
    ofTables("table_delay_seconds", "The most that it can be behind the source.", "delay_seconds"),
    ofTables("table_backlog_changes", "Row changes that wait in its backlog.", "backlog_changes"),
    {
      name: "table_failing",
      help: "Whether the last sync failed for it, or held it.",
      samples: tables.map(({ name, failure }) => [{ table: name }, failure !== null]),
    },
    ...activityMetrics("table", tables),
    ...activityMetrics("files", files),
    single("last_run_success", "Whether the last sync succeeded.", last && !last.error),
    single("last_run_timestamp_seconds", "When the last sync ended.", epochSeconds(last?.ended_at)),
    single("last_run_duration_seconds", "How long the last sync took.", last && last.duration_ms / SECOND),
    {
      name: "alerts",
      help: "Alerts that hold.",
      samples: ALERT_KINDS.map((kind) => [{ kind }, alerts.filter((alert) => alert.kind === kind).length]),
    },
  ];
}

function activityMetrics(of: "table" | "files", all: Activity[]): Metric[] {
  const metric = (name: string, help: string, value: (activity: Activity) => Sample[1]): Metric => ({
    name: `${of}_${name}`,
    help,
    samples: all.map((activity) => [{ [of]: activity.name }, value(activity)]),
  });
  return [
    metric("last_success_timestamp_seconds", "When it last succeeded.", (each) => epochSeconds(each.last_success)),
    metric("last_change_timestamp_seconds", "When its rows last changed.", (each) => epochSeconds(each.last_change)),
    metric("age_seconds", "The age that freshness is judged by.", (each) => each.age_seconds),
    metric(
      "freshness",
      "0 is fresh, 1 watch, 2 stale.",
      ({ freshness }) => freshness && ["fresh", "watch", "stale"].indexOf(freshness),
    ),
  ];
}

function epochSeconds(time: string | null | undefined): number | null {
  return time ? Date.parse(time) / SECOND : null;
}

function renderMetric({ name, help, samples }: Metric, pipeline: string): string {
  const full = `pg2delta_${name}`;
  const lines = samples.flatMap(([labels, value]) => {
    if (value === null || value === undefined) return [];
    const pairs = Object.entries({ pipeline, ...labels }).map(([label, text]) => `${label}="${escaped(text)}"`);
    return `${full}{${pairs}} ${Number(value)}\n`;
  });
  const type = name.endsWith("_total") ? "counter" : "gauge";
  return lines.length > 0 ? `# HELP ${full} ${help}\n# TYPE ${full} ${type}\n${lines.join("")}` : "";
}

function escaped(text: string): string {
  return text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");
}
