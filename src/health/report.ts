/**
 * Health: whether a pipeline is keeping up. database.ts, files.ts and tables.ts gather the report below; freshness.ts
 * judges ages; journal.ts remembers runs and alerts; alerts/ decides and sends alerts; export/ gives the report to
 * Prometheus and to a browser. "Source" always means the Postgres database. See docs/operations.md.
 */
import type { ErrorCode } from "../errors.js";

export type Freshness = "fresh" | "watch" | "stale";

export interface Failure {
  code: ErrorCode;
  message: string;
  remedy?: string;
}

/** What `status` found. Times are ISO 8601, in UTC. */
export interface StatusReport {
  checked_at: string;
  lake: string | null;
  /** With an error, Postgres could not be asked, and what only it knows is null or empty. */
  source: { error: Failure | null };
  slot: SlotStatus;
  /** The server's other slots that hold WAL, the largest first. */
  other_slots: OtherSlot[];
  tables: TableStatus[];
  /** The tables that this pipeline wrote and syncs no more. Only `status` looks for them. */
  orphans?: string[];
  /** The file series under `files`. */
  files: Activity[];
  /** Oldest first. */
  runs: Run[];
  alerts: HeldAlert[];
}

export interface SlotStatus {
  name: string;
  /** `none`: there is no slot, and no table relies on one yet. `unknown`: Postgres could not be asked. */
  state: "ok" | "lost" | "missing" | "none" | "unknown";
  retained_bytes: number | null;
  pending_bytes: number | null;
  /** `alerts.retained_wal`. */
  limit_bytes: number;
  /** How much more WAL may be written before the server invalidates the slot; null without a cap. */
  safe_bytes: number | null;
  wal_status: string | null;
  /** Why it is lost, as Postgres 17 and later tell it. */
  lost_reason?: string;
}

export interface OtherSlot {
  name: string;
  /** Null for a physical slot. */
  database: string | null;
  active: boolean;
  retained_bytes: number;
}

export interface Activity {
  name: string;
  /** Null without a `freshness` setting, or after an error. */
  freshness: Freshness | null;
  /** The age that freshness is judged by; null when there is nothing to count from. */
  age_seconds: number | null;
  /** The newest value of `freshness.column`. */
  newest: string | null;
  last_success: string | null;
  last_change: string | null;
  error?: Failure;
}

export interface TableStatus extends Activity {
  version: number | null;
  rows: number | null;
  files: number | null;
  size_bytes: number | null;
  /** On storage, and in no live file: what older versions need, until a vacuum. Only `status` measures it. */
  dead_bytes: number | null;
  /** About the last day's writes, the first load aside. */
  daily_growth_bytes: number | null;
  /** What Postgres read for its last sync that had something to do, and for all of them. */
  source_rows: number | null;
  source_ms: number | null;
  source_rows_total: number | null;
  source_ms_total: number | null;
  /** The age of the snapshot that it equals, which is the most that it can be behind. */
  delay_seconds: number | null;
  /** Row changes that the slot has given, and that it has yet to merge. */
  backlog_changes: number | null;
  sync_every_seconds: number | null;
  /** Why the last run could not sync it. `error` says why it could not be checked. */
  failure: Failure | null;
  /** Why its Iceberg metadata is behind its Delta log. */
  publish_error?: Failure;
  /** Set while a watch spaces out its commits: why, and what would avoid it. */
  paced?: string;
}

/** One run, or consecutive runs of a watch that ended alike. */
export interface Run {
  ended_at: string;
  count: number;
  /** Of the slowest. */
  duration_ms: number;
  inserted: number;
  updated: number;
  deleted: number;
  error?: Failure;
  /** Absent if the run ended before it reached the tables. The journal keeps only the latest list. */
  failed_tables?: FailedTable[];
}

export interface FailedTable {
  name: string;
  error: Failure;
}

export const ALERT_KINDS = [
  "retained_wal",
  "lost_slot",
  "missing_slot",
  "source_unavailable",
  "failed_run",
  "stalled_run",
  "low_disk",
  "held_table",
  "unpublished_table",
  "stale_table",
  "stopped_table",
  "unreadable_table",
  "stale_files",
  "unreadable_files",
] as const;

export type AlertKind = (typeof ALERT_KINDS)[number];

/** The alerts that cannot be judged while the source is unavailable. */
export const SOURCE_KINDS: AlertKind[] = [
  "retained_wal",
  "lost_slot",
  "missing_slot",
  "stale_files",
  "unreadable_files",
];

export interface Alert {
  kind: AlertKind;
  /** The name of the slot, the table or the file series. With `kind`, it tells one alert from another. */
  subject: string;
  message: string;
  remedy?: string;
}

export interface HeldAlert extends Alert {
  since: string;
}

/** A change in an alert, as the webhook receives it. */
export interface Notice extends HeldAlert {
  state: "firing" | "reminder" | "resolved";
}
