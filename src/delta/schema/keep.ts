/**
 * Tables that keep rows which the source no longer has. A row is current until it is closed, by a time in `_deleted_at`
 * or `_valid_to`; then it is a past row. We write the two kinds to different files, so that a merge opens no history.
 * https://www.kimballgroup.com/data-warehouse-business-intelligence-resources/kimball-techniques/dimensional-modeling-techniques/type-2/
 */

import type { Add, Metadata } from "../log/actions.js";
import type { Snapshot } from "../log/snapshot.js";

export type Keep = "current" | "deleted" | "history";

export const KEEP_PROPERTY = "pg2delta.keep";

/** For each column of the query, the source column that it shows, or null. It tells a rename from a drop and an add. */
export const ORIGINS_PROPERTY = "pg2delta.origins";

export const DELETED_AT = "_deleted_at";
export const VALID_FROM = "_valid_from";
export const VALID_TO = "_valid_to";

/** The timestamp columns that each setting adds. The last one closes a row. */
export const KEEP_COLUMNS: Record<Keep, string[]> = {
  current: [],
  deleted: [DELETED_AT],
  history: [VALID_FROM, VALID_TO],
};

const COUNTS = Object.fromEntries(
  ["numRecords", DELETED_AT, VALID_TO].map((name) => [name, new RegExp(`[{,]\\s*"${name}":\\s*(\\d+)`)]),
);

export function keepOf({ configuration }: Metadata): Keep {
  const keep = configuration[KEEP_PROPERTY];
  return keep === "deleted" || keep === "history" ? keep : "current";
}

export function closingColumn(keep: Keep = "current"): string | undefined {
  return KEEP_COLUMNS[keep].at(-1);
}

/** Which rows a file holds. It is `mixed` if another engine has joined both kinds, or left no statistics. */
export function holdings(add: Add, closedAt: string | undefined): "current" | "past" | "mixed" {
  if (!closedAt) return "current";
  const nulls = countIn(add, closedAt);
  if (nulls === undefined) return "mixed";
  return nulls === countIn(add, "numRecords") ? "current" : nulls === 0 ? "past" : "mixed";
}

/** How many rows equal the source's, according to the log. */
export function currentRows({ files, metadata }: Snapshot): number {
  const column = closingColumn(keepOf(metadata)) ?? "numRecords";
  return files.reduce(
    (sum, add) => sum + Math.max(0, (countIn(add, column) ?? 0) - (add.deletionVector?.cardinality ?? 0)),
    0,
  );
}

/** The latest time at which a version was opened or closed, in epoch milliseconds; 0 if none was. */
export function latestVersionTime({ files }: Snapshot): number {
  let latest = 0;
  for (const { stats } of files) {
    for (const [, time] of stats?.matchAll(/[{,]\s*"_valid_(?:from|to)":\s*"([^"]+)"/g) ?? []) {
      latest = Math.max(latest, Date.parse(time) || 0);
    }
  }
  return latest;
}

/** A timestamp's only whole number among the statistics is its count of nulls. Parsing them all would be slow. */
function countIn({ stats }: Add, name: string): number | undefined {
  const count = COUNTS[name].exec(stats ?? "")?.[1];
  return count === undefined ? undefined : Number(count);
}
