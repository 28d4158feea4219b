/** When an index of digests is worth its cost: about 50 bytes for each row, and a commit for each change that counts. */

import type { Connection } from "../postgres/connection.js";
import type { Analysis } from "../query/analysis.js";
import type { Rule } from "../query/follow.js";

/** An index of so many rows costs next to nothing. */
const SMALL_TABLE = 10_000;
/** With fewer rows of another table for each of its own, fetching them again costs less than a commit. */
const LEAST_FAN_OUT = 10;
/** For a table that was never analysed. */
const ROWS_PER_PAGE = 100;

export interface Bounds {
  /** How many rows the index has, if it is there. It then stays up to twice the size, so that it does not come and go. */
  held?: number;
  /** How many rows may be read to build it. */
  budget?: number;
}

export async function isWorthDigests(
  connection: Connection,
  { relations }: Analysis,
  rule: Rule,
  { held, budget = Number.POSITIVE_INFINITY }: Bounds,
): Promise<boolean> {
  const small = rule.digests?.fansOut ? SMALL_TABLE : 0;
  if (held !== undefined && held <= SMALL_TABLE) return true;
  const { own, others } = await connection.one<{ own: number; others: number }>(
    `select coalesce(sum(rows) filter (where oid = any($2)), 0) as own,
            coalesce(sum(rows) filter (where oid <> all($2)), 0) as others
     from (select oid, pg_relation_size(oid) / current_setting('block_size')::float8
                       * case when reltuples > 0 and relpages > 0 then reltuples / relpages else ${ROWS_PER_PAGE} end as rows
           from pg_class where oid = any($1) and relkind = 'r') as tables`,
    [relations.map(({ oid }) => oid), rule.relations],
  );
  const most = Math.max(small, others / LEAST_FAN_OUT);
  return held === undefined ? own <= Math.min(most, budget) && most > 0 : own <= 2 * most;
}
