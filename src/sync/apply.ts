/** Step 5 for one table: fetch under the snapshot, MERGE, commit. */

import { changedKeys, KeysUnknown } from "../capture/changed-keys.js";
import { type Batch, tap } from "../columnar/batch.js";
import { partitionId } from "../delta/maintenance/compact.js";
import { Merge } from "../delta/merge/merge.js";
import { Transaction } from "../delta/transaction.js";
import { hasCode, messageOf } from "../errors.js";
import { sqlState } from "../postgres/failures.js";
import { formatLsn, type Lsn } from "../postgres/lsn.js";
import { Source } from "../query/reader.js";
import type { Job } from "./job.js";
import { catalogChanged, outdated } from "./observe.js";
import { clearScope, type Scope, spareLookalikes, whereScope } from "./scope.js";
import type { Decision, Request } from "./strategy.js";
import { assertHistoryFits, Watermark, windowScope } from "./window.js";

/** Brings the table to the snapshot. A shortcut that proves unsafe gives way to comparing everything. */
export async function apply(job: Job, first: Decision, request: Request, lsn: Lsn): Promise<void> {
  for (let decision = first; ; ) {
    Object.assign(job.report, {
      strategy: decision.strategy,
      reason: decision.reason ?? null,
      remedy: decision.remedy,
    });
    try {
      return await mergeAndCommit(job, decision, request, lsn);
    } catch (error) {
      const next = fallback(job, decision, error);
      if (!next) throw error;
      decision = next;
    }
  }
}

export function fallback({ config }: Job, { strategy, audit }: Decision, error: unknown): Decision | undefined {
  if (error instanceof KeysUnknown) return { strategy: "reconcile", ...error.reason };
  // A window table may hold history that the source no longer has, so mending it is the user's choice.
  if (hasCode(error, "DAMAGED_FILE") && !audit && config.mode !== "window") {
    return { strategy: "reconcile", reason: error.message, audit: true };
  }
  const state = sqlState(error) ?? "";
  if (strategy === "incremental" && /^(2[23]|42|0A|54)/.test(state)) {
    return { strategy: "reconcile", reason: `its changed keys cannot be fetched: ${messageOf(error)}` };
  }
  return undefined;
}

async function mergeAndCommit(job: Job, decision: Decision, request: Request, lsn: Lsn): Promise<void> {
  const { table, config, pipeline, report } = job;
  const { session, runtime } = pipeline;
  const whole = comparesWholeTable(job, decision, request);
  const audit = decision.audit || request.where !== undefined;
  const transaction = new Transaction(table.storage, table.snapshot);
  const { actions } = transaction;
  const merge = new Merge(transaction, job.definition, {
    audit,
    tolerant: audit && whole,
    signal: runtime.signal,
  });
  const source = new Source(job);
  const mark = config.mode === "window" ? new Watermark(job, whole) : undefined;
  const rows = (condition?: string): AsyncIterable<Batch> => tap(source.rows(condition), (batch) => mark?.see(batch));
  // The second connection opens while the rows are fetched.
  session.side().catch(() => {});

  try {
    await session.main.savepoint(async () => {
      if (!whole) return mergePart(merge, job, source, rows, { decision, request, mark });
      // A mistyped --where is told of even when this run has no use for it.
      if (request.where) await whereScope(job, source, request.where);
      await merge.upsert(rows());
      await merge.deleteUnmatched();
    });
    await merge.finish();
    pipeline.clock.enter("commit");
    if (actions.length > 0 || mark?.needsCommit) {
      // Locks do not freeze functions, types or partitions, and the query ran against their newest definitions.
      if ((await outdated(await session.side(), [job])).length > 0) throw catalogChanged();
      // If this connection is gone so is the lock, and another run may have begun.
      await session.main.query("select");
      const appId = `pg2delta:${pipeline.config.source.slot}`;
      transaction.add({ txn: { appId, version: lsn, lastUpdated: Date.now() } }, ...(mark?.actions() ?? []));
    }
  } catch (error) {
    await transaction.discard();
    throw (await racedDdl(job, error)) ? catalogChanged() : error;
  }
  if (actions.length > 0) await publish(job, merge, transaction, lsn);
  Object.assign(report, merge.counts, { fetched: source.fetched });
  if (request.where && !whole)
    Object.assign(report, { strategy: "reconcile", reason: `--full was given, where ${request.where}` });
  for (const warning of source.warnings()) runtime.logger?.warn(warning);
}

/** Whether the query or its rows may have been refused only because a definition changed under the snapshot. */
async function racedDdl(job: Job, error: unknown): Promise<boolean> {
  if (!hasCode(error, "QUERY_INVALID", "INVALID_VALUE", "DUPLICATE_KEY", "NULL_KEY", "DATABASE_ERROR")) return false;
  return (await outdated(await job.pipeline.session.side(), [job])).length > 0;
}

export function comparesWholeTable(job: Job, { strategy }: Decision, { full, where }: Request): boolean {
  if (strategy === "initial" || (full && !where)) return true;
  if (job.config.mode !== "window") return strategy === "reconcile";
  assertHistoryFits(job);
  return false;
}

/** The changed keys, the window and a backfill's rows, whichever apply, in one fetch. */
async function mergePart(
  merge: Merge,
  job: Job,
  source: Source,
  rows: (condition?: string) => AsyncIterable<Batch>,
  { decision, request, mark }: { decision: Decision; request: Request; mark: Watermark | undefined },
): Promise<void> {
  const scopes: Scope[] = [];
  if (mark) scopes.push(await windowScope(job, mark.stored));
  const backfill = request.where ? await whereScope(job, source, request.where) : undefined;
  if (backfill) scopes.push(backfill);
  const changed = job.changes.keys > 0 ? await changedKeys(job, source) : undefined;
  const conditions = [...scopes, ...(changed ? [changed] : [])].map(({ condition }) => `(${condition})`);
  if (conditions.length === 0) return;
  // A window table whose definition changed takes every row that the source has, and keeps those that it has not.
  const fetched = decision.strategy === "reconcile" && source.key.length > 0 ? "true" : conditions.join(" or ");

  if (changed?.sawNull) await merge.upsert(rows(source.hasNullKey()));
  if (!changed) await merge.upsert(rows(fetched));
  else {
    const unmatched = await merge.replaceKeys(changed.keys, rows(fetched));
    // What looks like a new row may be an old one spelt anew, unless a rule tells of the old spelling.
    const respelt = merge.counts.inserted > 0 && !job.analysis.rules.some((rule) => rule.own);
    if (changed.loose && (unmatched > 0 || respelt)) {
      throw new KeysUnknown({
        reason: "a changed key matched no row, and its type lets equal values be spelt differently",
        remedy: "Give the key a type such as bigint, text or numeric with a scale.",
      });
    }
  }
  if (backfill && source.key.length === 0) await spareLookalikes(merge.target, source, backfill, fetched);
  for (const scope of scopes) await clearScope(merge, job, source, scope, fetched);
}

async function publish(job: Job, merge: Merge, transaction: Transaction, lsn: Lsn): Promise<void> {
  const { table, pipeline, report, touched } = job;
  const parameters = {
    strategy: String(report.strategy),
    ...(report.reason && { reason: report.reason }),
    lsn: formatLsn(lsn),
  };
  const { actions } = transaction;
  const snapshot = await transaction.commit(merge.describe(parameters), pipeline.runtime);
  const reshaped = snapshot.metadata.schemaString !== table.snapshot?.metadata.schemaString;
  job.committed = reshaped || actions.some(({ add, remove }) => add ?? remove);
  table.snapshot = snapshot;
  for (const { add, cdc } of actions) {
    if (add) touched.add(partitionId(add.partitionValues));
    report.bytes_written += add?.deletionVector?.sizeInBytes ?? (add ?? cdc)?.size ?? 0;
  }
}
