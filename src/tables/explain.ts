/** Makes a table's failure specific, by asking the catalog what the server's error leaves out. */

import type { ModelFacts, TableConfig } from "../config/tables.js";
import { Pg2DeltaError } from "../errors.js";
import { describeTransactions, exclusiveLocks, howToEnd } from "../postgres/activity.js";
import { serverError } from "../postgres/failures.js";
import { inStatement, type QualifiedName, readable } from "../postgres/sql.js";
import type { Context } from "./context.js";

type Explanation = { message?: string; remedy: string } | undefined;

/** It may run inside the main connection's snapshot, so none of its statements can fail on a name. */
export async function explainFailure(
  context: Context,
  table: TableConfig,
  error: Pg2DeltaError,
): Promise<Pg2DeltaError> {
  const { code: state, message = "" } = serverError(error) ?? {};
  let found: Explanation;
  if (state === "42501" && error.code === "PERMISSION_DENIED") found = await missingGrant(context, table, message);
  else if (state === "55P03") found = await lockHolder(context, table);
  else if (error.code === "QUERY_INVALID" && table.model) found = faultyModel(table.model, message);
  else if (error.code === "QUERY_INVALID" && !table.union) found = await vanishedSource(context, table);
  if (!found) return error;
  return new Pg2DeltaError(error.code, found.message ?? error.message, { remedy: found.remedy, cause: error });
}

async function missingGrant(context: Context, table: TableConfig, message: string): Promise<Explanation> {
  const role = inStatement(context.server.role);
  const otherwise = table.discovered ? "\nOr leave the table out, with `exclude` under `schemas`." : "";
  if (/row-level security/.test(message)) {
    return {
      remedy: `Policies would hide rows from the lake. Connect as the table's owner, or run: alter role ${role} bypassrls\nBeneath a view, it is the view's owner that must own the table or have bypassrls.${otherwise}`,
    };
  }
  const grants = await grantsFor(context, table, message);
  if (grants.length === 0) return undefined;
  return { remedy: `As the owner, run: ${grants.map((grant) => `grant ${grant} to ${role};`).join(" ")}${otherwise}` };
}

/** Postgres names one object, without its schema. The remedy covers every table that the entry needs. */
async function grantsFor(context: Context, table: TableConfig, message: string): Promise<string[]> {
  const { connection: main } = context;
  const [, kind, name] = /^permission denied for (?:materialized |foreign )?(\w+) (.*)$/s.exec(message) ?? [];
  if (kind === "function") {
    const functions = await main.query<{ name: string }>(
      "select oid::regprocedure::text as name from pg_proc where proname = $1 and not has_function_privilege(oid, 'execute')",
      [name],
    );
    return functions.map((each) => `execute on function ${each.name}`);
  }
  const denied = await main.query<QualifiedName & { usage: boolean; select: boolean; visible: boolean }>(
    `select * from (
         select nspname as schema, relname as name, has_schema_privilege(n.oid, 'usage') as usage,
                has_table_privilege(c.oid, 'select') as "select", pg_table_is_visible(c.oid) as visible
         from pg_class as c join pg_namespace as n on n.oid = relnamespace
         where relkind in ('r', 'p', 'v', 'm', 'f', 'S') and nspname !~ '^pg_') as t
     where not (usage and "select") order by 1, 2`,
  );
  const named = denied.filter(
    (each) => mentions(table, each.name) && ((each.visible && !table.union) || mentions(table, each.schema)),
  );
  // A function may read a table that the entry does not name.
  const hidden =
    kind === "schema" || named.some((each) => each.name === name) ? [] : denied.filter((each) => each.name === name);
  const needed = [...named, ...hidden];
  const schemas = [
    ...(kind === "schema" ? [name] : []),
    ...needed.filter(({ usage }) => !usage).map(({ schema }) => schema),
  ];
  return [
    ...[...new Set(schemas)].map((schema) => `usage on schema ${inStatement(schema)}`),
    ...needed.filter(({ select }) => !select).map((each) => `select on ${inStatement(each)}`),
  ];
}

async function lockHolder({ connection, state }: Context, table: TableConfig): Promise<Explanation> {
  const read = state.table(table.name)?.analysis.relations.map((relation) => readable(relation)) ?? [];
  const all = await exclusiveLocks(connection);
  const own = all.filter((lock) => read.includes(readable(lock.table)) || mentions(table, lock.table.name));
  // A table that was never analysed may be locked by way of a view or a partition.
  const locks = own.length > 0 || read.length > 0 ? own : all;
  if (locks.length === 0) return undefined;
  return {
    message: `lock timeout: ${readable(locks[0].table)} is locked by ${describeTransactions(locks)}`,
    remedy: `${howToEnd(locks)}\nThen run again, or raise source.lock_timeout to wait longer.`,
  };
}

/** The user wrote the model, and not the query that was made of it. */
function faultyModel({ built }: ModelFacts, message: string): Explanation {
  const [, command] = built.find(([table]) => message.includes(`"${table}"`)) ?? [];
  return {
    remedy: command
      ? `Build it with \`${command}\`.`
      : "Correct the dbt model, or one that it reads, and run `dbt compile --full-refresh`.",
  };
}

/** "Does not exist" suggests a typing mistake, which it is not if the last sync read that table. */
async function vanishedSource({ connection, state }: Context, table: TableConfig): Promise<Explanation> {
  const read = state.table(table.name)?.analysis.relations.filter(({ name }) => mentions(table, name)) ?? [];
  for (const { oid, schema, name } of read) {
    const now = await connection.query<QualifiedName>(
      `select nspname as schema, relname as name from pg_class as c join pg_namespace as n on n.oid = relnamespace
       where c.oid = $1 or nspname = $2 and relname = $3`,
      [oid, schema, name],
    );
    if (now.some((each) => each.schema === schema && each.name === name)) continue;
    const renamed = now.length > 0 ? `; it is now ${readable(now[0])}` : "";
    return {
      message: `${readable({ schema, name })} was dropped or renamed since the last sync${renamed}`,
      remedy: `Write its new name in the entry ${table.name}, or remove that entry. The lake table stays as it is.`,
    };
  }
  return undefined;
}

/** Whether the entry's SQL has this name as a word. */
function mentions({ table, query, where, computed = {}, union, tenants }: TableConfig, name: string): boolean {
  if (union) return name === union.table || !!tenants?.some(({ schema }) => schema === name);
  const sql = [table, query, where, ...Object.values(computed)].join(" ");
  const words = sql.match(/"(?:[^"]|"")*"|[\p{L}\p{N}_$]+/gu) ?? [];
  return words.some(
    (word) => (word.startsWith('"') ? word.slice(1, -1).replaceAll('""', '"') : word.toLowerCase()) === name,
  );
}
