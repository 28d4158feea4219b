// Brings the table to the planned shape. A table that has it gets no DDL, which would cost `sync` a reconcile.
import { asPg2DeltaError, Pg2DeltaError } from "../../errors.js";
import type { Connection } from "../../postgres/connection.js";
import { sqlState } from "../../postgres/failures.js";
import { identifier, literal } from "../../postgres/sql.js";
import { MONTH_COLUMN } from "../infer/names.js";
import { hasMonths, type LoadTable, originComment, type TableColumn } from "./catalog.js";
import { createSchema } from "./control.js";

/** One step, with its description for the report. */
export interface Alteration {
  summary?: string;
  run(connection: Connection): Promise<unknown>;
}

export function columnList(names: string[]): string {
  return names.map(identifier).join(", ");
}

export function definitions(columns: Pick<TableColumn, "name" | "type">[]): string {
  return columns.map(({ name, type }) => `${identifier(name)} ${type}`).join(", ");
}

function statement(sql: string, summary?: string): Alteration {
  return { summary, run: (connection) => connection.query(sql) };
}

function commentOrigin(table: string, column: TableColumn): Alteration {
  return statement(`comment on column ${table}.${identifier(column.name)} is ${literal(originComment(column))}`);
}

export function planColumns(target: LoadTable, planned: TableColumn[]): Alteration[] {
  const { sql: table } = target;
  if (!target.exists) {
    return [
      ...(target.schemaExists ? [] : [{ run: (connection: Connection) => createSchema(connection, target.schema) }]),
      statement(`create table ${table} (${definitions(planned)}, ${MONTH_COLUMN} date not null)`, `created ${table}`),
      ...planned.map((column) => commentOrigin(table, column)),
      commentOrigin(table, { name: MONTH_COLUMN, type: "date", base: "date", origin: "declared" }),
    ];
  }
  const steps = planned.flatMap((column): Alteration[] => {
    const old = target.columns.find(({ name }) => name === column.name);
    if (!old) {
      const add = `alter table ${table} add ${definitions([column])}`;
      return [statement(add, `added ${column.name} (${column.type})`), commentOrigin(table, column)];
    }
    if (old.type === column.type)
      return old.origin === "empty" && column.origin !== "empty" ? [commentOrigin(table, column)] : [];
    const summary = `changed ${column.name} from ${old.type} to ${column.type}`;
    return [{ summary, run: (connection) => retype(connection, table, old, column) }, commentOrigin(table, column)];
  });
  if (hasMonths(target)) return steps;
  return [...steps, statement(`alter table ${table} add ${MONTH_COLUMN} date`, `added ${MONTH_COLUMN} (date)`)];
}

export function planIndexes({ sql: table, exists, columns, indexes }: LoadTable, key: string[]): Alteration[] {
  // Only in a table that load made does the primary key follow the setting.
  const ours = columns.some(({ name, origin }) => name === MONTH_COLUMN && origin !== "user");
  const steps: Alteration[] = [];
  const isKey = (columns: string[]): boolean => columns.length === key.length && key.every((k) => columns.includes(k));
  if (key.length > 0 && !indexes.some(({ unique, columns }) => unique && isKey(columns))) {
    const primary = indexes.find((index) => index.primary);
    const drop = primary && ours ? `drop constraint ${identifier(primary.name)}, ` : "";
    const kind = primary && !ours ? "unique" : "primary key";
    const identity = ours ? ", replica identity default" : "";
    const sql = `alter table ${table} ${drop}add ${kind} (${columnList(key)})${identity}`;
    steps.push(statement(sql, exists ? `added ${kind} (${key.join(", ")})` : undefined));
  }
  // Postgres refuses to delete from a published table that has no replica identity.
  if (key.length === 0 && !exists) steps.push(statement(`alter table ${table} replica identity full`));
  if (key[0] !== MONTH_COLUMN && !indexes.some(({ columns }) => columns[0] === MONTH_COLUMN)) {
    steps.push(statement(`create index on ${table} (${MONTH_COLUMN})`));
  }
  return steps;
}

async function retype(connection: Connection, table: string, old: TableColumn, wanted: TableColumn): Promise<void> {
  const name = identifier(old.name);
  const failure = (why: string, cause?: unknown): Pg2DeltaError =>
    new Pg2DeltaError("INVALID_VALUE", `cannot change column ${old.name} from ${old.type} to ${wanted.type}: ${why}`, {
      remedy: "Alter the column yourself, dropping the views on it meanwhile, or give it a type in columns.",
      cause,
    });
  try {
    // An inferred type only widens, but a declared one may round what is there.
    if (wanted.origin === "declared" && old.origin !== "empty" && ![old.type, wanted.type].includes("text")) {
      const [lossy] = await connection.query<{ value: string }>(
        `select ${name}::text as value from ${table} where ${name}::${wanted.type}::${old.type} <> ${name} limit 1`,
      );
      if (lossy) throw failure(`the loaded value ${lossy.value} would change`);
    }
    // Without the padding to the column's scale, which no file held.
    let value = old.type.startsWith("numeric") && wanted.type === "text" ? `trim_scale(${name})` : name;
    if (old.origin === "empty") value += "::text";
    await connection.query(`alter table ${table} alter ${name} type ${wanted.type} using ${value}::${wanted.type}`);
  } catch (error) {
    const refused = /^(22|0A|42846|42883)/.test(sqlState(error) ?? "");
    throw refused ? failure(asPg2DeltaError(error).message, error) : error;
  }
}
