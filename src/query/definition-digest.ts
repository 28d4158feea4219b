import type { TableConfig } from "../config/tables.js";
import { digest } from "../digest.js";

/** Raise it when `Analysis` changes shape or meaning; each table is then analysed and reconciled once. */
const ANALYSIS_VERSION = 2;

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
  "link_index",
  "depends_on",
  "mode",
  "watermark",
  "invalid_values",
  "timestamp_ntz",
  "checksum_column",
  "ingested_at_column",
] as const;

export function definitionDigest(config: TableConfig): string {
  // Later settings count only when they are used, so that an upgrade reconciles no table.
  const { keep, discard_columns: discard, numeric } = config;
  const later = [keep !== "current" && { keep, discard }, typeof numeric === "object" && { numeric }].filter(Boolean);
  return digest([ANALYSIS_VERSION, ...DEFINING.map((key) => config[key]), ...later]);
}
