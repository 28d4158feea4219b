/** Preparing a table: all that can be checked without reading a row. Call it outside a transaction. */

import type { TableConfig } from "../config/tables.js";
import { isImmutable } from "../delta/log/files.js";
import { loadSnapshot } from "../delta/log/snapshot.js";
import { type TableDefinition, validateDefinition } from "../delta/schema/definition.js";
import { KEY_PROPERTY } from "../delta/schema/layout.js";
import type { Connection } from "../postgres/connection.js";
import { Meter } from "../postgres/meter.js";
import type { Analysis } from "../query/analysis.js";
import { type CatalogCheck, checkCatalog } from "../query/catalog-changes.js";
import { definitionDigest } from "../query/definition-digest.js";
import type { Doubt } from "../query/reason.js";
import { assertStillExcluded } from "../query/select.js";
import { hasTenants } from "../query/union.js";
import { linksFolder } from "../state/link-folder.js";
import type { Manifest, StagedFiles } from "../state/manifest.js";
import { withBacklog } from "../state/spans.js";
import type { Cursor, TableState } from "../state/state.js";
import { withTodaysDigest } from "../state/upgrade.js";
import { ReadCache } from "../storage/read-cache.js";
import type { Storage } from "../storage/storage.js";
import type { Context } from "./context.js";
import { definitionOf } from "./definition.js";
import { checkExcludedStatistics } from "./excluded-statistics.js";
import { mapTables, type OrFailure, succeeded } from "./failure.js";
import type { KnownLog } from "./lake-table.js";
import { LakeTable, type LakeTableStatus } from "./lake-table.js";

/** How many tables' logs are looked at together, since each costs a round trip to the storage. */
const LOGS_AT_ONCE = 32;

/** What the user asks of one table. */
export interface TableRequest {
  /** `--full`, and its `--where`. */
  full?: boolean;
  where?: string;
  allowDeletes?: boolean;
  adopt?: boolean;
}

/** A table to prepare, with what an earlier turn learnt of it. */
export interface Entry {
  readonly config: TableConfig;
  readonly request: TableRequest;
  readonly analysis?: Analysis;
  readonly log?: KnownLog;
  /** What an earlier attempt to write it ran into. */
  readonly doubt?: Doubt;
  /** The load whose last range this pipeline has just written. */
  readonly loaded?: string;
  /** Its log is not looked at unless it is written. If another writer changed it, a later turn notices. */
  readonly trusted?: boolean;
  /** It is due by the schedule, and not only for a commit. */
  readonly isScheduled?: boolean;
}

export interface LoadingPhase {
  kind: "loading";
  manifest: Manifest;
  /** Once every range is written. */
  staged?: StagedFiles;
}

/** `drift` and `fence` say how the lake table differs from what the state records, as in `LakeTableStatus`. */
export type Phase = { kind: "new" } | LoadingPhase | { kind: "following"; drift?: string; fence?: string };

interface InspectedTable extends Entry {
  readonly phase: Phase;
  /** As its last successful sync left it. */
  readonly saved: TableState | undefined;
  /** Where its rows, staged or committed, stand in the slot, counting its backlog. */
  readonly cursor: Cursor | undefined;
  readonly lake: LakeTable;
  /** The folder of its link indexes. */
  readonly links: Storage;
  /** What this turn's reads of it cost Postgres. */
  readonly meter: Meter;
}

export interface PreparedTable extends InspectedTable {
  readonly analysis: Analysis;
  readonly definition: TableDefinition;
}

export async function prepareTables(context: Context, entries: Entry[]): Promise<OrFailure<PreparedTable>[]> {
  // The cache lasts for this turn only: between turns, files may be damaged and tables replaced.
  const lake = new ReadCache(isImmutable).over(context.lake);
  const inspected = await mapTables(context, entries, (entry) => inspect(context, lake, entry), LOGS_AT_ONCE);
  // A first load is cut by its analysis before any snapshot has checked that.
  const checks = await checkAnalyses(
    context.connection,
    entries.flatMap(({ analysis }) => (analysis ? { analysis } : [])),
  );
  return mapTables(context, inspected, (table) => {
    const known = table.analysis && !checks.get(table.analysis)?.touched ? table.analysis : table.cursor?.analysis;
    return known && analysisHolds(known, table.config, context.connection)
      ? withAnalysis(context, table, known)
      : analyseTable(context, table);
  });
}

/** Asks Postgres, whatever the state remembers. It may wait for locks, and so keeps off the connection that jobs rely on. */
export async function analyseTable(context: Context, table: InspectedTable): Promise<PreparedTable> {
  const analysis = await context.pool.use((connection) => analyseQuery(context, connection, table.config));
  for (const before of [table.saved?.analysis, table.cursor?.analysis, table.analysis])
    assertStillExcluded(table.config, before, analysis);
  // Those tables may have changed, and PostGIS keeps what it has read of them for the life of a connection.
  if (analysis.objects.extensionTables) await Promise.all([context.pool.trim(0), context.replica?.trim(0)]);
  return withAnalysis(context, table, analysis);
}

export async function analyseQuery(
  { server, state, lake }: Context,
  connection: Connection,
  config: TableConfig,
): Promise<Analysis> {
  const { union, name } = config;
  // Rows that the source no longer has may repeat a key, so a table that holds such rows cannot be given one.
  const staysKeyless = async (): Promise<boolean> => {
    if (config.keep === "current" && config.mode !== "window") return false;
    const snapshot = await loadSnapshot(lake.at(name));
    return snapshot?.metadata.configuration[KEY_PROPERTY] === "[]";
  };
  if (!union) return (await import("../query/analysis.js")).analyse(connection, config, server.role, staysKeyless);
  return (await import("../query/union-analysis.js")).analyseUnion(
    connection,
    config,
    union,
    state.table(name)?.analysis,
  );
}

/** Puts the tables whose first load has a manifest in that phase. */
export async function withManifests(
  context: Context,
  tables: OrFailure<PreparedTable>[],
): Promise<OrFailure<PreparedTable>[]> {
  if (succeeded(tables).every(({ phase }) => phase.kind !== "new")) return tables;
  const { lake, config, state } = context;
  const loads = await (await import("../state/manifest.js")).readLoads(lake, config.source.slot);
  return mapTables(context, tables, (table): PreparedTable => {
    const found = table.phase.kind === "new" ? loads.get(table.config.name) : undefined;
    if (!found) return table;
    const manifest = { ...found, state: withTodaysDigest(found.state, table.config) };
    const cursor =
      manifest.source === state.source ? withBacklog(manifest.state, state.backlog(table.config.name)) : undefined;
    return { ...table, phase: { kind: "loading", manifest }, cursor };
  });
}

/** Whether it was made for these settings. Whether it fits the catalog, only `checkAnalyses` can say. */
export function analysisHolds(analysis: Analysis, config: TableConfig, { timeZone }: Connection): boolean {
  return (
    !analysis.outdated &&
    hasTenants(analysis, config) &&
    analysis.definition === definitionDigest(config) &&
    analysis.timeZone === timeZone
  );
}

/** Compares each analysis with the catalog as this connection sees it. */
export async function checkAnalyses(
  connection: Connection,
  tables: { analysis: Analysis }[],
): Promise<Map<Analysis, CatalogCheck>> {
  const analyses = tables.map(({ analysis }) => analysis);
  return new Map((await checkCatalog(connection, analyses)).map((check, index) => [analyses[index], check]));
}

/** Whether the analysis is newer than the one in the state. */
export function isNewlyAnalysed({ analysis, saved }: Pick<PreparedTable, "analysis" | "saved">): boolean {
  return analysis !== saved?.analysis;
}

export function followsSlot({ config }: { config: TableConfig }): boolean {
  return config.mode === "cdc";
}

async function inspect(context: Context, cached: Storage, entry: Entry): Promise<InspectedTable> {
  const { state } = context;
  const { name } = entry.config;
  const saved = state.table(name);
  // After a restart the server may have lost transactions that such an append holds.
  const continues = saved?.serverStartedAt === context.server.startedAt ? saved.pass?.time : undefined;
  const owner = {
    source: state.source,
    slot: context.config.source.slot,
    adopt: entry.request.adopt ?? false,
    continues,
  };
  const lake = new LakeTable(cached.at(name), owner, saved?.delta, entry.log);
  const { exists, drift, fence }: LakeTableStatus = entry.trusted && saved ? { exists: true } : await lake.inspect();
  const cursor = exists && saved ? withBacklog(saved, state.backlog(name)) : undefined;
  const links = context.lake.at(linksFolder(owner.slot, name));
  const phase: Phase = exists ? { kind: "following", drift, fence } : { kind: "new" };
  return { ...entry, saved, cursor, lake, links, phase, meter: new Meter() };
}

function withAnalysis({ state, config }: Context, table: InspectedTable, analysis: Analysis): PreparedTable {
  const definition = definitionOf(table.config, analysis, {
    source: state.source,
    slot: config.source.slot,
    creates: table.phase.kind !== "following",
  });
  validateDefinition(definition);
  checkExcludedStatistics(definition, config.defaults);
  return { ...table, analysis, definition };
}
