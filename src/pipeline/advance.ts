/** Moves the slot on after a turn's tasks. Each table has by then merged its changes, put them in its backlog, or holds the slot. */

import type { Backlogged } from "../capture/backlog.js";
import { digest } from "../digest.js";
import { messageOf } from "../errors.js";
import type { Lsn } from "../postgres/lsn.js";
import { parseLsn } from "../postgres/lsn.js";
import type { Slot } from "../postgres/slot.js";
import { confirm } from "../postgres/slot.js";
import { emptySpan, spansAfter, withBacklog } from "../state/spans.js";
import type { Cursor } from "../state/state.js";
import type { Context } from "../tables/context.js";
import { succeeded } from "../tables/failure.js";
import { followsSlot } from "../tables/prepare.js";
import { decide, isUnfollowed, redefinitionReason } from "../write/decide.js";
import type { ConfirmFacts } from "./confirm.js";
import { confirmation } from "./confirm.js";
import type { Observation, ObservedTable } from "./observe.js";
import { cursorAt } from "./record.js";
import type { Table } from "./table.js";
import type { EndedTask, Turn } from "./task.js";

/**
 * Saves the changes of the listeners, and of the tables that `max_deleted` has just held. Call it while the observation
 * lasts. Returns the names of those that are saved.
 */
export async function saveBacklogs(
  { context, seen, tableOf }: Turn,
  done: Map<Table, EndedTask>,
): Promise<Set<string>> {
  const held = succeeded(seen.tables).flatMap((table) => {
    const task = done.get(tableOf(table));
    return task && "error" in task && task.error.code === "TOO_MANY_DELETES" ? (asBacklogged(table) ?? []) : [];
  });
  const saved = new Set<string>();
  for (const table of [...seen.heard.values(), ...held])
    if (await tryToExtend(context, table, seen)) saved.add(table.config.name);
  return saved;
}

/** Undefined if more than its rows has changed, which a backlog cannot record. */
function asBacklogged(table: ObservedTable): Backlogged | undefined {
  const { config, cursor, analysis, coverage, changes } = table;
  const isPlain =
    cursor?.pass !== undefined &&
    !isUnfollowed(table) &&
    !coverage.gap &&
    coverage.awaited.length === cursor.awaited.length &&
    digest([cursor.analysis.definition, cursor.analysis.fingerprint]) ===
      digest([analysis.definition, analysis.fingerprint]) &&
    !redefinitionReason(table);
  return isPlain ? { config, cursor, analysis, changes } : undefined;
}

/**
 * For a task that goes on as a job. Returns the cursor that its table will have, which later turns keep a backlog for.
 * The job may fail, so its own changes are saved too, unless the table has to be compared whole in any case.
 */
export async function handOver(context: Context, seen: Observation, table: ObservedTable): Promise<Cursor | undefined> {
  const { config, cursor, phase } = table;
  if (isUnfollowed(table)) return undefined;
  const plain = asBacklogged(table);
  if (plain) {
    if (!(await tryToExtend(context, plain, seen))) return undefined;
  } else if (phase.kind === "loading" || !decide(table, seen.snapshot.mvcc).steps.includes("all")) return undefined;

  const next = {
    ...cursorAt(context, seen, table),
    rows: cursor?.rows ?? Number.MAX_SAFE_INTEGER,
    links: cursor?.links,
  };
  const { state } = context;
  state.setBacklog(config.name, [...(plain ? state.backlog(config.name) : []), emptySpan(next)]);
  return next;
}

/** Confirms also when nothing changed, so that the WAL of other tables and databases is released. */
export async function advanceSlot(
  { context, seen, stopwatch }: Turn,
  tables: Table[],
  done: Map<Table, EndedTask>,
  saved: Set<string>,
): Promise<void> {
  const { connection, server, state } = context;
  const synced = new Set([...done].flatMap(([table, task]) => ("error" in task ? [] : table)));
  trimBacklogs(context, tables, synced);
  const slot = seen.capture?.slot;
  const waiting = tables.filter((table) => followsSlot(table) && !table.unfollowed && !synced.has(table));
  const anyAdvanced = saved.size > 0 || [...synced].some(followsSlot);
  const position =
    slot && (await positionToConfirm(context, { slot, confirmable: seen.confirmable, anyAdvanced }, waiting, done));
  await state.save();
  stopwatch.enter("confirm");
  if (slot && position !== undefined) await confirm(connection, slot.name, position, server);
}

/** Also records the tables that the slot leaves behind. */
async function positionToConfirm(
  { config, server, state, runtime, lake }: Context,
  facts: Pick<ConfirmFacts, "confirmable" | "anyAdvanced"> & { slot: Slot },
  tables: Table[],
  done: Map<Table, EndedTask>,
): Promise<Lsn | undefined> {
  const { slot } = facts;
  const isFailing = (table: Table): boolean => !table.job && (done.has(table) || table.failure !== undefined);
  // A table may have failed before its first load was found, which can still resume.
  const loads = tables.some(isFailing)
    ? await (await import("../state/manifest.js")).readLoads(lake, slot.name)
    : undefined;
  const waiting = tables.flatMap((table) => {
    const { name } = table;
    const cursors = [table.cursorIn(state), loads?.get(name)?.state].flatMap((it) =>
      it ? withBacklog(it, state.backlog(name)) : [],
    );
    const cursor = cursors.findLast(({ lsn }) => parseLsn(lsn) >= slot.confirmed) ?? cursors[0];
    return cursor ? { name, cursor, failing: isFailing(table), held: !table.job && !!state.table(name)?.held } : [];
  });
  const { position, owed } = confirmation({
    ...facts,
    waiting,
    serverStartedAt: server.startedAt,
    retainedLimit: config.alerts.retained_wal,
  });
  for (const { name, reason, overLimit } of owed) {
    if (state.table(name)) state.amend(name, { owed: reason });
    if (overLimit)
      runtime.logger?.warn(`the slot no longer waits for table ${name}, which will be reconciled once it works`);
  }
  return position;
}

/** Drops what the tables have merged, and the backlogs of tables that are gone. */
function trimBacklogs({ state, config }: Context, tables: Table[], synced: Set<Table>): void {
  for (const name of state.backlogged) {
    const table = tables.find((it) => it.name === name);
    // A table that could not be prepared may have a load that is not known yet.
    if (table ? table.job || (table.phase.kind === "new" && !synced.has(table)) : config.resume) continue;
    const cursor = table && !synced.has(table) ? table.cursorIn(state) : undefined;
    state.setBacklog(name, cursor ? spansAfter(cursor, state.backlog(name)) : []);
  }
}

/** If the backlog cannot be saved, the slot waits instead. */
async function tryToExtend(
  context: Context,
  table: Backlogged,
  { confirmable, snapshot }: Observation,
): Promise<boolean> {
  try {
    await (await import("../capture/backlog.js")).extendBacklog(context, table, confirmable, snapshot);
    return true;
  } catch (error) {
    context.runtime.signal?.throwIfAborted();
    const { name } = table.config;
    context.warnOnce(
      `the slot waits for table ${name}, whose backlog cannot be saved: ${messageOf(error)}`,
      `backlog ${name}`,
    );
    return false;
  }
}
