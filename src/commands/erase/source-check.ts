/** Proves that the source no longer has the row, since the next sync would bring it back. */

import type { TableConfig } from "../../config/tables.js";
import { hasCode, Pg2DeltaError } from "../../errors.js";
import type { Analysis } from "../../query/analysis.js";
import { reference } from "../../query/columns.js";
import { hasKeyIn } from "../../query/key-sql.js";
import { type AnalysedQuery, readQuery } from "../../query/reader.js";
import type { Context } from "../../tables/context.js";
import { analyseQuery } from "../../tables/prepare.js";
import { snapshotFor } from "../../tables/reading.js";
import { columnNamed, type Key, rejectBadValue } from "./key.js";

export async function analyseForErasure(context: Context, config: TableConfig): Promise<Analysis> {
  return analyseQuery(context, context.connection, config).catch((cause) => {
    if (!hasCode(cause, "QUERY_INVALID", "NOT_FOUND", "CONFIG_INVALID")) throw cause;
    throw new Pg2DeltaError(cause.code, `cannot tell whether the source still has the row: ${cause.message}`, {
      remedy:
        config.model?.refusal?.remedy ??
        "Correct the table's entry. If its source is gone for good, remove the entry, and run erase again.",
      cause,
    });
  });
}

/** It reads as a sync does, and so gives way to DDL. */
export async function assertGone(context: Context, query: AnalysedQuery, key: Key): Promise<void> {
  const conditions = Object.entries(key).map(([name, value]) => {
    const column = columnNamed(query.analysis, name);
    return value === null ? `${reference(column)} is null` : hasKeyIn([column], [[value]]);
  });
  const snapshot = await snapshotFor(context, [query]);
  const isThere = await readQuery(snapshot, query, {}, async (reader) => {
    for await (const { connection, from } of reader.parts())
      if ((await connection.query(`select from ${from} where ${conditions.join(" and ")} limit 1`)).length > 0)
        return true;
    return false;
  })
    .catch(rejectBadValue)
    .finally(() => snapshot.release());
  if (!isThere) return;
  const message = `the source still has this row of ${query.config.name}, so a sync would bring it back`;
  throw new Pg2DeltaError("USAGE", message, {
    remedy: "Delete it in Postgres, or leave it out of the table's query, and run erase again.",
  });
}
