/**
 * sync/ranges/ reads a large table as ranges of its key. In a first load each range has a short transaction of its own,
 * under any snapshot later than the slot's position, so ranges share nothing: they resume, and run on threads, on a
 * replica or on other machines. This file stages their files, and finish.ts commits them. See docs/first-loads.md.
 */
import type { Capture } from "../../capture/capture.js";
import { Pg2DeltaError } from "../../errors.js";
import { stagedTables } from "../../pipeline/manifest.js";
import type { Pipeline } from "../../pipeline/pipeline.js";
import { analyseTable, isNewlyAnalysed } from "../../pipeline/prepare.js";
import { mapTables, type OrFailure, succeeded } from "../../pipeline/table-failure.js";
import type { CoveredTable } from "../observe.js";
import { type Load, planLoad, stagedDefinition } from "./plan.js";

/** A load of more ranges does not keep the tables that are in the lake already from their changes. */
const LONG_LOAD_RANGES = 8;

/** The runs that have had a pass with first loads. */
const begun = new WeakSet<Pipeline>();

export type PlannedTable = CoveredTable & { load?: Load };

/** Gives each table that loads by ranges its `load`. With `parts`, consecutive ranges go to consecutive parts. */
export async function planLoads(
  pipeline: Pipeline,
  tables: OrFailure<CoveredTable>[],
  capture: Capture | undefined,
  parts?: number,
): Promise<OrFailure<PlannedTable>[]> {
  const staged = await stagedTables(pipeline.lake, pipeline.config.source.slot);
  let firstPart = 0;
  return mapTables(pipeline, tables, async (found): Promise<PlannedTable> => {
    if (found.lakeStatus.exists) return found;
    const table = isNewlyAnalysed(found) ? found : { ...found, ...(await analyseTable(pipeline, found)) };
    const load = await planLoad(pipeline, table, capture, { staged, parts, firstPart });
    if (load) firstPart += load.manifest.bounds.length + 1;
    return { ...table, load };
  });
}

/** Writes every range that is not written yet. A table that loads by ranges comes back `staged`. */
export async function stageLoads(
  pipeline: Pipeline,
  tables: OrFailure<CoveredTable>[],
  capture: Capture | undefined,
): Promise<OrFailure<CoveredTable>[]> {
  const planned = await planLoads(pipeline, tables, capture);
  const othersGoFirst = !begun.has(pipeline) && succeeded(planned).some(({ lakeStatus }) => lakeStatus.exists);
  begun.add(pipeline);
  pipeline.clock.enter("merge");
  return mapTables(pipeline, planned, async ({ load, ...table }): Promise<CoveredTable> => {
    if (!load) return table;
    // The run's next pass takes it up.
    if (othersGoFirst && load.manifest.bounds.length >= LONG_LOAD_RANGES)
      throw new Pg2DeltaError("GAVE_WAY", "its first load is long, so the other tables went first");
    const { receipts, fetched } = await (await import("./write-ranges.js")).writeRanges(pipeline, load);
    const definition = stagedDefinition(pipeline, table, load.manifest);
    return {
      ...table,
      saved: load.manifest.state,
      staged: { receipts: [...receipts].sort(([a], [b]) => a - b).map(([, receipt]) => receipt), definition, fetched },
    };
  });
}
