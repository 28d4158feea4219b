/** Hands a load's unwritten ranges to the workers, and keeps the receipts. */

import type { SourceOptions } from "../../postgres/source.js";
import { Watchdog } from "../../postgres/watchdog.js";
import { atClock } from "../../query/clock.js";
import { rangesBetween } from "../../query/key-order.js";
import { newPartitions } from "../../query/migrations.js";
import type { AnalysedQuery } from "../../query/reader.js";
import { narrowed } from "../../query/select.js";
import type { Manifest, Receipt } from "../../state/manifest.js";
import { ManifestStore } from "../../state/manifest.js";
import type { Context } from "../../tables/context.js";
import type { PreparedTable } from "../../tables/prepare.js";
import { plural } from "../../units.js";
import { stagedDefinition } from "./plan.js";
import type { RangeWorker } from "./range-reader.js";
import { RangeWriter, type WriteJob } from "./range-writer.js";
import { RangeThread } from "./thread.js";
import { memoryShareOf, Workers, workerConfig, workerCount } from "./workers.js";

export interface WrittenRanges {
  /** By range, of all that are written by now. */
  receipts: Map<number, Receipt>;
  /** The ranges that this call wrote, and their rows. */
  written: number;
  fetched: number;
}

export interface RangeOptions {
  /** Only this part's ranges. */
  part?: number;
  /** How many of the pool's connections to leave to others, if it has so many. */
  spare?: number;
}

/** Writes the ranges that have no receipt. */
export async function writeRanges(
  context: Context,
  table: PreparedTable,
  manifest: Manifest,
  { part, spare = 0 }: RangeOptions,
): Promise<WrittenRanges> {
  const { connection, pool, runtime } = context;
  const { config } = table;
  const store = new ManifestStore(context.lake, context.config.source.slot, config.name);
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
  const replica = await context.replica?.caughtUp(context);
  const servers = { primaryStartedAt: context.server.startedAt, replayed: replica?.replayed };
  const count = Math.min(pending.length, workerCount(context, pool.size - spare, share * manifest.bytes));
  const writers = startWriters(context, count, replica);
  // A replica itself cancels a reader that is in the way of DDL.
  const watchdog = replica ? undefined : new Watchdog(connection, context.config.source.give_way_after.ms);
  const workers = new Workers(writers, runtime, watchdog);
  const progress = { task: config.name, unit: "rows", total: Math.round(share * manifest.state.rows) } as const;
  const job = {
    ...queryAsCut(table, manifest),
    servers,
    load: manifest.id,
    definition: stagedDefinition(context, table, manifest),
  };
  let fetched = 0;
  const writeAll = (): Promise<void> =>
    workers.forEach(pending, async (range, run, worker) => {
      if (connection.failure) throw connection.failure;
      const receipt = await run({ ...job, range: ranges[range] }, (rows) => {
        fetched += rows;
        runtime.onProgress?.({ ...progress, done: fetched });
      });
      table.meter.add(receipt.cost);
      receipts.set(range, await store.addReceipt(manifest, range, receipt));
      runtime.logger?.debug(
        `table ${config.name}: worker ${worker} wrote range ${range}, ${plural(receipt.rows, "row")}`,
      );
    });
  try {
    await pool.lend(replica ? 0 : count - 1, () => writeAll().finally(() => workers.close()));
  } catch (error) {
    // A thread knows only that it was interrupted.
    replica?.signal.throwIfAborted();
    throw error;
  } finally {
    runtime.onProgress?.({ ...progress, done: fetched, finished: true });
    watchdog?.stop();
  }
  return { receipts, written: pending.length, fetched };
}

/**
 * The table without the columns and partitions that came after it was cut, checked against today's catalog. The last
 * step adds those, as a sync does after a migration, and so nothing is left of one that has gone again by then.
 */
function queryAsCut({ config: given, analysis }: PreparedTable, manifest: Manifest): AnalysedQuery {
  const { analysis: asCut, clock } = manifest.state;
  const config = atClock(given, asCut.moving, clock);
  const added = newPartitions(asCut, analysis).map(({ oid }) => oid);
  return {
    config: added.length > 0 ? narrowed(config, `tableoid not in (${added.join(", ")})`) : config,
    analysis: { ...asCut, objects: analysis.objects, fingerprint: analysis.fingerprint },
  };
}

function startWriters(
  context: Context,
  count: number,
  replica?: { source: SourceOptions; signal: AbortSignal },
): RangeWorker<WriteJob, number, Receipt>[] {
  const { lake, pool } = context;
  const { signal } = replica ?? context.runtime;
  const setup = {
    config: workerConfig(context, replica?.source),
    memoryShare: memoryShareOf(count),
  };
  return Array.from({ length: count }, (_, index) =>
    index === 0
      ? new RangeWriter(setup, signal, lake, replica ? undefined : pool)
      : new RangeThread({ kind: "write", setup }, signal),
  );
}
