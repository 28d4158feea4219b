/** The one door for what earlier releases stored. Nothing behind it knows a release. */

import type { TableConfig } from "../config/tables.js";
import { digest } from "../digest.js";
import type { Analysis } from "../query/analysis.js";
import { definitionDigest } from "../query/definition-digest.js";
import type { Cursor, State, TableState } from "./state.js";
import { emptyState, STATE_FORMAT } from "./state.js";

/** A cursor in format 1, of a table or of a staged load. */
interface ReleasedCursor extends Cursor {
  aheadOfLsn: boolean;
  aheadTo?: string;
}

export function upgradeState(state: State): State {
  if (state.format === STATE_FORMAT) return state;
  const upgraded = emptyState(state.source);
  for (const [name, table] of Object.entries(state.tables)) upgraded.tables[name] = upgradeCursor(table);
  return { ...upgraded, undelivered: state.undelivered };
}

/** Of format 1, where a load's cursor was a whole `TableState`. */
export function upgradeLoadCursor(cursor: Cursor): Cursor {
  return { ...upgradeCursor(cursor), pass: { lsn: cursor.lsn, time: (cursor as TableState).lastSuccess } };
}

function upgradeCursor<Stored extends Cursor>(stored: Stored): Stored {
  const { aheadOfLsn, aheadTo, ...cursor } = stored as Cursor as ReleasedCursor;
  // The first release's fingerprints say too little for DDL to be judged by them.
  const isFirstRelease = Object.keys(cursor.analysis.fingerprint).some((key) => key.startsWith("relation "));
  return {
    ...(cursor as Stored),
    ahead: aheadOfLsn ? (aheadTo ?? "unknown") : undefined,
    owed: isFirstRelease ? "it was last synced by an earlier pg2delta, which kept less about its sources" : cursor.owed,
    analysis: { ...cursor.analysis, timeZone: "UTC", outdated: true },
  };
}

/** Gives an analysis today's digest of its settings, if those are still the same, so that an upgrade reconciles nothing. */
export function withTodaysDigest<Stored extends Cursor>(cursor: Stored, config: TableConfig): Stored {
  const { analysis } = cursor;
  if (!analysis.outdated || analysis.definition !== releasedDigest(config, 2)) return cursor;
  return { ...cursor, analysis: { ...analysis, definition: definitionDigest(config) } };
}

/** Whether the analysis was made for these settings, by any release. */
export function wasMadeFor({ definition }: Analysis, config: TableConfig): boolean {
  return [definitionDigest(config), releasedDigest(config, 1), releasedDigest(config, 2)].includes(definition);
}

function releasedDigest(config: TableConfig, release: 1 | 2): string {
  const { table, query, columns, exclude, where, computed, key, partition_by, follow } = config;
  const { depends_on, mode, watermark, invalid_values = "replace", timestamp_ntz, keep, numeric } = config;
  const start = [table, query, columns, exclude, where, computed, key, partition_by, follow];
  const end = [
    depends_on,
    mode,
    watermark,
    invalid_values,
    timestamp_ntz,
    config.checksum_column,
    config.ingested_at_column,
  ];
  if (release === 1) return digest([1, ...start, ...end]);
  const later = [
    keep !== "current" && { keep, discard: config.discard_columns },
    typeof numeric === "object" && { numeric },
  ];
  return digest([2, ...start, config.link_index, ...end, ...later.filter(Boolean)]);
}
