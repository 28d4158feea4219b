/** The rows that new partitions bring, which the slot may never have seen. */
import type { Connection } from "../postgres/connection.js";
import { identifier, qualified } from "../postgres/sql.js";
import type { Analysis, SourceRelation } from "./analysis.js";
import { reference } from "./columns.js";
import type { QueryReader } from "./reader.js";

/** Whether each row of the result comes from one row of the `table:` entry's own table, with that row's key. */
export function mirrorsRows({ rules, relations }: Analysis, partitions: SourceRelation[]): boolean {
  const own = rules.find((rule) => rule.own)?.relations ?? [];
  return partitions.length > 0 && relations.every(({ oid, kind }) => own.includes(oid) && kind !== "v");
}

/** The condition for the query's rows that lie in `partitions`. Only if it `mirrorsRows`. */
export async function inPartitions(
  { connection, analysis, key }: QueryReader,
  partitions: SourceRelation[],
): Promise<string> {
  const rows = `select ${key.map(({ name }) => identifier(name)).join(", ")} from ${qualified(analysis.origin as SourceRelation)}
    where ${await liesIn(connection, partitions)}`;
  return `(${key.map(reference).join(", ")}) in (${rows})`;
}

/** The condition for their parent's rows that lie in `partitions`. */
export async function liesIn(connection: Connection, partitions: SourceRelation[]): Promise<string> {
  const oids = partitions.map(({ oid }) => oid);
  // Through the parent, since a grant on it does not reach its partitions. Their bounds let the planner skip the others.
  const bounds = await connection.query<{ bound: string }>(
    "select coalesce(pg_get_partition_constraintdef(oid), 'true') as bound from unnest($1::oid[]) as oid",
    [oids],
  );
  return `tableoid in (${oids.join(", ")}) and (${bounds.map(({ bound }) => `(${bound})`).join(" or ")})`;
}

/** The first of `partitions` that has a row, or that this role may not look into. */
export async function firstWithRows(
  connection: Connection,
  partitions: SourceRelation[],
): Promise<SourceRelation | undefined> {
  for (const partition of partitions) {
    const { allowed, empty } = await connection.one<{ allowed: boolean; empty: boolean }>(
      "select has_any_column_privilege($1::oid, 'select') as allowed, pg_relation_size($1::oid) = 0 as empty",
      [partition.oid],
    );
    if (!empty && (!allowed || (await connection.query(`select from ${qualified(partition)} limit 1`)).length > 0))
      return partition;
  }
  return undefined;
}
