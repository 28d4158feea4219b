/** A turn's first half, which `plan` and `verify` share: prepare the tables, take the snapshot, and peek. */

import type { Backlogged } from "../capture/backlog.js";
import type { Capture } from "../capture/capture.js";
import { ensureCapture, inspectCapture } from "../capture/capture.js";
import type { Coverage, CoveredTable } from "../capture/gaps.js";
import { awaiting, coverageOf, noCoverage } from "../capture/gaps.js";
import { peekChanges, withUndecoded } from "../capture/peek.js";
import { PendingChanges } from "../capture/pending.js";
import { pluginFor } from "../capture/subscriptions.js";
import type { TableConfig } from "../config/tables.js";
import { hasCode, Pg2DeltaError } from "../errors.js";
import type { Decoder } from "../postgres/decoding/decoder.js";
import type { Lsn } from "../postgres/lsn.js";
import { formatLsn } from "../postgres/lsn.js";
import type { SharedSnapshot } from "../postgres/shared-snapshot.js";
import { lingeringTransactions } from "../postgres/snapshot.js";
import type { Analysis } from "../query/analysis.js";
import type { CatalogCheck } from "../query/catalog-changes.js";
import { sourceChanged } from "../query/catalog-changes.js";
import { alterationOf, newPartitions, redefinition } from "../query/migrations.js";
import { tenantsOf } from "../query/union.js";
import { staleTenants } from "../query/union-changes.js";
import { withBacklog } from "../state/spans.js";
import type { Cursor, Pass } from "../state/state.js";
import type { Stopwatch } from "../stopwatch.js";
import { addComments } from "../tables/comments.js";
import type { Context } from "../tables/context.js";
import type { OrFailure } from "../tables/failure.js";
import { failed, mapTables, succeeded } from "../tables/failure.js";
import type { Entry, PreparedTable } from "../tables/prepare.js";
import {
  analyseTable,
  analysisHolds,
  checkAnalyses,
  followsSlot,
  isNewlyAnalysed,
  prepareTables,
  withManifests,
} from "../tables/prepare.js";
import { snapshotFor } from "../tables/reading.js";
import { isIdle, isUnfollowed } from "../write/decide.js";

export interface SetUpOptions {
  /** Make the slot and the publication where needed, and take up first loads. Without it, nothing is changed. */
  create: boolean;
  adopt?: boolean;
}

export interface SetUp {
  tables: OrFailure<CoveredTable>[];
  /** Undefined if no table follows the slot. */
  capture: Capture | undefined;
}

/** A table that takes no part in the turn, but wants its changes. */
export interface Listener {
  config: TableConfig;
  cursor: Cursor;
}

/** A table with what the slot says of it. */
export interface ObservedTable extends CoveredTable {
  readonly changes: PendingChanges;
}

export interface Observation {
  tables: OrFailure<ObservedTable>[];
  /** By name, the listeners for which `changes` are all that the slot has. */
  heard: Map<string, Backlogged>;
  capture: Capture | undefined;
  snapshot: SharedSnapshot;
  /** How far the slot may be confirmed, once the tables equal the snapshot. */
  confirmable: Lsn;
  pass: Pass;
  decoder?: Decoder;
}

type Checks = Map<Analysis, CatalogCheck>;

/** Prepares the tables, and finds or makes the slot. By default, all of them. */
export async function setUpTables(context: Context, options: SetUpOptions, entries?: Entry[]): Promise<SetUp> {
  const request = { adopt: options.adopt };
  const prepared = await prepareTables(
    context,
    entries ?? context.config.tables.map((config) => ({ config, request })),
  );
  return setUpCapture(context, options.create ? await withManifests(context, prepared) : prepared, options);
}

/**
 * Runs `work` while the snapshot is held. No table is locked. A sync waits for a replica only `briefly` until it knows
 * that it has rows to read.
 */
export async function observe<T>(
  context: Context,
  first: SetUp,
  options: SetUpOptions & { listeners?: Listener[]; stopwatch?: Stopwatch },
  work: (seen: Observation) => Promise<T>,
  briefly = options.create,
): Promise<T> {
  const { listeners = [], stopwatch } = options;
  const take = ({ tables }: SetUp): Promise<SharedSnapshot> => snapshotFor(context, succeeded(tables), briefly);
  const check = ({ tables }: SetUp): Promise<Checks> =>
    checkAnalyses(snapshot.holder, [...succeeded(tables), ...listeners.map(({ cursor }) => cursor)]);

  let [setUp, snapshot] = [first, await take(first)];
  let changes = new Map<string, PendingChanges>();
  try {
    let checks = await check(setUp);
    // Checking under the snapshot, and not before it too, spares a query whenever nothing has changed.
    if (succeeded(setUp.tables).some((table) => isOutdated(table, checks))) {
      await snapshot.release();
      setUp = await setUpCapture(context, await analyseAgain(context, setUp.tables, checks), options, setUp);
      snapshot = await take(setUp);
      checks = await check(setUp);
    }
    const tables = await mapTables(context, setUp.tables, (table) => {
      const { change, touched, fingerprint } = checks.get(table.analysis) as CatalogCheck;
      if (change) throw snapshot.replica ? differsOnReplica(change) : sourceChanged(change);
      // The traces must be the snapshot's: they tell the peek which changes to check.
      return touched ? { ...table, analysis: { ...table.analysis, fingerprint } } : table;
    });

    stopwatch?.enter("peek");
    const { capture } = setUp;
    const hearing = listeners.flatMap((listener) => canHear(context, listener, checks, capture) ?? []);
    const followers = [...succeeded(tables).filter(followsSlot), ...hearing];
    const peeked = capture?.slot && (await peekChanges(context, followers, capture.slot, snapshot));
    const { confirmable = snapshot.position, undecodable, decoder } = peeked ?? {};
    changes = peeked?.changes ?? new Map(followers.map(({ config }) => [config.name, new PendingChanges()]));
    const changesOf = ({ config }: { config: TableConfig }): PendingChanges =>
      changes.get(config.name) ?? new PendingChanges();
    const observed = await mapTables(context, tables, async (table): Promise<ObservedTable> => {
      const { config, cursor, coverage } = table;
      if (!followsSlot(table)) return { ...table, changes: changesOf(table) };
      const found = {
        ...table,
        coverage: withUndecoded(coverage, undecodable?.get(config.name)),
        changes: changesOf(table),
      };
      if (cursor && !found.coverage.gap && context.state.backlog(config.name).length > 0)
        await (await import("../capture/backlog.js")).restoreBacklog(context, { ...found, cursor });
      return found;
    });
    const heard = new Map(
      hearing
        .filter(({ config }) => !undecodable?.has(config.name))
        .map((it) => [it.config.name, { ...it, changes: changesOf(it) }]),
    );
    const spacing = succeeded(observed).reduce((most, { config }) => Math.max(most, config.sync_every?.ms ?? 0), 0);
    const pass = { lsn: formatLsn(confirmable), time: new Date().toISOString(), spacing: spacing || undefined };
    if (!(briefly && snapshot.refusal && (await anyBusy(context, observed, snapshot))))
      return await work({ tables: observed, heard, capture, snapshot, confirmable, pass, decoder });
  } finally {
    await snapshot.release();
    for (const pending of changes.values()) await pending.release();
  }
  return observe(context, setUp, options, work, false);
}

async function anyBusy(context: Context, tables: Observation["tables"], { mvcc }: SharedSnapshot): Promise<boolean> {
  return succeeded(await addComments(context, tables)).some((table) => !isIdle(table, mvcc));
}

function differsOnReplica(change: string): Pg2DeltaError {
  return new Pg2DeltaError("SOURCE_CHANGED", `${change} during the run, or source.replica differs from the primary`, {
    remedy:
      "Run again when the migration has ended. If there is none, give the replica the primary's locale libraries.",
  });
}

/** A backlog records keys, and no doubt. So a table listens only while nothing but its rows has changed. */
function canHear(
  { server, state, connection }: Context,
  { config, cursor: own }: Listener,
  checks: Checks,
  capture: Capture | undefined,
): (Listener & { analysis: Analysis }) | undefined {
  const { analysis } = own;
  const table = { config, analysis, cursor: withBacklog(own, state.backlog(config.name)) };
  if (!capture || !own.pass || checks.get(analysis)?.touched || !analysisHolds(analysis, config, connection))
    return undefined;
  const coverage = coverageOf(table, capture, server);
  return coverage.gap || isUnfollowed({ ...table, coverage }) ? undefined : table;
}

/** A GRANT may change what the role can lock, so it is analysed again; but only once, since more may keep coming. */
function isOutdated(table: PreparedTable, checks: Checks): boolean {
  const check = checks.get(table.analysis);
  return check !== undefined && (check.change !== undefined || (check.touched && !isNewlyAnalysed(table)));
}

function analyseAgain(
  context: Context,
  tables: OrFailure<PreparedTable>[],
  checks: Checks,
): Promise<OrFailure<PreparedTable>[]> {
  return mapTables(context, tables, (table) => (isOutdated(table, checks) ? analyseTable(context, table) : table));
}

/**
 * A commit that is under way when a slot, a publication or a name changes may never be decoded, or not as this table's.
 * Of a union, it may give just the tenants concerned.
 */
function mayMissOpenTransactions(
  { cursor, analysis }: PreparedTable,
  { gap, republished = [] }: Coverage,
  { plugin }: Capture,
): boolean | string[] {
  if (gap || !cursor || redefinition(cursor.analysis, analysis)) return true;
  const moved = analysis.relations.filter(
    (relation) => alterationOf(cursor.analysis, analysis, relation, [])?.schemaName,
  );
  if (analysis.union) {
    const tenants = [...staleTenants(cursor.analysis, analysis), ...republished, ...tenantsOf(analysis, moved)];
    return tenants.length > 0 && tenants;
  }
  if (pluginFor(analysis, plugin) === "pgoutput") return newPartitions(cursor.analysis, analysis).length > 0;
  return moved.length > 0;
}

/** Finds or makes the slot, and judges how it covers each table. `earlier` is from before the tables were analysed again. */
async function setUpCapture(
  context: Context,
  prepared: OrFailure<PreparedTable>[],
  options: SetUpOptions,
  earlier?: SetUp,
): Promise<SetUp> {
  const { connection, config, server, state } = context;
  // With no state for this database, a table that is not ours may mean a wrong URL: touch nothing.
  const failures = failed(prepared).map(({ error }) => error);
  if (options.create && !state.exists && failures.some((error) => hasCode(error, "NOT_OURS"))) throw failures[0];

  const found = config.tables.some(({ mode }) => mode === "cdc") ? await inspectCapture(context) : undefined;
  const makes = found && options.create && prepared.some(followsSlot);
  const made = makes ? await makeCapture(context, prepared, found, options) : undefined;
  const current = made?.capture ?? found;
  const capture = current && { ...current, renewal: current.renewal ?? earlier?.capture?.renewal };
  // A first run that gets nowhere leaves no lake behind.
  if (options.create && (state.exists || succeeded(made?.tables ?? prepared).length > 0)) await context.saveScope();

  const before = new Map(succeeded(earlier?.tables ?? []).map(({ config, coverage }) => [config, coverage]));
  let open: number[] | undefined;
  const tables = await mapTables(context, made?.tables ?? prepared, async (table): Promise<CoveredTable> => {
    if (!capture || !followsSlot(table)) return { ...table, coverage: noCoverage(table.cursor) };
    const { awaited = [], awaitedFor } = before.get(table.config) ?? {};
    const coverage = awaiting(coverageOf(table, capture, server), awaited, awaitedFor);
    const mayMiss = options.create && mayMissOpenTransactions(table, coverage, capture);
    if (!mayMiss) return { ...table, coverage };
    // Waiting for them to end spares a second reconcile.
    open ??= await lingeringTransactions(connection);
    return { ...table, coverage: awaiting(coverage, open, mayMiss === true ? undefined : mayMiss) };
  });
  return { tables, capture };
}

async function makeCapture(
  context: Context,
  prepared: OrFailure<PreparedTable>[],
  found: Capture,
  { adopt = false }: SetUpOptions,
): Promise<{ tables: OrFailure<PreparedTable>[]; capture: Capture }> {
  // Nothing is made on the server from a stored analysis that no longer holds.
  const changesServer = found.renewal || found.plugin === "pgoutput";
  const checks = await checkAnalyses(context.connection, changesServer ? succeeded(prepared).filter(followsSlot) : []);
  const tables = await analyseAgain(context, prepared, checks);
  const [failure] = failed(tables);
  // A slot that no table can follow would only retain WAL.
  if (found.renewal && failure && !succeeded(tables).some(followsSlot)) {
    if (succeeded(tables).length === 0) throw failure.error;
    return { tables, capture: found };
  }
  return { tables, capture: await ensureCapture(context, found, succeeded(tables), adopt) };
}
