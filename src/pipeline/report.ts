import { asPg2DeltaError, type ErrorCode, Pg2DeltaError } from "../errors.js";
import type { Meter } from "../postgres/meter.js";
import type { Strategy } from "../state/state.js";
import type { Timed } from "../stopwatch.js";

export type { Strategy };

export interface TableReport {
  name: string;
  /** Null if the table failed before one was chosen. */
  strategy: Strategy | null;
  /** Why the table was reconciled. */
  reason: string | null;
  remedy?: string | null;
  /** Rows read from the query. */
  fetched: number;
  /** Rows that Postgres read for it, in the source tables and their indexes, and how long we waited for that. */
  source_rows: number;
  source_ms: number;
  inserted: number;
  updated: number;
  deleted: number;
  unchanged: number;
  /** The Delta version that the table is now at; null if there is no table. */
  version: number | null;
  bytes_written: number;
  /** Of the files that the commit replaced. They stay on storage until a vacuum. */
  dead_bytes: number;
  /** Set if the slot cannot tell what changed in it, so that every run reads it again. */
  unfollowed?: true;
  /** Why its Iceberg metadata is behind its Delta log. The run does not fail for it. */
  publish_error?: { code: ErrorCode; message: string; remedy?: string };
  error?: { code: ErrorCode; message: string; remedy?: string; sensitive?: true };
}

export interface SyncReport {
  /** The position that the tables now reflect. */
  lsn: string;
  tables: TableReport[];
  /** Null if no table uses one. `retained_bytes` is as the run left it; `was_lost`, if it replaced an invalid one. */
  slot: { name: string; created: boolean; was_lost?: true; lost_reason?: string; retained_bytes: number } | null;
  /** Milliseconds, summed over tables that ran side by side. `fetch` is the time spent waiting for rows and decoding them. */
  timings: Record<Timed, number>;
  /** By the clock. */
  duration_ms: number;
}

/** The message of a run in which hundreds of tables fail names this many. The report has them all. */
const MOST_FAILURES = 20;

/** A run in which something failed after other work may have succeeded. It takes the first failure's code. */
export class SyncError extends Pg2DeltaError {
  override readonly name = "SyncError";
  readonly report: SyncReport;
  readonly failures: Pg2DeltaError[];

  constructor(failures: Pg2DeltaError[], report: SyncReport) {
    const [first, ...others] = failures.slice(0, MOST_FAILURES);
    const untold = failures.length - MOST_FAILURES;
    const more =
      others.map(({ message }) => `\nalso ${message}`).join("") +
      (untold > 0 ? `\nand ${untold} more, which --json lists` : "");
    const remedy = [...new Set([first, ...others].flatMap((failure) => failure.remedy?.split("\n") ?? []))].join("\n");
    super(first.code, first.message + more, { remedy, cause: first, sensitive: others.some((it) => it.sensitive) });
    this.report = report;
    this.failures = failures;
  }
}

/** How a run ended. It has both a report and an error if only a table, or `on_change`, failed. */
export interface RunOutcome {
  report?: SyncReport;
  error?: Pg2DeltaError;
  durationMs: number;
}

export async function outcomeOf(run: () => Promise<SyncReport>): Promise<RunOutcome> {
  const began = process.hrtime.bigint();
  const ended = await run().then(
    (report) => ({ report }),
    (error) => ({ report: error instanceof SyncError ? error.report : undefined, error: asPg2DeltaError(error) }),
  );
  return { ...ended, durationMs: Number(process.hrtime.bigint() - began) / 1e6 };
}

export function emptyReport(name: string, version: number | null): TableReport {
  const counts = { fetched: 0, inserted: 0, updated: 0, deleted: 0, unchanged: 0 };
  return {
    name,
    strategy: null,
    reason: null,
    ...counts,
    version,
    bytes_written: 0,
    dead_bytes: 0,
    source_rows: 0,
    source_ms: 0,
  };
}

export function costReport({ cost }: Meter): Pick<TableReport, "source_rows" | "source_ms"> {
  return { source_rows: cost.rows, source_ms: cost.ms };
}

export function changedRows({ inserted, updated, deleted }: TableReport): number {
  return inserted + updated + deleted;
}

/** One table's report over two turns. The first strategy that did work is the one to tell. */
export function combineReports(earlier: TableReport | undefined, later: TableReport): TableReport {
  if (!earlier) return later;
  const combined = {
    ...(earlier.error || earlier.strategy === "incremental" ? later : earlier),
    version: later.version,
    error: later.error,
  };
  for (const count of [
    "fetched",
    "inserted",
    "updated",
    "deleted",
    "unchanged",
    "bytes_written",
    "dead_bytes",
    "source_rows",
    "source_ms",
  ] as const) {
    combined[count] = earlier[count] + later[count];
  }
  return combined;
}
