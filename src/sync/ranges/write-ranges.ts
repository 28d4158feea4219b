/** Hands a load's unwritten ranges to the workers, and keeps the receipts. */
import type { Receipt } from "../../pipeline/manifest.js";
import type { Pipeline } from "../../pipeline/pipeline.js";
import { awaitReplica } from "../../postgres/replica.js";
import { Watchdog } from "../../postgres/watchdog.js";
import { rangesBetween } from "../../query/key-order.js";
import { newPartitions } from "../../query/migrations.js";
import type { AnalysedQuery } from "../../query/reader.js";
import { plural } from "../../units.js";
import { type Load, stagedDefinition } from "./plan.js";
import type { RangeWorker } from "./range-reader.js";
import { RangeWriter, type WriteJob } from "./range-writer.js";
import { RangeThread } from "./thread.js";
import { memoryShareOf, Workers, workerCount } from "./workers.js";

export interface WrittenRanges {
  /** By range, of all that are written by now. */
  receipts: Map<number, Receipt>;
  /** The ranges that this call wrote, and their rows. */
  written: number;
  fetched: number;
}

/** Writes the ranges that have no receipt; with `part`, only that part's. Call it outside a transaction. */
export async function writeRanges(pipeline: Pipeline, load: Load, part?: number): Promise<WrittenRanges> {
  const { session, runtime } = pipeline;
  const { manifest, store, table } = load;
  const { config } = table;
  const ranges = rangesBetween(manifest.bounds);
  const receipts = await store.receipts(manifest);
  const isOurs = (range: number): boolean =>
    part === undefined || (manifest.firstPart + range) % manifest.parts === part;
  const pending = [...ranges.keys()].filter((range) => isOurs(range) && !receipts.has(range));
  if (pending.length === 0) return { receipts, written: 0, fetched: 0 };
  if (receipts.size > 0 && part === undefined)
    runtime.logger?.info(
      `Resuming the first load of ${config.name}: ${receipts.size} of ${plural(ranges.length, "range")} done.`,
    );

  const share = pending.length / ranges.length;
  const { replica, give_way_after } = pipeline.config.source;
  const replayed = replica ? await awaitReplica(session, pipeline.server, replica, runtime) : undefined;
  const servers = { primaryStartedAt: pipeline.server.startedAt, replayed };
  // The workers' connections take the place of the pool's.
  await session.pool.trim(0);
  const writers = startWriters(
    pipeline,
    Math.min(pending.length, workerCount(pipeline, session.pool.size, share * manifest.bytes)),
  );
  // A replica itself cancels a reader that is in the way of DDL.
  const watchdog = replica ? undefined : new Watchdog(session.main, give_way_after.ms);
  const workers = new Workers(writers, runtime, watchdog);
  const progress = { task: config.name, unit: "rows", total: Math.round(share * manifest.state.rows) } as const;
  const job = {
    ...queryAsCut(load),
    servers,
    load: manifest.id,
    definition: stagedDefinition(pipeline, table, manifest),
  };
  let fetched = 0;
  try {
    await workers.forEach(pending, async (range, run, worker) => {
      if (session.main.failure) throw session.main.failure;
      const receipt = await run({ ...job, range: ranges[range] }, (rows) => {
        fetched += rows;
        runtime.onProgress?.({ ...progress, done: fetched });
      });
      receipts.set(range, await store.addReceipt(manifest, range, receipt));
      runtime.logger?.debug(
        `table ${config.name}: worker ${worker} wrote range ${range}, ${plural(receipt.rows, "row")}`,
      );
    });
  } finally {
    runtime.onProgress?.({ ...progress, done: fetched, finished: true });
    watchdog?.stop();
    await workers.close();
  }
  return { receipts, written: pending.length, fetched };
}

/**
 * The table without the columns and partitions that came after it was cut, checked against today's catalog. The last
 * step adds those, as a sync does after a migration, and so nothing is left of one that has gone again by then.
 */
function queryAsCut({ table: { config, analysis }, manifest }: Load): AnalysedQuery {
  const { analysis: asCut } = manifest.state;
  const added = newPartitions(asCut, analysis).map(({ oid }) => oid);
  const where =
    added.length > 0 ? `(${config.where ?? "true"}\n) and tableoid not in (${added.join(", ")})` : config.where;
  return {
    config: { ...config, where },
    analysis: { ...asCut, objects: analysis.objects, fingerprint: analysis.fingerprint },
  };
}

function startWriters({ config, lake, runtime }: Pipeline, count: number): RangeWorker<WriteJob, number, Receipt>[] {
  const { url, replica } = config.source;
  const setup = {
    config: { ...config, tables: [], source: { ...config.source, url: replica ?? url } },
    memoryShare: memoryShareOf(count),
  };
  return Array.from({ length: count }, (_, index) =>
    index === 0
      ? new RangeWriter(setup, runtime.signal, lake)
      : new RangeThread({ kind: "write", setup }, runtime.signal),
  );
}
