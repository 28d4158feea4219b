import type { Pg2DeltaError } from "../errors.js";
import { type RunOutcome, SyncError } from "../pipeline/report.js";
import { storableMessage } from "../postgres/failures.js";
import { plural } from "../units.js";
import type { Journal } from "./journal.js";
import type { FailedTable, Failure, Run, TableStatus } from "./report.js";

const KEPT_RUNS = 100;

export function runOf({ report, error, durationMs }: RunOutcome): Run {
  const total = (count: "inserted" | "updated" | "deleted"): number =>
    (report?.tables ?? []).reduce((sum, table) => sum + table[count], 0);
  const failures = new Map((error instanceof SyncError ? error.failures : []).map((it) => [it.message, it]));
  const failed_tables = report?.tables.flatMap(({ name, error: told }) => {
    const failure = told && failures.get(told.message);
    return failure ? { name, error: storableFailure(failure, [{ name }]) } : [];
  });
  return {
    ended_at: new Date().toISOString(),
    count: 1,
    duration_ms: Math.round(durationMs),
    inserted: total("inserted"),
    updated: total("updated"),
    deleted: total("deleted"),
    error: error && storableFailure(error, failed_tables),
    failed_tables,
  };
}

/** Runs and their alerts are kept in the lake, and an error may quote a row that was to stay out of it. */
function storableFailure(error: Pg2DeltaError, tables: { name: string }[] = []): Failure {
  if (!error.sensitive) return error.toJSON();
  const [first, ...others] = tables.map(({ name }) => `table ${name}`);
  const also = others.length > 0 ? `; ${plural(others.length, "other table")} failed too` : "";
  return {
    code: error.code,
    message: `${first ? `${first}: ` : ""}${storableMessage(error)}${also}`,
    remedy: "The run's own output has the whole message, which is not stored since it may quote a row.",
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
    failed_tables: failedTables([last, run]),
    count: last.count + run.count,
    duration_ms: Math.max(last.duration_ms, run.duration_ms),
    inserted: last.inserted + run.inserted,
    updated: last.updated + run.updated,
    deleted: last.deleted + run.deleted,
  };
}

export async function saveRuns(journal: Journal, runs: Run[]): Promise<void> {
  if (runs.length === 0) return;
  const all = [...(await journal.read<Run>("runs")), ...runs];
  const kept = withoutTables(all.slice(-KEPT_RUNS));
  kept[kept.length - 1].failed_tables = failedTables(all);
  await journal.write("runs", kept);
}

/** As of the last run that reached the tables. */
export function failedTables(runs: Run[]): FailedTable[] | undefined {
  return runs.findLast(({ failed_tables }) => failed_tables)?.failed_tables;
}

export function withoutTables(runs: Run[]): Run[] {
  return runs.map(({ failed_tables, ...run }) => run);
}

export function withFailures(tables: TableStatus[], failed: FailedTable[] = []): TableStatus[] {
  const failures = new Map(failed.map(({ name, error }) => [name, error]));
  return tables.map((table) => ({ ...table, failure: failures.get(table.name) ?? null }));
}
