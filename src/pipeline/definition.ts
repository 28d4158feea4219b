/** A table's configuration as the lake sees it. */
import type { TableConfig } from "../config/tables.js";
import { retentionProperties } from "../delta/log/properties.js";
import type { TableDefinition } from "../delta/schema/definition.js";
import { digest } from "../digest.js";
import type { Analysis } from "../query/analysis.js";

export const SOURCE_PROPERTY = "pg2delta.source";
export const PIPELINE_PROPERTY = "pg2delta.pipeline";

/** Raise it when `Analysis` changes shape or meaning; each table is then analysed and reconciled once. */
const ANALYSIS_VERSION = 1;

/** The settings that can change which rows a table holds, or how they are found. */
const DEFINING = [
  "table",
  "query",
  "columns",
  "exclude",
  "where",
  "computed",
  "key",
  "partition_by",
  "follow",
  "depends_on",
  "mode",
  "watermark",
  "invalid_values",
  "timestamp_ntz",
  "checksum_column",
  "ingested_at_column",
] as const;

export function definitionDigest(config: TableConfig): string {
  return digest([ANALYSIS_VERSION, ...DEFINING.map((key) => config[key])]);
}

/** The settings that change only the table's properties. */
export function propertiesDigest({ retain, deletion_vectors, change_feed }: TableConfig): string {
  return digest([retain === "forever" ? retain : retain.ms, deletion_vectors, change_feed]);
}

export function definitionOf(
  config: TableConfig,
  analysis: Analysis,
  owner: { source: string; slot: string },
): TableDefinition {
  const names = (indexes: number[]): string[] => indexes.map((index) => analysis.columns[index].lakeName);
  return {
    fields: analysis.columns.map(({ lakeName, type }) => ({ name: lakeName, type })),
    key: names(analysis.key),
    partitionBy: names(analysis.partitionBy),
    fileSize: config.file_size,
    checksumColumn: config.checksum_column,
    ingestedAtColumn: config.ingested_at_column,
    deletionVectors: config.deletion_vectors,
    changeFeed: config.change_feed,
    properties: {
      ...retentionProperties(config.retain === "forever" ? config.retain : config.retain.ms),
      [SOURCE_PROPERTY]: owner.source,
      [PIPELINE_PROPERTY]: owner.slot,
    },
  };
}
