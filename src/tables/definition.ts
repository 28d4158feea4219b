/** A table's configuration as the lake sees it. */

import { safeColumnName } from "../columnar/names.js";
import type { TableConfig } from "../config/tables.js";
import { retentionProperties } from "../delta/log/properties.js";
import type { Comments } from "../delta/schema/comments.js";
import type { TableDefinition } from "../delta/schema/definition.js";
import { KEEP_PROPERTY, ORIGINS_PROPERTY } from "../delta/schema/keep.js";
import { digest } from "../digest.js";
import type { Analysis } from "../query/analysis.js";
import { unionId } from "./unions.js";

export const SOURCE_PROPERTY = "pg2delta.source";
export const PIPELINE_PROPERTY = "pg2delta.pipeline";
/** The source table of a discovered table, set when it is created, so that its name outlasts the state. */
export const TABLE_PROPERTY = "pg2delta.table";

/** Raise it when `heal` learns a repair: each table's next sync then looks at its log, even if it is idle. */
const REPAIRS = 1;

/** The settings and comments that change only the table's metadata. */
export function propertiesDigest(
  { retain, deletion_vectors, change_feed, statistics, iceberg }: TableConfig,
  comments: Comments = [],
): string {
  return digest([
    retain === "forever" ? retain : retain.ms,
    deletion_vectors,
    change_feed,
    statistics,
    comments,
    REPAIRS,
    ...(iceberg ? ["iceberg"] : []),
  ]);
}

export function definitionOf(
  config: TableConfig,
  analysis: Analysis,
  owner: { source: string; slot: string; creates?: boolean },
): TableDefinition {
  const names = (indexes: number[]): string[] => indexes.map((index) => analysis.columns[index].lakeName);
  // Another database, as after a restore, may give other columns the same numbers.
  const origins = analysis.columns.map(({ lakeName, origin }) => [lakeName, origin && digest([owner.source, origin])]);
  return {
    fields: analysis.columns.map(({ lakeName, type }) => ({ name: lakeName, type })),
    key: names(analysis.key),
    partitionBy: names(analysis.partitionBy),
    fileSize: config.file_size,
    checksumColumn: config.checksum_column,
    ingestedAtColumn: config.ingested_at_column,
    deletionVectors: config.deletion_vectors,
    changeFeed: config.change_feed,
    iceberg: config.iceberg,
    keep: config.keep,
    discardColumns: config.discard_columns?.map(safeColumnName),
    excludedStatistics: config.statistics?.exclude.map(safeColumnName) ?? [],
    properties: {
      ...(config.keep !== "current" && {
        [KEEP_PROPERTY]: config.keep,
        [ORIGINS_PROPERTY]: JSON.stringify(origins),
      }),
      ...retentionProperties(config.retain === "forever" ? config.retain : config.retain.ms),
      [SOURCE_PROPERTY]: owner.source,
      [PIPELINE_PROPERTY]: owner.slot,
      ...(owner.creates &&
        config.discovered && { [TABLE_PROPERTY]: config.union ? unionId(config.union) : config.table }),
    },
  };
}
