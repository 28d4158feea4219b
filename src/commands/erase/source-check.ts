/** Proves that the source no longer has the row, since the next sync would bring it back. */
import type { TableConfig } from "../../config/tables.js";
import { asPg2DeltaError, hasCode, messageOf, Pg2DeltaError } from "../../errors.js";
import type { Pipeline } from "../../pipeline/pipeline.js";
import { sqlState } from "../../postgres/failures.js";
import { inTurns } from "../../postgres/locks.js";
import { BEGIN_READING } from "../../postgres/snapshot.js";
import { subquery } from "../../postgres/sql.js";
import { lakeForm } from "../../postgres/types.js";
import { type Analysis, analyse } from "../../query/analysis.js";
import { type QueryColumn, reference } from "../../query/columns.js";
import { hasKeyIn, valuesTable } from "../../query/key-sql.js";
import { selectOf } from "../../query/select.js";

export async function analyseForErasure({ session, server }: Pipeline, config: TableConfig): Promise<Analysis> {
  return analyse(session, config, server.role).catch((cause) => {
    if (!hasCode(cause, "QUERY_INVALID", "NOT_FOUND", "CONFIG_INVALID")) throw cause;
    throw new Pg2DeltaError(cause.code, `cannot tell whether the source still has the row: ${cause.message}`, {
      remedy: "Correct the table's entry. If its source is gone for good, remove the entry, and run erase again.",
      cause,
    });
  });
}

/** `key` is by the lake's column names. Returns it with text as the lake stores it: a uuid in lower case, say. */
export async function assertGone(
  { session }: Pipeline,
  config: TableConfig,
  analysis: Analysis,
  key: Record<string, string>,
): Promise<Record<string, string>> {
  const [names, values] = [Object.keys(key), Object.values(key)];
  // With no modifiers, since a cast to varchar(5) would cut a longer value down to another row's key.
  const columns = names.map((name): QueryColumn => ({ ...columnNamed(analysis, name), modifiers: [] }));
  const texts = columns.map((column) => (column.type.kind === "string" ? lakeForm(column, reference(column)) : "null"));
  const sql = `select (select array[${texts.map((text) => `(${text})::text`)}] from ${valuesTable(columns, [values])}) as stored,
    exists (select from ${subquery(selectOf(config, analysis.origin))} as q where ${hasKeyIn(columns, [values])}) as present`;
  const { stored, present } = await inTurns(session.lockTimeoutMs, async (limit) => {
    await session.main.query(`${BEGIN_READING}; ${limit}`);
    try {
      return await session.main.one<{ stored: (string | null)[]; present: boolean }>(sql);
    } finally {
      await session.main.query("rollback");
    }
  }).catch((cause) => {
    if (!/^22(P02|003|007|008)$/.test(sqlState(cause) ?? "")) throw asPg2DeltaError(cause);
    throw new Pg2DeltaError("USAGE", messageOf(cause), { remedy: "Write the key as the table shows it.", cause });
  });
  if (present) {
    throw new Pg2DeltaError("USAGE", `the source still has this row of ${config.name}, so a sync would bring it back`, {
      remedy: "Delete it in Postgres, or leave it out of the table's query, and run erase again.",
    });
  }
  return Object.fromEntries(names.map((name, index) => [name, stored[index] ?? values[index]]));
}

function columnNamed({ columns }: Analysis, name: string): QueryColumn {
  const column = columns.find(({ lakeName }) => lakeName === name);
  if (column) return column;
  throw new Pg2DeltaError("USAGE", `the table's query has no column ${name}`, {
    remedy: "If the column was renamed, run sync first, and give its new name.",
  });
}
