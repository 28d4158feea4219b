import { isDeepStrictEqual } from "node:util";
import type { TableConfig } from "../config/tables.js";
import { digest } from "../digest.js";

/** Raise it when `Analysis` changes shape or meaning; each table is then analysed and reconciled once. */
const ANALYSIS_VERSION = 3;

/** The settings that can change which rows a table holds or how they are found, each with the value that says nothing. */
const DEFINING = {
  table: undefined,
  query: undefined,
  union: undefined,
  columns: undefined,
  exclude: undefined,
  where: undefined,
  computed: undefined,
  key: undefined,
  partition_by: undefined,
  follow: {},
  link_index: true,
  depends_on: undefined,
  mode: "cdc",
  watermark: undefined,
  // A row that the default lets through is stored as under `replace`.
  invalid_values: "replace",
  timestamp_ntz: false,
  checksum_column: "_checksum",
  ingested_at_column: "_ingested_at",
  keep: "current",
  discard_columns: undefined,
  numeric: "string",
} satisfies Partial<Record<keyof TableConfig, unknown>>;

/** Of the settings that say something, so that a new one reconciles only the tables that use it. */
export function definitionDigest(config: TableConfig): string {
  const settings: unknown[] = [];
  for (const key in DEFINING) {
    const [value, neutral] = [config[key as keyof typeof DEFINING], DEFINING[key as keyof typeof DEFINING]];
    if (value !== undefined && value !== neutral && !isDeepStrictEqual(value, neutral)) settings.push([key, value]);
  }
  return digest([ANALYSIS_VERSION, settings]);
}
