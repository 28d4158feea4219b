/** `plan`: what a sync would do, found by going as far as one does without changing anything. */

import { type Capture, publicationGoal } from "../../capture/capture.js";
import { identityRemedies } from "../../capture/full-identity.js";
import { coverageOf } from "../../capture/gaps.js";
import { shortRetention } from "../../config/retention.js";
import type { Config } from "../../config/schema.js";
import { diffSchema } from "../../delta/schema/diff.js";
import { hasCode } from "../../errors.js";
import { type Observation, observe, setUpTables } from "../../pipeline/observe.js";
import { Pipeline } from "../../pipeline/pipeline.js";
import type { PipelineOptions } from "../../pipeline/session.js";
import { foreseePublication } from "../../postgres/decoding/publication.js";
import { readQuery } from "../../query/reader.js";
import type { Context } from "../../tables/context.js";
import { failed, mapTables, type OrFailure, succeeded, TableFailure } from "../../tables/failure.js";
import { holdFor } from "../../tables/hold.js";
import { orphanTables } from "../../tables/orphans.js";
import { analyseTable, followsSlot, prepareTables } from "../../tables/prepare.js";
import { describeDecision, isUnfollowed } from "../../write/decide.js";
import { planWrite, withLog } from "../../write/plan.js";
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
  decision?: ReturnType<typeof describeDecision>;
  pendingChanges: number;
}

/** What a sync would do now. It changes nothing, and what would fail is in the report rather than thrown. */
export async function plan(config: Config, options: PlanOptions = {}): Promise<PlanReport> {
  const list = new Checklist();
  const adopt = options.adopt ?? false;
  let foreseen: OrFailure<ForeseenTable>[] = [];
  let left_out: string[] = [];
  let orphans: string[] = [];
  let resolved = config;
  await Pipeline.inspect(config, { ...options, lock: true }, async (context) => {
    resolved = context.config;
    await checkServer(list, context, adopt);
    await list.run("retain", () => shortRetention(resolved.tables));
    foreseen = await foresee(list, context, adopt);
    left_out = await leftOut(context, succeeded(foreseen));
    orphans = (await orphanTables(context)).map(({ name }) => name);
  }).catch((error) => list.fail(hasCode(error, "BUSY") ? "run" : "server", error));
  // In the order in which a sync meets them: it writes to the lake last.
  const failures = [...list.failures, ...failed(foreseen).map(({ error }) => error)];
  await list.run("lake", () => checkLake(resolved, options));
  if (config.catalog.glue) await (await import("./catalog.js")).checkCatalog(list, resolved, options);
  const { webhook } = config.alerts;
  if (webhook) await list.run("webhook", () => checkWebhook(webhook));
  failures.push(...list.failures);

  const tables = foreseen.map(tablePlan);
  // A sync stops at a failed check before it reaches any table.
  if (list.failures.length > 0)
    for (const table of tables) Object.assign(table, { strategy: null, reason: null, remedy: null });
  return { exit_code: failures[0]?.exitCode ?? 0, checks: list.checks, tables, left_out, orphans };
}

async function foresee(list: Checklist, context: Context, adopt: boolean): Promise<OrFailure<ForeseenTable>[]> {
  const { plugin } = context.config.source;
  const options = { create: false, adopt };
  try {
    return await observe(context, await setUpTables(context, options), options, async (seen) => {
      const capture = await foreseeCapture(context, seen);
      return mapTables(context, seen.tables, async (observed) => {
        const foreseen = capture && followsSlot(observed) && coverageOf(observed, capture, context.server);
        const coverage = foreseen ? { ...foreseen, gap: foreseen.gap ?? observed.coverage.gap } : observed.coverage;
        const table = await withLog({ ...observed, coverage });
        // Only a sync can tell whether the rows have come back.
        const hold = table.base && table.saved?.held && holdFor(table.config, table.saved.held);
        if (hold) throw hold.within("at the last sync");
        const { decision } = await planWrite(table, seen.snapshot);
        const hasLookups = table.analysis.rules.some((rule) => rule.derived) && !isUnfollowed(table);
        return {
          ...table,
          costs: hasLookups ? await readQuery(seen.snapshot, table, {}, costWarnings) : [],
          plugin,
          unpublished: coverage.unpublished,
          identityRemedies: await identityRemedies(context, [table]),
          decision: describeDecision(table, decision),
          pendingChanges: table.changes.events + (decision.tenants?.length ?? 0),
        };
      });
    });
  } catch (error) {
    list.fail("run", error);
  }
  // The slot is out of reach, but the tables can still be checked and described.
  const entries = context.config.tables.map((config) => ({ config, request: { adopt } }));
  return mapTables(context, await prepareTables(context, entries), async (prepared) => {
    const table = await analyseTable(context, prepared);
    const { snapshot } = await table.lake.load();
    return {
      ...table,
      schema: snapshot && diffSchema(snapshot, table.definition),
      plugin,
      unpublished: [],
      identityRemedies: await identityRemedies(context, [table]),
      pendingChanges: 0,
    };
  });
}

/** A sync would first bring the publication in step, so the tables are judged by that one. */
async function foreseeCapture(context: Context, { tables, capture }: Observation): Promise<Capture | undefined> {
  if (capture?.plugin !== "pgoutput") return undefined;
  const { connection, server } = context;
  const goal = publicationGoal(context, succeeded(tables));
  return { ...capture, publication: await foreseePublication(connection, capture.publication, goal, server) };
}

function tablePlan(table: OrFailure<ForeseenTable>): TablePlan {
  const { name, mode } = table.config;
  if (table instanceof TableFailure)
    return { name, mode, strategy: null, reason: null, pending_changes: 0, effect: null, error: table.error.toJSON() };
  const { strategy = null, reason = null, remedy = null } = table.decision ?? {};
  return { name, mode, strategy, reason, remedy, pending_changes: table.pendingChanges, effect: effectOf(table) };
}
