/**
 * A reconcile of a large table, on several cores. Workers compare its ranges with the lake under the turn's snapshot,
 * and only the rows that differ go through the merge.
 */

import { Readable } from "node:stream";
import { Column } from "../../columnar/column.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import type { Merge, MergeOptions } from "../../delta/merge/merge.js";
import { diffColumns } from "../../delta/schema/columns.js";
import type { Meter } from "../../postgres/meter.js";
import type { SharedSnapshot } from "../../postgres/shared-snapshot.js";
import { exportSnapshot } from "../../postgres/shared-snapshot.js";
import { type KeyRange, rangesBetween } from "../../query/key-order.js";
import { QueryReader } from "../../query/reader.js";
import type { Context } from "../../tables/context.js";
import { cutTable } from "./cut.js";
import type { ComparedRange } from "./range-comparer.js";
import { type Compared, type CompareSetup, comparing } from "./range-comparer.js";
import type { RangeWorker } from "./range-reader.js";
import { RangeThread } from "./thread.js";
import { memoryShareOf, Workers, workerConfig, workerCount } from "./workers.js";

export interface Comparing {
  snapshot: SharedSnapshot;
  /** In the snapshot, with the table locked. */
  reader: QueryReader;
  merge: Merge;
  base: Snapshot;
  meter: Meter;
  /** How many it may read on at once. */
  connections: number;
}

/** Upserts all of the query's rows; false, having done nothing, if the table is not fit for threads. */
export async function upsertByRanges(
  context: Context,
  { snapshot, reader, merge, base, meter, connections }: Comparing,
  options: MergeOptions,
): Promise<boolean> {
  const { runtime } = context;
  const { config, analysis, connection } = reader;
  const { memoryShare = 1, audit = false, tolerant = false } = options;
  const useful = (bytes: number): number => workerCount(context, connections, bytes);
  // Each worker's transaction has a now() of its own. A table that keeps past rows is matched with those too.
  const isPlain = analysis.blindSpots.length === 0 && !merge.layout.closedAt;
  if (useful(Number.POSITIVE_INFINITY) < 2 || !isPlain || diffColumns(base, merge.layout).kind !== "none") return false;
  const cut = await cutTable(connection, reader, { workers: useful });
  if (!cut) return false;
  const ranges = rangesBetween(cut.bounds);
  const count = Math.min(ranges.length, useful(cut.bytes));
  if (count < 2) return false;

  const setup: CompareSetup = {
    config: workerConfig(context, snapshot.replica?.source),
    memoryShare: memoryShare * memoryShareOf(count),
    query: { config, analysis, clock: reader.clock },
    snapshotId: await exportSnapshot(connection),
    defining: [{ protocol: base.protocol }, { metaData: base.metadata }],
    files: merge.target.files.map(({ add }) => add),
    layout: merge.layout,
    audit,
    tolerant,
  };
  const compare = comparing(setup, context.lake.at(config.name));
  const cancel = (): Promise<void> => snapshot.cancel(connection);
  const own: RangeWorker<KeyRange, Compared, ComparedRange> = {
    connected: (work) => work(connection.pid),
    run: (range, emit) => compare(new QueryReader(connection, reader, { cancel }), range, emit),
    close: async () => {},
  };
  const others = Array.from(
    { length: count - 1 },
    () =>
      new RangeThread<KeyRange, Compared, ComparedRange>(
        { kind: "compare", setup },
        snapshot.replica?.signal ?? runtime.signal,
      ),
  );
  const workers = new Workers([own, ...others], runtime, snapshot.watchdog);

  const progress = { task: config.name, unit: "rows", total: cut.rows } as const;
  let merging = Promise.resolve();
  const take = (compared: Compared): Promise<void> => {
    merging = merging.then(async () => {
      reader.fetched += await mergeCompared(merge, compared);
      runtime.onProgress?.({ ...progress, done: reader.fetched });
    });
    return merging;
  };
  const compareAll = (): Promise<void> =>
    workers.forEach(ranges, async (range, run, worker) => {
      const { replaced, cost } = await run(range, take);
      reader.replacements.include(replaced);
      meter.add(cost);
      runtime.logger?.debug(`table ${config.name}: worker ${worker} compared range ${ranges.indexOf(range)}`);
    });
  try {
    await snapshot.pool.lend(others.length, () => compareAll().finally(() => workers.close()));
  } finally {
    runtime.onProgress?.({ ...progress, done: reader.fetched, finished: true });
  }
  return true;
}

/** Returns how many source rows that was. */
async function mergeCompared(merge: Merge, { same, differing }: Compared): Promise<number> {
  const { files, positions } = same;
  for (let row = 0; row < files.length; row++) merge.target.files[files[row]].matched.add(positions[row]);
  merge.counts.unchanged += files.length;
  const batch = differing.map(({ bytes, offsets }) => new Column(bytes, offsets));
  if (batch[0].rows > 0) await merge.upsert(Readable.from([batch]));
  return files.length + batch[0].rows;
}
