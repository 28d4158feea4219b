import type { RunOutcome } from "../sync/report.js";
import type { Journal } from "./journal.js";
import type { Run } from "./report.js";

const KEPT_RUNS = 100;

export function runOf({ report, error, durationMs }: RunOutcome): Run {
  const total = (count: "inserted" | "updated" | "deleted"): number =>
    (report?.tables ?? []).reduce((sum, table) => sum + table[count], 0);
  return {
    ended_at: new Date().toISOString(),
    count: 1,
    duration_ms: Math.round(durationMs),
    inserted: total("inserted"),
    updated: total("updated"),
    deleted: total("deleted"),
    error: error?.toJSON(),
  };
}

/** Adds a run to a list, folding it into the last if both ended alike. */
export function fold(runs: Run[], run: Run): void {
  const last = runs.at(-1);
  if (!last || last.error?.code !== run.error?.code) {
    runs.push(run);
    return;
  }
  runs[runs.length - 1] = {
    ...run,
    count: last.count + run.count,
    duration_ms: Math.max(last.duration_ms, run.duration_ms),
    inserted: last.inserted + run.inserted,
    updated: last.updated + run.updated,
    deleted: last.deleted + run.deleted,
  };
}

export async function saveRuns(journal: Journal, runs: Run[]): Promise<void> {
  if (runs.length > 0) await journal.write("runs", [...(await journal.read<Run>("runs")), ...runs].slice(-KEPT_RUNS));
}
