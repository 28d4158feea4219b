// The table that receives a series' rows, as the catalog describes it.
import type { FileConfig } from "../../config/files.js";
import { asPg2DeltaError, Pg2DeltaError } from "../../errors.js";
import type { Month } from "../../io/months.js";
import { firstDay } from "../../io/months.js";
import type { Connection } from "../../postgres/connection.js";
import { sqlState } from "../../postgres/failures.js";
import { MONTH_COLUMN } from "../infer/names.js";
import type { TypedColumn } from "../infer/types.js";

/** Who chose a column's type. An `empty` column has one only until its first value shows what it is. */
export type TypeOrigin = "user" | "declared" | "inferred" | "empty";

export interface TableColumn extends TypedColumn {
  type: string;
  origin: TypeOrigin;
  notNull?: boolean;
}

export type DeclaredType = Pick<TableColumn, "name" | "type" | "base">;

export interface TableName {
  /** Schema and table, quoted where needed. */
  sql: string;
  schema: string;
}

export interface LoadTable extends TableName {
  exists: boolean;
  schemaExists: boolean;
  columns: TableColumn[];
  indexes: { name: string; columns: string[]; unique: boolean; primary: boolean }[];
}

/**
 * The comment that marks a column as ours to change. It lives and dies with the column, survives a dump,
 * and stops matching when the user alters the type.
 */
export function originComment({ type, origin }: Pick<TableColumn, "type" | "origin">): string {
  return `pg2delta load: ${origin} ${type}`;
}

function baseType(type: string, modifier: string): string {
  return `(
    with recursive chain (type, modifier, depth) as (
      select ${type}, ${modifier}, 0
      union all
      select typbasetype, typtypmod, depth + 1 from chain join pg_type on oid = type where typtype = 'd'
    )
    select format_type(type, modifier) from chain order by depth desc limit 1)`;
}

function settingFailure(error: unknown, place: string, remedy: string): Pg2DeltaError {
  if (!/^(22|42|0A|3F)/.test(sqlState(error) ?? "")) return asPg2DeltaError(error);
  return new Pg2DeltaError("CONFIG_INVALID", `${place}: ${(error as Error).message}`, { remedy, cause: error });
}

/** Where the table is, or where `create table` would put it. */
export async function resolveTable(connection: Connection, { name, table }: FileConfig): Promise<TableName> {
  const rows = await connection
    .query<TableName>(
      `select format('%I.%I', schema, name) as sql, schema
       from parse_ident($1) as parts,
         lateral (select parts[cardinality(parts)]::name as name, coalesce(
           parts[cardinality(parts) - 1],
           (select nspname from pg_class join pg_namespace n on n.oid = relnamespace where pg_class.oid = to_regclass($1)),
           current_schema(),
           'public') as schema) as resolved`,
      [table],
    )
    .catch((error) => {
      throw settingFailure(error, `files.${name}.table`, 'Write it as in SQL: raw.solar, or raw."Solar 2".');
    });
  return rows[0];
}

export async function describeTable(connection: Connection, table: TableName): Promise<LoadTable> {
  const { kind, schemaExists, columns, indexes } = await connection.one<
    Pick<LoadTable, "schemaExists" | "indexes"> & {
      kind: string | null;
      columns: (TableColumn & { comment: string })[];
    }
  >(
    `select
       (select relkind from pg_class where oid = to_regclass($1)) as kind,
       exists (select from pg_namespace where nspname = $2) as "schemaExists",
       array(
         select json_build_object(
           'name', attname, 'type', format_type(atttypid, atttypmod), 'base', ${baseType("atttypid", "atttypmod")},
           'notNull', attnotnull, 'comment', col_description(attrelid, attnum))
         from pg_attribute
         where attrelid = to_regclass($1) and attnum > 0 and not attisdropped
         order by attnum) as columns,
       array(
         select json_build_object(
           'name', (select relname from pg_class where oid = indexrelid),
           'unique', indisunique, 'primary', indisprimary,
           'columns', array(
             select attname
             from generate_series(0, indnkeyatts - 1) as position
             left join pg_attribute on attrelid = indrelid and attnum = indkey[position]
             order by position))
         from pg_index
         where indrelid = to_regclass($1) and indisvalid and indpred is null) as indexes`,
    [table.sql, table.schema],
  );
  const monthType = columns.find(({ name }) => name === MONTH_COLUMN)?.type ?? "date";
  if ((kind && !"rp".includes(kind)) || monthType !== "date") {
    const fault = monthType === "date" ? "is not a table" : `has a column ${MONTH_COLUMN} that is not a date`;
    throw new Pg2DeltaError("CONFIG_INVALID", `${table.sql} ${fault}`, {
      remedy: "Name another table; load creates it if it is missing.",
    });
  }
  const origins: TypeOrigin[] = ["declared", "inferred", "empty"];
  const withOrigin = columns.map(({ comment, ...column }) => ({
    ...column,
    origin: origins.find((origin) => comment === originComment({ type: column.type, origin })) ?? "user",
  }));
  return { ...table, exists: kind !== null, schemaExists, columns: withOrigin, indexes };
}

/** Has Postgres check the settings that only it can, and write the declared types as its catalog does. */
export async function resolveSettings(connection: Connection, series: FileConfig): Promise<DeclaredType[]> {
  if (series.timezone) {
    // Postgres would also take "-03:00" or "UTC-3", and read them with the opposite sign.
    const known = "select from pg_timezone_names where lower(name) = lower($1)";
    if ((await connection.query(known, [series.timezone])).length === 0) {
      throw new Pg2DeltaError("CONFIG_INVALID", `files.${series.name}.timezone: unknown zone ${series.timezone}`, {
        remedy: "Use a name from pg_timezone_names, such as America/Sao_Paulo or UTC.",
      });
    }
  }
  const declared: DeclaredType[] = [];
  for (const [name, text] of Object.entries(series.columns)) {
    try {
      // The cast to regtype proves that the text is a type and nothing more.
      const { oid } = await connection.one("select $1::regtype::oid as oid", [text]);
      const [{ dataTypeID, dataTypeModifier }] = (await connection.describe(`select null::${text}\nlimit 0`)).fields;
      const types = await connection.one<Omit<DeclaredType, "name">>(
        `select format_type($1, $2) as type, ${baseType("$1::oid", "$2::integer")} as base`,
        [oid, oid === dataTypeID ? dataTypeModifier : -1],
      );
      declared.push({ name, ...types });
    } catch (error) {
      throw settingFailure(
        error,
        `files.${series.name}.columns.${name}`,
        "Name a Postgres type, such as numeric(12,3).",
      );
    }
  }
  return declared;
}

export function hasMonths({ columns }: LoadTable): boolean {
  return columns.some(({ name }) => name === MONTH_COLUMN);
}

/** Which of these months have rows in the table. Asking for a minimum keeps the planner on the index. */
export async function monthsPresent(connection: Connection, target: LoadTable, months: Month[]): Promise<Set<Month>> {
  if (!hasMonths(target)) return new Set();
  const rows = await connection.query<{ month: Month }>(
    `select to_char(_asked._day, 'YYYY-MM') as month from unnest($1::date[]) as _asked (_day)
     where _asked._day = (select min(${MONTH_COLUMN}) from ${target.sql} where ${MONTH_COLUMN} >= _asked._day)`,
    [months.map(firstDay)],
  );
  return new Set(rows.map(({ month }) => month));
}
