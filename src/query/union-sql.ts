/**
 * A union is read one tenant at a time. One statement over thousands of tables would take long to plan, and could fill
 * the lock table, which the application shares.
 */

import type { Connection } from "../postgres/connection.js";
import { inShortTries, lockStatement } from "../postgres/locks.js";
import { identifier, literal, qualified } from "../postgres/sql.js";
import { fromText, printed } from "../postgres/types.js";
import type { Analysis, SourceRelation } from "./analysis.js";

/** One tenant's rows, with null for the columns that it lacks. With no table, it has the columns and no row. */
export function tenantSelect({ columns, union }: Analysis, table?: SourceRelation): string {
  const values = columns.map((column, index) => {
    const name = identifier(column.name);
    if (index === 0 && table) return `${literal(table.schema)}::text as ${name}`;
    if (!table?.columns.includes(column.name)) return `${fromText(column, "null")} as ${name}`;
    return union?.printed.includes(column.name) ? `${fromText(column, printed(name))} as ${name}` : name;
  });
  return `select ${values.join(", ")} ${table ? `from ${qualified(table)}` : "where false"}`;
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
