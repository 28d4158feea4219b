/** The coordinator's first half, which `plan` and `verify` share: prepare the tables, take the snapshot, and peek. */
import { type Capture, ensureCapture, inspectCapture } from "../capture/capture.js";
import { awaiting, type Coverage, coverageOf, noCoverage } from "../capture/gaps.js";
import { type Peeked, peekChanges } from "../capture/peek.js";
import { PendingChanges } from "../capture/pending.js";
import { hasCode, type Pg2DeltaError } from "../errors.js";
import type { StagedFiles } from "../pipeline/manifest.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import {
  analyseTable,
  checkTables,
  followsSlot,
  isNewlyAnalysed,
  type PreparedTable,
  prepareTables,
} from "../pipeline/prepare.js";
import { failed, mapTables, type OrFailure, succeeded, TableFailure } from "../pipeline/table-failure.js";
import type { Lsn } from "../postgres/lsn.js";
import { SharedSnapshot } from "../postgres/shared-snapshot.js";
import { lingeringTransactions } from "../postgres/snapshot.js";
import { type CatalogCheck, sourceChanged } from "../query/catalog-changes.js";
import { alterationOf, newPartitions, redefinition } from "../query/migrations.js";

/** How many snapshots are taken, in search of one that every table's analysis fits. */
const MOST_SNAPSHOTS = 5;

/** The tables that a run leaves out. */
export interface Omissions {
  /** Tables that take no part. The slot moves on without them, so only for those that do not rely on it. */
  deferred?: Set<string>;
  /** Tables that take no part, and that the slot waits for. */
  resting?: Set<string>;
  /** Leaves the logs of idle tables unread. A table that another writer changed is then noticed by a later run. */
  trustIdle?: boolean;
  /** Tables that are not tried, and count as having failed in this way again. */
  failing?: Map<string, Pg2DeltaError>;
}

export interface ObserveOptions extends Omissions {
  /** Create the slot and the publication where needed. Without it, nothing is changed. */
  create: boolean;
  adopt?: boolean;
  /** Writes the ranges of first loads, before the snapshot is taken. */
  stage?(tables: OrFailure<CoveredTable>[], capture: Capture | undefined): Promise<OrFailure<CoveredTable>[]>;
}

interface StagedTable extends PreparedTable {
  /** The ranges of its first load. Then `saved` is the manifest's, and tells where the slot stood before them. */
  readonly staged?: StagedFiles;
}

export interface CoveredTable extends StagedTable {
  readonly coverage: Coverage;
}

/** A table's second phase: what the slot says of it. */
export interface ObservedTable extends CoveredTable {
  readonly changes: PendingChanges;
}

export interface Observation {
  tables: OrFailure<ObservedTable>[];
  /** Undefined if no table follows the slot. */
  capture: Capture | undefined;
  snapshot: SharedSnapshot;
  /** How far the slot may be confirmed, once the tables equal the snapshot. */
  confirmable: Lsn;
}

export interface SetUp {
  tables: OrFailure<CoveredTable>[];
  capture: Capture | undefined;
}

/** Runs `work` while the snapshot is held. No table is locked. */
export async function observe<T>(
  pipeline: Pipeline,
  options: ObserveOptions,
  work: (seen: Observation) => Promise<T>,
): Promise<T> {
  const { session, config } = pipeline;
  let setUp = await stageFirstLoads(pipeline, await setUpTables(pipeline, options), options);
  for (let attempt = 1; ; attempt++) {
    const snapshot = await SharedSnapshot.take(session, config.source.give_way_after.ms);
    let checks: Map<PreparedTable, CatalogCheck>;
    try {
      checks = await checkTables(pipeline, setUp.tables);
      if (attempt === MOST_SNAPSHOTS || !Array.from(checks).some(([table, check]) => isOutdated(table, check))) {
        const tables = await mapTables(pipeline, setUp.tables, (table) => {
          const { change, touched, fingerprint } = checks.get(table) as CatalogCheck;
          if (change) throw sourceChanged(change);
          // The traces must be the snapshot's: they tell the peek which changes to check.
          return touched ? { ...table, analysis: { ...table.analysis, fingerprint } } : table;
        });
        return await work(await peekAt(pipeline, snapshot, { ...setUp, tables }));
      }
    } finally {
      await snapshot.release();
    }
    setUp = await setUpCapture(pipeline, await analyseAgain(pipeline, setUp.tables, checks), options, setUp);
  }
}

/** A GRANT may change what the role can lock, so it is analysed again; but only once, since more may keep coming. */
function isOutdated(table: PreparedTable, check: CatalogCheck | undefined): boolean {
  return check !== undefined && (check.change !== undefined || (check.touched && !isNewlyAnalysed(table)));
}

/** Prepares the tables, and finds or makes the slot. */
export async function setUpTables(pipeline: Pipeline, options: ObserveOptions): Promise<SetUp> {
  const { config, clock } = pipeline;
  const chosen = config.tables
    .filter(({ name }) => !options.deferred?.has(name) && !options.resting?.has(name))
    .map((table) => {
      const failure = options.failing?.get(table.name);
      return failure ? new TableFailure(table, failure) : { config: table };
    });
  clock.enter("prepare");
  return setUpCapture(pipeline, await prepareTables(pipeline, chosen, options), options);
}

async function stageFirstLoads(pipeline: Pipeline, setUp: SetUp, options: ObserveOptions): Promise<SetUp> {
  if (!options.stage || succeeded(setUp.tables).every(({ lakeStatus }) => lakeStatus.exists)) return setUp;
  const tables = await options.stage(setUp.tables, setUp.capture);
  pipeline.clock.enter("prepare");
  // Ranges may have taken hours, in which the slot or the publication may have changed.
  return succeeded(tables).some(({ staged }) => staged)
    ? setUpCapture(pipeline, tables, options, setUp)
    : { ...setUp, tables };
}

function analyseAgain(
  pipeline: Pipeline,
  tables: OrFailure<PreparedTable>[],
  checks: Map<PreparedTable, CatalogCheck>,
): Promise<OrFailure<PreparedTable>[]> {
  return mapTables(pipeline, tables, (table) =>
    isOutdated(table, checks.get(table)) ? analyseTable(pipeline, table) : table,
  );
}

/** A commit that is under way when a slot, a publication or a name changes may never be decoded, or not as this table's. */
function mayMissOpenTransactions({ saved, analysis }: PreparedTable, { gap }: Coverage, { plugin }: Capture): boolean {
  if (gap || !saved || redefinition(saved.analysis, analysis)) return true;
  if (plugin === "pgoutput") return newPartitions(saved.analysis, analysis).length > 0;
  return analysis.relations.some((relation) => alterationOf(saved.analysis, analysis, relation, [])?.schemaName);
}

/** Finds or makes the slot, and judges how it covers each table. `earlier` is this run's previous attempt. */
async function setUpCapture(
  pipeline: Pipeline,
  prepared: OrFailure<PreparedTable>[],
  options: ObserveOptions,
  earlier?: SetUp,
): Promise<SetUp> {
  const { session, server, state } = pipeline;
  // With no state for this database, a table that is not ours may mean a wrong URL: touch nothing.
  const failures = failed(prepared).map(({ error }) => error);
  if (options.create && !state.exists && failures.some((error) => hasCode(error, "NOT_OURS"))) throw failures[0];

  const found = prepared.some(followsSlot) ? await inspectCapture(pipeline) : undefined;
  const made = found && options.create ? await makeCapture(pipeline, prepared, found, options) : undefined;
  const current = made?.capture ?? found;
  const capture = current && { ...current, renewal: current.renewal ?? earlier?.capture?.renewal };

  const before = new Map(succeeded(earlier?.tables ?? []).map(({ config, coverage }) => [config, coverage.awaited]));
  let open: number[] | undefined;
  const tables = await mapTables(
    pipeline,
    made?.tables ?? prepared,
    async (table: StagedTable): Promise<CoveredTable> => {
      if (!capture || !followsSlot(table)) return { ...table, coverage: noCoverage(table.saved) };
      // A slot that this run made is no gap for ranges that were read after it.
      const since = table.staged ? { ...capture, renewal: undefined } : capture;
      const coverage = awaiting(coverageOf(table, since, server), before.get(table.config) ?? []);
      if (!options.create || !mayMissOpenTransactions(table, coverage, capture)) return { ...table, coverage };
      // Waiting for them to end spares a second reconcile.
      open ??= await lingeringTransactions(session.main);
      return { ...table, coverage: awaiting(coverage, open) };
    },
  );
  return { tables, capture };
}

async function makeCapture(
  pipeline: Pipeline,
  prepared: OrFailure<PreparedTable>[],
  found: Capture,
  { adopt = false }: ObserveOptions,
): Promise<{ tables: OrFailure<PreparedTable>[]; capture: Capture }> {
  // Nothing is made on the server from a stored analysis that no longer holds.
  const changesServer = found.renewal || found.plugin === "pgoutput";
  const checks = await checkTables(pipeline, changesServer ? prepared.filter(followsSlot) : []);
  const tables = await analyseAgain(pipeline, prepared, checks);
  const [failure] = failed(tables);
  // A slot that no table can follow would only retain WAL.
  if (found.renewal && failure && !succeeded(tables).some(followsSlot)) {
    if (succeeded(tables).length === 0) throw failure.error;
    return { tables, capture: found };
  }
  return { tables, capture: await ensureCapture(pipeline, found, succeeded(tables), adopt) };
}

async function peekAt(pipeline: Pipeline, snapshot: SharedSnapshot, { tables, capture }: SetUp): Promise<Observation> {
  pipeline.clock.enter("peek");
  const { confirmable, changes, undecodable }: Peeked = capture?.slot
    ? await peekChanges(pipeline, succeeded(tables).filter(followsSlot), capture.slot, snapshot)
    : { confirmable: snapshot.position };
  const observed = await mapTables(pipeline, tables, (table): ObservedTable => {
    const coverage =
      undecodable && followsSlot(table)
        ? { ...awaiting(table.coverage, undecodable.awaited), gap: table.coverage.gap ?? undecodable.gap }
        : table.coverage;
    return { ...table, coverage, changes: changes?.get(table.config.name) ?? new PendingChanges() };
  });
  return { tables: observed, capture, snapshot, confirmable };
}
