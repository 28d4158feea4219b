/** Executes a `WritePlan`: fetches its rows under the snapshot, and merges them into files that are not yet committed. */

import type { ChangedKeys } from "../capture/changed-keys.js";
import { KeysUnknown, refuseRespelt } from "../capture/keys-unknown.js";
import { newKeys } from "../capture/new-keys.js";
import type { Batch } from "../columnar/batch.js";
import { tap } from "../columnar/batch.js";
import { convertTable } from "../delta/merge/convert-table.js";
import type { MergeCounts } from "../delta/merge/merge.js";
import { Merge } from "../delta/merge/merge.js";
import { Transaction } from "../delta/transaction.js";
import type { SharedSnapshot } from "../postgres/shared-snapshot.js";
import type { MvccSnapshot } from "../postgres/snapshot.js";
import { rowsWithKeys } from "../query/by-key.js";
import type { TextRow } from "../query/key-sql.js";
import type { QueryReader } from "../query/reader.js";
import { readQuery } from "../query/reader.js";
import type { Doubt } from "../query/reason.js";
import type { LateBounds, Loss } from "../state/state.js";
import type { Stopwatch } from "../stopwatch.js";
import type { Context } from "../tables/context.js";
import { appendedRows } from "./append.js";
import type { Decision } from "./decide.js";
import { fetchAhead } from "./fetch-ahead.js";
import { conversionWarnings, toleratesDamage, withDamageRemedy } from "./keep.js";
import { LinkWrites } from "./links.js";
import { assertFewDeletes } from "./max-deleted.js";
import type { LoadedTable, WritePlan } from "./plan.js";
import { resolve } from "./plan.js";
import { clearScope } from "./scope.js";
import { Watermark } from "./window.js";

export interface WriteOptions {
  snapshot: SharedSnapshot;
  stopwatch: Stopwatch;
  /** This task's part of the memory budget, from 0 to 1. */
  memoryShare: number;
  /** How many it may read on at once. */
  connections: number;
  /** Called once it is in the snapshot, with its sources locked. */
  onReading?(): void;
  onDoubt?(doubt: Doubt): void;
  /** Called before it fails for `max_deleted`. */
  onHeld?(loss: Loss): Promise<void>;
}

export interface WrittenTable {
  decision: Decision;
  /** The one that its rows equal. */
  snapshot: MvccSnapshot;
  /** Holds no action if nothing changed. */
  transaction: Transaction;
  counts: MergeCounts;
  links: LinkWrites;
  /** Rows read from the query. */
  fetched: number;
  warnings: string[];
  late?: LateBounds;
}

/** What the steps of one plan share. */
interface Merging {
  table: LoadedTable;
  merge: Merge;
  reader: QueryReader;
  links: LinkWrites;
  /** Times the rows, and shows them to the watermark. */
  fetch(rows: AsyncIterable<Batch>): AsyncIterable<Batch>;
  /** Upserts every row on several threads; false, having done nothing, if the table is not fit for that. */
  inParallel(): Promise<boolean>;
}

/** If it fails, it leaves no file behind. */
export async function execute(
  context: Context,
  table: LoadedTable,
  decision: Decision,
  { snapshot, stopwatch, memoryShare, connections, onReading, onHeld }: WriteOptions,
): Promise<WrittenTable> {
  const { runtime } = context;
  const { config, analysis, base, request } = table;
  const { audit } = decision;
  const whole = decision.steps.includes("all");
  const transaction = new Transaction(table.lake.storage, base);
  const tolerant = audit && whole && toleratesDamage(config, request);
  const options = {
    audit,
    tolerant,
    signal: runtime.signal,
    memoryShare,
    at: snapshot.takenAt,
    floatSums: analysis.floatSums,
  };
  const watermark = config.mode === "window" ? new Watermark(table, base, whole) : undefined;
  const links = new LinkWrites(table, options);
  try {
    const conversion = table.schema?.conversion;
    const converted = conversion && (await convertTable(transaction, conversion, options));
    const merge = new Merge(transaction, table.definition, { ...options, converted, knownKeys: context.knownKeys });
    const reading = { onProgress: runtime.onProgress, expectedRows: table.cursor?.rows };
    const { fetched, replacements } = await readQuery(snapshot, table, reading, async (reader) => {
      onReading?.();
      await watermark?.allowForZone(reader);
      const fetch: Merging["fetch"] = (rows) =>
        tap(stopwatch.waitingFor("fetch", rows), (batch) => watermark?.see(batch));
      const inParallel = async (): Promise<boolean> => {
        if (!base || watermark || converted) return false;
        const { upsertByRanges } = await import("./ranges/compare.js");
        return upsertByRanges(context, { snapshot, reader, merge, base, meter: table.meter, connections }, options);
      };
      await runSteps({ table, merge, reader, links, fetch, inParallel }, await resolve(table, decision, reader));
      return reader;
    });
    await assertFewDeletes(table, merge, onHeld);
    await merge.finish();
    if (watermark && (transaction.actions.length > 0 || watermark.needsCommit)) transaction.add(...watermark.actions());
    return {
      decision,
      snapshot: snapshot.mvcc,
      transaction,
      counts: merge.counts,
      links,
      fetched,
      late: snapshot.open && watermark?.lateBounds(snapshot.open),
      warnings: [...replacements.warnings(), ...links.warnings, ...conversionWarnings(config, converted, merge)],
    };
  } catch (error) {
    await transaction.discard();
    await links.discard();
    throw withDamageRemedy(config, error);
  }
}

/** A merge takes each key once, so each fetch leaves out what the earlier ones took. */
async function runSteps(merging: Merging, { steps }: WritePlan): Promise<void> {
  const { merge, reader, links, fetch } = merging;
  let taken: string | undefined;
  const untaken = (condition: string): string => (taken ? `(${condition}) and (${taken}) is not true` : condition);
  for (const step of steps) {
    if (step.kind === "all") {
      if (!(await merging.inParallel())) await merge.upsert(fetch(reader.rows()));
      await merge.deleteUnmatched();
      await links.compareAll(reader.connection);
    } else if (step.kind === "scope" && step.partitions) {
      for (const from of step.partitions.froms)
        await merge.upsert(fetch(reader.rowsFrom(from, untaken(step.condition))));
      reader.leaveOut(step.partitions.oids);
    } else if (step.kind === "scope" && step.condition !== "false") {
      if (taken !== "true") await merge.upsert(fetch(reader.rows(untaken(step.condition), step.tenants)));
      taken = taken && taken !== "true" ? `(${taken}) or (${step.condition})` : (taken ?? step.condition);
    } else if (step.kind === "append") {
      await merge.append(fetch(appendedRows(merging.table, step, reader, untaken("true"))));
    } else if (step.kind === "keys") {
      const rowsOf = (values: TextRow[]): AsyncGenerator<Batch> =>
        rowsWithKeys(reader, { ...step.keys, values }, taken && untaken("true"));
      await mergeKeys(merging, step.keys, rowsOf, steps.length === 1);
    }
  }
  for (const step of steps)
    if (step.kind === "scope" && step.scope) await clearScope(merge, reader, step.scope, taken as string);
}

async function mergeKeys(
  { table, merge, reader, links, fetch }: Merging,
  changed: ChangedKeys,
  rowsOf: (keys: TextRow[]) => AsyncGenerator<Batch>,
  isOnlyStep: boolean,
): Promise<void> {
  let mayBeMisspelt = false;
  const isWholeKey = changed.columns === table.analysis.key;
  const batches = changed.batches(reader);
  const [only] = isOnlyStep && isWholeKey && Array.isArray(batches) ? batches : [];
  const absent = only && (await newKeys(table, reader, only.keys));
  if (absent) merge.target.assumeAbsent(absent);
  for await (const { keys, rows } of fetchAhead(batches, rowsOf, () => reader.cancel())) {
    if (!isWholeKey) {
      await merge.upsert(fetch(rows));
      await merge.deleteMatching(changed.columns, keys);
      continue;
    }
    const unmatched = await merge.replaceKeys(keys, fetch(rows), changed.isOneBatch ? undefined : refuseRespelt);
    mayBeMisspelt ||= reader.key.some(({ exact }, place) => !exact && unmatched[place].data.length > 0);
  }
  await links.update(changed.outdatedLinks, reader);
  // A row that looks new may be an old one whose key went from 1.0 to 1.00, unless a rule gives the old form too.
  const mayBeOld = merge.counts.inserted > 0 && !table.analysis.rules.some((rule) => rule.own);
  if (changed.inexact && (mayBeMisspelt || mayBeOld)) {
    throw new KeysUnknown({
      reason: "a changed key matched no row, and its type lets equal values be written differently",
      remedy: "Give the key a type such as bigint, text or numeric with a scale.",
    });
  }
}
