/** A table's fourth phase: fetch rows under the snapshot, and merge them into files that are not yet committed. */
import { KeysUnknown } from "../capture/keys-unknown.js";
import { newKeys } from "../capture/new-keys.js";
import { type Batch, tap } from "../columnar/batch.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { convertTable } from "../delta/merge/convert-table.js";
import { Merge, type MergeOptions } from "../delta/merge/merge.js";
import { Transaction } from "../delta/transaction.js";
import type { Stopwatch } from "../pipeline/stopwatch.js";
import type { SharedSnapshot } from "../postgres/shared-snapshot.js";
import { hasKeyIn, hasNullKey, type TextRow } from "../query/key-sql.js";
import { type QueryReader, readQuery } from "../query/reader.js";
import type { Runtime } from "../runtime.js";
import { conversionWarnings, toleratesDamage, withDamageRemedy } from "./keep.js";
import { LinkWrites } from "./links.js";
import type { ObservedTable } from "./observe.js";
import { assertNewColumnsAreNull, pendingRows } from "./pending-rows.js";
import { clearScope, keepRowsOutsideScope, type Scope, whereScope } from "./scope.js";
import type { Decision, FullRequest } from "./strategy.js";
import { assertHistoryFits, Watermark, windowScope } from "./window.js";

export interface WriteContext {
  snapshot: SharedSnapshot;
  request: FullRequest;
  runtime: Runtime;
  clock: Stopwatch;
  /** This task's part of the run's memory budget, from 0 to 1. */
  memoryShare: number;
  /** Upserts all of the query's rows on several threads; false, having done nothing, if the table is not fit for that. */
  upsertByRanges?(reader: QueryReader, merge: Merge, base: Snapshot, options: MergeOptions): Promise<boolean>;
}

export interface WrittenTable {
  decision: Decision;
  /** Holds no action if nothing changed. */
  transaction: Transaction;
  merge: Merge;
  links: LinkWrites;
  /** Rows read from the query. */
  fetched: number;
  warnings: string[];
}

/** What one merge works with. `rows` fetches those that meet a condition. */
interface Merging {
  merge: Merge;
  reader: QueryReader;
  rows(condition?: string): AsyncIterable<Batch>;
  rowsWithKeys(keys: TextRow[]): AsyncIterable<Batch>;
  links: LinkWrites;
  watermark: Watermark | undefined;
}

/** `base` is the version to merge into. If it fails, it leaves no file behind. */
export async function writeTable(
  table: ObservedTable,
  base: Snapshot | undefined,
  decision: Decision,
  { snapshot, request, runtime, clock, memoryShare, upsertByRanges }: WriteContext,
): Promise<WrittenTable> {
  const whole = comparesWholeTable(table, base, decision, request);
  const audit = decision.audit || request.where !== undefined;
  const transaction = new Transaction(table.lake.storage, base);
  const tolerant = audit && whole && toleratesDamage(table.config, request);
  const options = { audit, tolerant, signal: runtime.signal, memoryShare, at: snapshot.takenAt };
  const watermark = table.config.mode === "window" ? new Watermark(table.analysis, base, whole) : undefined;
  const links = new LinkWrites(table, options);
  try {
    // Staged rows were never in a version, so those that are replaced are no past rows.
    const converted = table.staged ? undefined : await convertTable(transaction, table.definition, options);
    if (converted && decision.strategy === "incremental") assertNewColumnsAreNull(table, converted);
    const merge = new Merge(transaction, table.definition, { ...options, converted });
    const reading = { onProgress: runtime.onProgress, expectedRows: table.saved?.rows };
    const { fetched, replacements } = await readQuery(snapshot, table, reading, async (reader) => {
      const rows: Merging["rows"] = (condition) =>
        tap(clock.waitingFor("fetch", reader.rows(condition)), (batch) => watermark?.see(batch));
      const rowsWithKeys: Merging["rowsWithKeys"] = (keys) => clock.waitingFor("fetch", reader.rowsWithKeys(keys));
      const merging = { merge, reader, rows, rowsWithKeys, links, watermark };
      const inParallel = async (): Promise<boolean> =>
        Boolean(base && !watermark && (await upsertByRanges?.(reader, merge, base, { ...options, converted })));
      await (whole ? mergeWhole(merging, request, inParallel) : mergePart(merging, table, base, decision, request));
      return reader;
    });
    await merge.finish();
    if (watermark && (transaction.actions.length > 0 || watermark.needsCommit)) transaction.add(...watermark.actions());
    const backfill = request.where && !whole;
    return {
      decision: backfill ? { strategy: "reconcile", reason: `--full was given, where ${request.where}` } : decision,
      transaction,
      merge,
      links,
      fetched,
      warnings: [...replacements.warnings(), ...conversionWarnings(table.config, converted, merge)],
    };
  } catch (error) {
    await transaction.discard();
    await links.discard();
    throw withDamageRemedy(table.config, error);
  }
}

export function comparesWholeTable(
  table: ObservedTable,
  base: Snapshot | undefined,
  { strategy }: Decision,
  { full, where }: FullRequest,
): boolean {
  if (!base || (full && !where)) return true;
  if (table.config.mode !== "window") return strategy === "reconcile";
  assertHistoryFits(table, base);
  return false;
}

async function mergeWhole(
  { merge, reader, rows, links }: Merging,
  { where }: FullRequest,
  inParallel: () => Promise<boolean>,
): Promise<void> {
  // A mistyped --where is reported even when this run has no use for it.
  if (where) await whereScope(reader, where);
  if (!(await inParallel())) await merge.upsert(rows());
  await merge.deleteUnmatched();
  await links.compareAll(reader.connection);
}

/** The changed keys, the window and a backfill's rows, whichever apply, in one fetch. */
async function mergePart(
  { merge, reader, rows, rowsWithKeys, links, watermark }: Merging,
  table: ObservedTable,
  base: Snapshot | undefined,
  decision: Decision,
  { where }: FullRequest,
): Promise<void> {
  const scopes: Scope[] = [];
  if (watermark) scopes.push(await windowScope(reader, watermark.stored));
  const backfill = where ? await whereScope(reader, where) : undefined;
  if (backfill) scopes.push(backfill);
  const { changed, attached } = await pendingRows(table, base, reader);
  const conditions = scopes.map(({ condition }) => `(${condition})`);
  // On their own, changed keys are fetched by `rowsWithKeys`.
  if (changed && (attached || scopes.length > 0)) conditions.push(`(${hasKeyIn(reader.key, changed.texts)})`);
  if (attached && !changed?.sawNull) await merge.upsert(rows(hasNullKey(reader.key)));
  // Apart from the other rows, since OR would keep the planner from its indexes.
  if (attached) await merge.upsert(rows(`${attached} and (${conditions.join(" or ") || "false"}) is not true`));
  if (!changed && scopes.length === 0) return;
  // A window table whose definition changed takes every row that the source has, and keeps those that it has not.
  const fetched = decision.strategy === "reconcile" && reader.key.length > 0 ? "true" : conditions.join(" or ");

  if (changed?.sawNull) await merge.upsert(rows(hasNullKey(reader.key)));
  if (!changed) await merge.upsert(rows(fetched));
  else {
    const absent = decision.strategy === "incremental" && !backfill && (await newKeys(table, reader, changed.keys));
    if (absent) merge.target.assumeAbsent(absent);
    const unmatched = await merge.replaceKeys(
      changed.keys,
      scopes.length > 0 ? rows(fetched) : rowsWithKeys(changed.texts),
    );
    await links.update(changed.outdatedLinks);
    // A row that looks new may be an old one whose key went from 1.0 to 1.00, unless a rule gives the old form too.
    const mayBeOld = merge.counts.inserted > 0 && !table.analysis.rules.some((rule) => rule.own);
    if (changed.inexact && (unmatched > 0 || mayBeOld)) {
      throw new KeysUnknown({
        reason: "a changed key matched no row, and its type lets equal values be written differently",
        remedy: "Give the key a type such as bigint, text or numeric with a scale.",
      });
    }
  }
  if (backfill && reader.key.length === 0) await keepRowsOutsideScope(merge.target, reader, backfill, fetched);
  for (const scope of scopes) await clearScope(merge, reader, scope, fetched);
}
