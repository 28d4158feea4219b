/** `plan`: what a sync would do, found by going as far as one does without changing anything. */
import { type Capture, publicationGoal } from "../../capture/capture.js";
import { coverageOf } from "../../capture/gaps.js";
import { shortRetention } from "../../config/retention.js";
import type { Config } from "../../config/schema.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import { planConversion } from "../../delta/schema/conversion.js";
import { hasCode } from "../../errors.js";
import {
  exclusively,
  openPipeline,
  type Pipeline,
  type PipelineOptions,
  withSession,
} from "../../pipeline/pipeline.js";
import { analyseTable, followsSlot, type PreparedTable, prepareTables } from "../../pipeline/prepare.js";
import { failed, mapTables, type OrFailure, succeeded, TableFailure } from "../../pipeline/table-failure.js";
import { foreseePublication } from "../../postgres/decoding/publication.js";
import type { SharedSnapshot } from "../../postgres/shared-snapshot.js";
import { newPartitions } from "../../query/migrations.js";
import { readQuery } from "../../query/reader.js";
import { type Observation, type ObservedTable, observe } from "../../sync/observe.js";
import { pendingRows } from "../../sync/pending-rows.js";
import { chooseStrategy, type Decision, everyRunReason, fallback } from "../../sync/strategy.js";
import { comparesWholeTable } from "../../sync/write.js";
import { Checklist, checkLake, checkServer, checkWebhook } from "./checks.js";
import { costWarnings } from "./costs.js";
import { effectOf, type PlannedTable } from "./effect.js";
import { leftOut } from "./left-out.js";
import type { PlanReport, TablePlan } from "./report.js";

export type * from "./report.js";

export interface PlanOptions extends PipelineOptions {
  /** Plan a sync that takes over tables, or a slot, that this pipeline did not create. */
  adopt?: boolean;
}

interface ForeseenTable extends PlannedTable {
  /** Undefined if the slot is out of reach. */
  decision?: Decision;
  pendingChanges: number;
}

/** What a sync would do now. It changes nothing, and what would fail is in the report rather than thrown. */
export async function plan(config: Config, options: PlanOptions = {}): Promise<PlanReport> {
  const list = new Checklist();
  const adopt = options.adopt ?? false;
  let foreseen: OrFailure<ForeseenTable>[] = [];
  let left_out: string[] = [];
  let resolved = config;
  await withSession(config, options, (session) =>
    exclusively(session, config, async () => {
      const pipeline = await openPipeline(session, config, options);
      resolved = pipeline.config;
      await checkServer(list, pipeline, adopt);
      await list.run("retain", () => shortRetention(resolved.tables));
      foreseen = await foresee(list, pipeline, adopt);
      left_out = await leftOut(pipeline, succeeded(foreseen));
    }),
  ).catch((error) => list.fail(hasCode(error, "BUSY") ? "run" : "server", error));
  // In the order in which a sync meets them: it writes to the lake last.
  const failures = [...list.failures, ...failed(foreseen).map(({ error }) => error)];
  await list.run("lake", () => checkLake(resolved, options));
  const { webhook } = config.alerts;
  if (webhook) await list.run("webhook", () => checkWebhook(webhook));
  failures.push(...list.failures);

  const tables = foreseen.map(tablePlan);
  // A sync stops at a failed check before it reaches any table.
  if (list.failures.length > 0)
    for (const table of tables) Object.assign(table, { strategy: null, reason: null, remedy: undefined });
  return { exit_code: failures[0]?.exitCode ?? 0, checks: list.checks, tables, left_out };
}

async function foresee(list: Checklist, pipeline: Pipeline, adopt: boolean): Promise<OrFailure<ForeseenTable>[]> {
  const { plugin } = pipeline.config.source;
  try {
    return await observe(pipeline, { create: false, adopt }, async (seen) => {
      const capture = await foreseeCapture(pipeline, seen);
      return mapTables(pipeline, seen.tables, async (observed) => {
        const lakeStatus = await observed.lake.load();
        const foreseen = capture && followsSlot(observed) && coverageOf(observed, capture, pipeline.server);
        const coverage = foreseen ? { ...foreseen, gap: foreseen.gap ?? observed.coverage.gap } : observed.coverage;
        const table = { ...observed, lakeStatus, coverage };
        const snapshot = convertible(lakeStatus.snapshot, table);
        const decision = await decide(table, snapshot, seen.snapshot);
        const hasLookups = table.analysis.rules.some((rule) => rule.derived) && !everyRunReason(table);
        return {
          ...table,
          snapshot,
          costs: hasLookups ? await readQuery(seen.snapshot, table, {}, costWarnings) : [],
          plugin,
          unpublished: coverage.unpublished,
          decision,
          pendingChanges: table.changes.events,
        };
      });
    });
  } catch (error) {
    list.fail("run", error);
  }
  // The slot is out of reach, but the tables can still be checked and described.
  const tables = pipeline.config.tables.map((config) => ({ config }));
  return mapTables(pipeline, await prepareTables(pipeline, tables, { adopt }), async (prepared) => {
    const table = await analyseTable(pipeline, prepared);
    return {
      ...table,
      snapshot: convertible((await table.lake.load()).snapshot, table),
      plugin,
      unpublished: [],
      pendingChanges: 0,
    };
  });
}

/** Fails as a sync would, if the table has past rows that cannot follow its definition. */
function convertible(snapshot: Snapshot | undefined, { definition }: PreparedTable): Snapshot | undefined {
  if (snapshot) planConversion(snapshot, definition);
  return snapshot;
}

/** A sync would first bring the publication in step, so the tables are judged by that one. */
async function foreseeCapture(pipeline: Pipeline, { tables, capture }: Observation): Promise<Capture | undefined> {
  if (capture?.plugin !== "pgoutput") return undefined;
  const { session, server } = pipeline;
  const goal = publicationGoal(pipeline, succeeded(tables));
  return { ...capture, publication: await foreseePublication(session.main, capture.publication, goal, server) };
}

/** Goes as far as a sync does before it fetches rows, since a lookup may yet find too many keys, or fail. */
async function decide(table: ObservedTable, base: Snapshot | undefined, snapshot: SharedSnapshot): Promise<Decision> {
  const decision = chooseStrategy(table, snapshot.mvcc);
  if (comparesWholeTable(table, base, decision, {})) return decision;
  if (table.changes.keys === 0 && newPartitions(table.saved?.analysis, table.analysis).length === 0) return decision;
  try {
    await readQuery(snapshot, table, {}, (reader) => pendingRows(table, base, reader));
    return decision;
  } catch (error) {
    const next = fallback(table.config, decision, error);
    if (!next) throw error;
    return next;
  }
}

function tablePlan(table: OrFailure<ForeseenTable>): TablePlan {
  const { name, mode } = table.config;
  if (table instanceof TableFailure)
    return { name, mode, strategy: null, reason: null, pending_changes: 0, effect: null, error: table.error.toJSON() };
  const { strategy = null, reason = null, remedy } = table.decision ?? {};
  return { name, mode, strategy, reason, remedy, pending_changes: table.pendingChanges, effect: effectOf(table) };
}
