/** What ANALYZE found. It only steers choices between ways that are all right. https://www.postgresql.org/docs/current/view-pg-stats.html */

import type { Connection } from "../connection.js";

/** For a table that was never analysed. */
const UNKNOWN_ROWS_PER_VALUE = 100;

export interface TableStatistics {
  rows: number;
  /** How many values each column has. */
  distinct: Record<string, number | undefined>;
}

/** By oid; a table that was never analysed has none. */
export async function readStatistics(connection: Connection, oids: number[]): Promise<Map<number, TableStatistics>> {
  const found = await connection.query<TableStatistics & { oid: number }>(
    `select c.oid, reltuples as rows,
            (select coalesce(jsonb_object_agg(attname, case when n_distinct < 0 then -n_distinct * reltuples else n_distinct end), '{}')
             from pg_stats where schemaname = nspname and tablename = relname) as distinct
     from pg_class as c join pg_namespace as n on n.oid = relnamespace where c.oid = any($1) and reltuples > 0`,
    [oids],
  );
  return new Map(found.map(({ oid, ...statistics }) => [oid, statistics]));
}

/** How many rows share one value of these columns. */
export function rowsPerValue(statistics: TableStatistics | undefined, columns: string[]): number {
  const counts = [...new Set(columns)].flatMap((name) => statistics?.distinct[name] || []);
  if (!statistics || counts.length === 0) return UNKNOWN_ROWS_PER_VALUE / columns.length;
  return Math.max(1, statistics.rows / counts.reduce((product, count) => product * count));
}
