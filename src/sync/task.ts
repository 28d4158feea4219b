/** One table's task: decide, write, commit and record. It has its own connection, and locks only its own sources. */
import type { Action } from "../delta/log/actions.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { turnover } from "../delta/log/turnover.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { followsSlot } from "../pipeline/prepare.js";
import { commitTable } from "./commit.js";
import type { CommittedLink } from "./links.js";
import type { Observation, ObservedTable } from "./observe.js";
import { recordTable } from "./record.js";
import { emptyReport, type TableReport } from "./report.js";
import { chooseStrategy, type Decision, everyRunReason, type FullRequest, fallback } from "./strategy.js";
import type { WriteContext, WrittenTable } from "./write.js";

/** A table that equals the snapshot, and is recorded so. */
export interface SyncedTable extends ObservedTable {
  readonly report: TableReport;
  /** Its newest version; undefined if the run had no need of its log. */
  readonly snapshot: Snapshot | undefined;
  /** What the run committed to it. */
  readonly actions: readonly Action[];
  readonly committedLinks?: CommittedLink[];
}

/** For a table that `isIdle`. Its record is saved with the next task's, or before the slot is confirmed. */
export async function skipTask(pipeline: Pipeline, seen: Observation, table: ObservedTable): Promise<SyncedTable> {
  const snapshot = table.lake.isLoaded ? (await table.lake.load()).snapshot : undefined;
  const outcome = { strategy: "incremental", snapshot, changed: false, links: table.saved?.links } as const;
  const version = await recordTable(pipeline, seen, table, outcome);
  return { ...table, snapshot, actions: [], report: reportOf(table, { strategy: "incremental" }, version) };
}

export async function runTask(
  pipeline: Pipeline,
  seen: Observation,
  observed: ObservedTable,
  { request, memoryShare }: { request: FullRequest; memoryShare: number },
): Promise<SyncedTable> {
  const { runtime, state } = pipeline;
  const clock = pipeline.clock.fork("merge");
  try {
    // Only now is the log replayed, and the code that reads and writes Parquet loaded.
    const [{ writeTable }, lakeStatus] = await Promise.all([import("./write.js"), observed.lake.load()]);
    const table = { ...observed, lakeStatus };
    const base = lakeStatus.snapshot;
    const upsertByRanges: WriteContext["upsertByRanges"] = async (...merging) =>
      (await import("./ranges/compare.js")).upsertByRanges(pipeline, seen.snapshot, ...merging);
    const context: WriteContext = { upsertByRanges, snapshot: seen.snapshot, request, runtime, clock, memoryShare };
    const write = (decision: Decision): Promise<WrittenTable> => {
      runtime.logger?.debug(`table ${table.config.name}: ${decision.strategy}, ${table.changes.events} row changes`);
      return writeTable(table, base, decision, context).catch((error) => {
        const next = fallback(table.config, decision, error);
        if (!next) throw error;
        return write(next);
      });
    };
    const written = table.staged
      ? await (await import("./ranges/finish.js")).finishLoad(table, table.staged, seen, context)
      : await write(chooseStrategy(table, seen.snapshot.mvcc, request));

    clock.enter("commit");
    const { decision, merge, fetched, transaction } = written;
    const committed = await commitTable(pipeline, base, written, seen.confirmable);
    const { recorded: links, committed: committedLinks } = await written.links.commit(runtime);
    for (const warning of written.warnings) runtime.logger?.warn(warning);
    const addedBytes = base && bytesOf(transaction.actions);
    const version = await recordTable(pipeline, seen, table, {
      ...committed,
      links,
      strategy: decision.strategy,
      addedBytes,
    });
    await state.save();
    if (table.staged) await (await import("./ranges/finish.js")).removeLoad(pipeline, table);

    const { actions } = transaction;
    const report = {
      ...reportOf(table, decision, version),
      ...merge.counts,
      fetched,
      bytes_written: bytesOf(actions),
      dead_bytes: turnover(base, committed.snapshot).removed,
    };
    return { ...table, snapshot: committed.snapshot, actions, committedLinks, report };
  } finally {
    clock.enter();
  }
}

/** A report with no counts. */
export function reportOf(table: ObservedTable, decision: Decision, version: number | null): TableReport {
  const { strategy, reason = null, remedy } = decision;
  const unfollowed = !followsSlot(table) || everyRunReason(table) ? true : undefined;
  return { ...emptyReport(table.config.name, version), strategy, reason, remedy, unfollowed };
}

function bytesOf(actions: readonly Action[]): number {
  return actions.reduce((sum, { add, cdc }) => sum + (add?.deletionVector?.sizeInBytes ?? (add ?? cdc)?.size ?? 0), 0);
}
