import type { FileConfig } from "../config/files.js";
import type { Config } from "../config/schema.js";
import { Pg2DeltaError } from "../errors.js";
import type { Connection } from "../postgres/connection.js";
import { identifier, literal } from "../postgres/sql.js";
import { findColumn, MONTH_COLUMN } from "./infer/names.js";
import { familyOf } from "./infer/types.js";
import { describeTable, resolveTable, type TableName } from "./table/catalog.js";
import { Control } from "./table/control.js";

interface FileActivity {
  name: string;
  /** The end of the last run in which no month failed. */
  lastSuccess: Date | null;
  /** When a load last changed rows. */
  lastChanged: Date | null;
  /** The greatest value of `freshness.column`, if that is set. */
  newest: Date | null;
}

/**
 * What freshness is judged by, for each series under `files`. All null for one that was never loaded.
 * Values after `horizon` are passed over.
 */
export async function fileActivity(connection: Connection, config: Config, horizon?: Date): Promise<FileActivity[]> {
  const activity: FileActivity[] = [];
  for (const series of config.files) {
    const table = await resolveTable(connection, series);
    const control = new Control(connection, series, table.sql);
    const files = (await control.exists()) ? await control.files() : [];
    const loaded = files.length > 0;
    activity.push({
      name: series.name,
      lastSuccess: loaded ? await control.lastSuccess() : null,
      lastChanged: loaded ? new Date(Math.max(...files.map(({ changedAt }) => changedAt.getTime()))) : null,
      newest: loaded ? await newestValue(connection, series, table, horizon) : null,
    });
  }
  return activity;
}

/** Looks in the latest month that has a value, which the index finds without reading the history. */
async function newestValue(
  connection: Connection,
  series: FileConfig,
  table: TableName,
  horizon?: Date,
): Promise<Date | null> {
  const wanted = series.freshness?.column;
  if (!wanted) return null;
  const { exists, columns } = await describeTable(connection, table);
  const column = columns.find(({ name }) => name === wanted) ?? findColumn(columns, wanted);
  if (!exists || column?.origin === "empty") return null;
  if (!column || familyOf(column.base) !== "date") {
    const message = `files.${series.name}.freshness.column: ${table.sql} has no date or timestamp column ${wanted}`;
    throw new Pg2DeltaError("CONFIG_INVALID", message, { remedy: "Name such a column, or leave the setting out." });
  }
  const name = identifier(column.name);
  const instant = column.base.endsWith(" with time zone")
    ? name
    : `${name}::timestamp at time zone ${literal(series.timezone ?? "UTC")}`;
  const { newest } = await connection.one<{ newest: Date | null }>(
    `select max(${instant}) as newest from ${table.sql}
     where ${instant} <= $1 and ${MONTH_COLUMN} = (select max(${MONTH_COLUMN}) from ${table.sql} where ${instant} <= $1)`,
    [horizon ?? "infinity"],
  );
  return newest;
}
