/** A table's first phase: all that can be checked without reading a row. Call it outside a transaction. */
import type { TableConfig } from "../config/tables.js";
import { isImmutable } from "../delta/log/files.js";
import { type TableDefinition, validateDefinition } from "../delta/schema/definition.js";
import type { Analysis } from "../query/analysis.js";
import { type CatalogCheck, checkCatalog } from "../query/catalog-changes.js";
import { definitionDigest } from "../query/definition-digest.js";
import { ReadCache } from "../storage/read-cache.js";
import type { Storage } from "../storage/storage.js";
import { definitionOf } from "./definition.js";
import { checkExcludedStatistics } from "./excluded-statistics.js";
import { LakeTable, type LakeTableStatus } from "./lake-table.js";
import { linksFolder } from "./link-folder.js";
import type { Pipeline } from "./pipeline.js";
import type { TableState } from "./state.js";
import { mapTables, type OrFailure, succeeded } from "./table-failure.js";

/** How many tables' logs are looked at together, since each costs a round trip to the storage. */
const LOGS_AT_ONCE = 32;

interface InspectedTable {
  readonly config: TableConfig;
  /** As its last successful sync left it. */
  readonly saved: TableState | undefined;
  readonly lake: LakeTable;
  readonly lakeStatus: LakeTableStatus;
  /** The folder of its link indexes. */
  readonly links: Storage;
}

export interface PreparedTable extends InspectedTable {
  readonly analysis: Analysis;
  readonly definition: TableDefinition;
}

export async function prepareTables(
  pipeline: Pipeline,
  tables: OrFailure<{ config: TableConfig }>[],
  options: { adopt?: boolean; trustIdle?: boolean },
): Promise<OrFailure<PreparedTable>[]> {
  // The cache lasts for this run only: between runs, files may be damaged and tables replaced.
  const lake = new ReadCache(isImmutable).over(pipeline.lake);
  const inspected = await mapTables(
    pipeline,
    tables,
    ({ config }) => inspect(pipeline, lake.at(config.name), config, options),
    LOGS_AT_ONCE,
  );
  return mapTables(pipeline, inspected, (table) => {
    const saved = table.saved?.analysis;
    return saved?.definition === definitionDigest(table.config)
      ? withAnalysis(pipeline, table, saved)
      : analyseTable(pipeline, table);
  });
}

/** Asks Postgres, whatever the state remembers. */
export async function analyseTable(pipeline: Pipeline, table: InspectedTable): Promise<PreparedTable> {
  const { analyse } = await import("../query/analysis.js");
  return withAnalysis(pipeline, table, await analyse(pipeline.session, table.config, pipeline.server.role));
}

/** Compares each table's analysis with the catalog as the main connection sees it. */
export async function checkTables(
  { session }: Pipeline,
  tables: OrFailure<PreparedTable>[],
): Promise<Map<PreparedTable, CatalogCheck>> {
  const prepared = succeeded(tables);
  const checks = await checkCatalog(
    session.main,
    prepared.map(({ analysis }) => analysis),
  );
  return new Map(prepared.map((table, index) => [table, checks[index]]));
}

/** Whether this run asked Postgres for the analysis, instead of taking it from the state. */
export function isNewlyAnalysed({ analysis, saved }: Pick<PreparedTable, "analysis" | "saved">): boolean {
  return analysis !== saved?.analysis;
}

export function followsSlot({ config }: { config: TableConfig }): boolean {
  return config.mode === "cdc";
}

async function inspect(
  pipeline: Pipeline,
  storage: Storage,
  config: TableConfig,
  { adopt = false, trustIdle = false },
): Promise<InspectedTable> {
  const { state } = pipeline;
  const saved = state.table(config.name);
  const owner = { source: state.source, slot: pipeline.config.source.slot, adopt };
  const lake = new LakeTable(storage, owner, saved?.delta);
  const links = pipeline.lake.at(linksFolder(owner.slot, config.name));
  return { config, saved, lake, links, lakeStatus: trustIdle && saved ? { exists: true } : await lake.inspect() };
}

function withAnalysis({ state, config }: Pipeline, table: InspectedTable, analysis: Analysis): PreparedTable {
  const definition = definitionOf(table.config, analysis, {
    source: state.source,
    slot: config.source.slot,
    creates: !table.lakeStatus.exists,
  });
  validateDefinition(definition);
  checkExcludedStatistics(definition, config.defaults);
  return { ...table, analysis, definition };
}
