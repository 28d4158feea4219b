/**
 * A union is read one tenant at a time. One statement over thousands of tables would take long to plan, and could fill
 * the lock table, which the application shares.
 */

import type { TableConfig } from "../config/tables.js";
import type { Connection } from "../postgres/connection.js";
import { inShortTries, lockStatement } from "../postgres/locks.js";
import { identifier, literal, type QualifiedName, qualified } from "../postgres/sql.js";
import { fromText, printed } from "../postgres/types.js";
import type { Analysis, SourceRelation } from "./analysis.js";

/** One tenant's rows, with null for the columns that it lacks. With no table, it has the columns and no row. */
export function tenantSelect({ columns, union }: Analysis, table?: SourceRelation, config?: TableConfig): string {
  const values = columns.map((column, index) => {
    const name = identifier(column.name);
    if (index === 0 && table) return `${literal(table.schema)}::text as ${name}`;
    if (!table?.columns.includes(column.name)) return `${fromText(column, "null")} as ${name}`;
    return union?.printed.includes(column.name) ? `${fromText(column, printed(name))} as ${name}` : name;
  });
  return `select ${values.join(", ")} ${table ? tenantRows(table, config?.where) : "where false"}`;
}

/** The filter runs on the tenant's own table, so that it has the meaning and the indexes that it has in psql. */
export function tenantRows(table: QualifiedName, where = "true"): string {
  return `from ${qualified(table)} where (${where}\n)`;
}

/** Returns what frees the lock, and any taken since. Rolling back to a savepoint does that, and keeps the snapshot. */
export async function lockTenant(connection: Connection, table: SourceRelation): Promise<() => Promise<unknown>> {
  const { lockTimeoutMs } = connection;
  let begin = "savepoint tenant";
  await inShortTries(lockTimeoutMs, (limit) => {
    const sql = `${begin}; ${limit}; ${lockStatement([table])}; set local lock_timeout = ${lockTimeoutMs}`;
    begin = "rollback to tenant";
    return connection.query(sql);
  });
  return () => connection.query("rollback to tenant; release tenant");
}
