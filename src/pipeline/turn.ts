/** One turn: the tables that are due are brought to one snapshot, and the slot follows them. */

import type { Capture } from "../capture/capture.js";
import type { CoveredTable } from "../capture/gaps.js";
import type { TableConfig } from "../config/tables.js";
import type { Decoder } from "../postgres/decoding/decoder.js";
import type { Lsn } from "../postgres/lsn.js";
import { filesOfBacklogs } from "../state/spans.js";
import type { Stopwatch } from "../stopwatch.js";
import type { Context } from "../tables/context.js";
import { mapTables, succeeded, TableFailure } from "../tables/failure.js";
import type { Entry, LoadingPhase } from "../tables/prepare.js";
import { followsSlot } from "../tables/prepare.js";
import { isUnfollowed } from "../write/decide.js";
import { advanceSlot, saveBacklogs } from "./advance.js";
import { maintain } from "./maintenance.js";
import type { Listener, SetUp } from "./observe.js";
import { observe, setUpTables } from "./observe.js";
import { costReport, emptyReport } from "./report.js";
import type { Outcome, Table } from "./table.js";
import type { Tables } from "./tables.js";
import type { Turn } from "./task.js";
import { runTasks } from "./tasks.js";

export interface TurnSettings {
  adopt?: boolean;
  patienceMs: number;
  stopwatch: Stopwatch;
}

export interface TurnResult {
  /** What the tables that succeeded reflect. */
  position: Lsn;
  /** Why the slot is a new one, if this turn made it. */
  renewal: Capture["renewal"];
  /** That of the peek, if there was one. */
  decoder: Decoder | undefined;
}

/** The order is the guarantee: a table's files, its commit or its backlog, the state, and only then the slot. */
export async function takeTurn(context: Context, tables: Tables, settings: TurnSettings): Promise<TurnResult> {
  const { stopwatch, adopt } = settings;
  const byName = new Map(tables.all.map((table) => [table.name, table]));
  const tableOf = ({ config }: { config: TableConfig }): Table => byName.get(config.name) as Table;
  const now = tables.now();
  const due = tables.all.filter((table) => table.isDue(now));

  const setUp = await setUpTables(context, { create: true, adopt }, due.map(entryOf));
  const planned = await withLoadsPlanned(context, setUp);
  for (const found of succeeded(planned))
    Object.assign(tableOf(found), { phase: found.phase, analysis: found.analysis, unfollowed: isUnfollowed(found) });
  const loads = succeeded(planned).filter(({ phase }) => phase.kind === "loading" && !phase.staged);
  const postponed = postponedFor(loads, planned, tables);
  for (const found of postponed) tableOf(found).postponed = true;
  const absent = new Set<unknown>([...loads, ...postponed]);
  const taking = { ...setUp, tables: planned.filter((found) => !absent.has(found)) };

  const present = new Set(taking.tables.map(tableOf));
  const waiting = tables.all.filter((table) => !present.has(table));
  const listeners = waiting.flatMap((table) => listenerOf(context, table) ?? []);
  const backlogFiles = filesOfBacklogs(context.state);
  const { turn, done, saved } = await observe(
    context,
    taking,
    { create: true, adopt, listeners, stopwatch },
    async (seen) => {
      const turn: Turn = { context, seen, tables, tableOf, ...settings };
      const done = await runTasks(turn);
      return { turn, done, saved: await saveBacklogs(turn, done) };
    },
  );
  const { seen } = turn;
  // One that could not listen holds the slot until it is synced, so its rest ends.
  for (const table of listeners.map(tableOf))
    if (!seen.heard.has(table.name) && !table.failure && table.losses === 0) table.dueAt = now;

  stopwatch.enter("commit");
  await advanceSlot(turn, tables.all, done, saved);
  stopwatch.enter("commit");
  await tables.settle(context, await maintain(turn, done, backlogFiles));
  const bytesOf = ({ phase }: CoveredTable): number => (phase as LoadingPhase).manifest.bytes;
  for (const found of loads.sort((a, b) => bytesOf(a) - bytesOf(b)))
    startLoad(context, tables, tableOf(found), found, stopwatch);
  const made = due.some(followsSlot) ? seen.capture : undefined;
  return { position: seen.confirmable, renewal: made?.renewal, decoder: seen.decoder };
}

function entryOf({ config, request, behind, isScheduled, analysis, log, doubt, loaded }: Table): Entry {
  return { config, request, analysis, log, doubt, loaded, isScheduled, trusted: !behind };
}

async function withLoadsPlanned(context: Context, { tables, capture }: SetUp): Promise<SetUp["tables"]> {
  if (succeeded(tables).every(({ phase }) => phase.kind === "following")) return tables;
  return (await import("../write/ranges/plan.js")).planLoads(context, tables, capture);
}

/**
 * A `sync` ends with all its tables at one snapshot. Those that could not catch up by key, or that nobody reads yet,
 * therefore wait for the turn after the first loads.
 */
function postponedFor(loads: CoveredTable[], planned: SetUp["tables"], tables: Tables): CoveredTable[] {
  if (tables.schedule.repeats || loads.length + tables.jobs.length === 0) return [];
  return succeeded(planned).filter(
    (table) => table.phase.kind !== "loading" && (table.phase.kind === "new" || isUnfollowed(table)),
  );
}

/** A table that waits has its changes put in its backlog, unless it will not be tried again. */
function listenerOf({ state }: Context, table: Table): Listener | undefined {
  const { config, job, unfollowed, dueAt } = table;
  const cursor = job ? job.cursor : table.cursorIn(state);
  const listens = cursor && followsSlot(table) && !unfollowed && dueAt < Number.POSITIVE_INFINITY;
  return listens ? { config, cursor } : undefined;
}

function startLoad(context: Context, tables: Tables, table: Table, found: CoveredTable, stopwatch: Stopwatch): void {
  const { manifest } = found.phase as LoadingPhase;
  const write = async (): Promise<Outcome> => {
    const timer = stopwatch.fork("merge");
    const { writeRanges } = await import("../write/ranges/write-ranges.js");
    const spare = tables.all.some(({ phase }) => phase.kind === "following") && tables.schedule.repeats ? 1 : 0;
    const [result] = await mapTables(context, [found], () => writeRanges(context, found, manifest, { spare })).finally(
      () => timer.enter(),
    );
    const report = { ...emptyReport(table.name, null), ...costReport(found.meter) };
    if (result instanceof TableFailure) return { report, error: result.error };
    table.loaded = manifest.id;
    return { report: { ...report, strategy: "initial", fetched: result.fetched } };
  };
  tables.start(table, "ranges", write, manifest.state);
}
