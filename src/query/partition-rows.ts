/** The rows that new partitions bring, which the slot may never have seen. */
import type { Partition } from "../postgres/catalog/partitions.js";
import type { Connection } from "../postgres/connection.js";
import { identifier, qualified } from "../postgres/sql.js";
import type { Analysis, SourceRelation } from "./analysis.js";
import type { QueryReader } from "./reader.js";
import { narrowed, type Origin, selectOf } from "./select.js";

/** Planning a union takes more than linear time. */
const PARTITIONS_AT_ONCE = 64;

export interface PartitionReads {
  oids: number[];
  /** FROM items named `q`, which together give the query's rows that lie in those partitions. */
  froms: string[];
}

/** Whether each row of the result comes from one row of the `table:` entry's own table, with that row's key. */
export function mirrorsRows({ rules, relations }: Analysis, partitions: SourceRelation[]): boolean {
  const own = rules.find((rule) => rule.own)?.relations ?? [];
  return partitions.length > 0 && relations.every(({ oid, kind }) => own.includes(oid) && kind !== "v");
}

/**
 * Only for an analysis with `partitioning`. Undefined if they are all empty. Each partition has a SELECT of its own, so
 * that no row is tested against the others' bounds.
 */
export async function readsOf(
  { connection, stopped: config, analysis }: QueryReader,
  partitions: SourceRelation[],
  tree: Map<number, Partition>,
): Promise<PartitionReads | undefined> {
  const origin = analysis.origin as Origin;
  // The SQL may use the parent's row type, and only the parent hides a partition that is being detached.
  const needsParent = !analysis.namedColumns || [...tree.values()].some(({ isDetaching }) => isDetaching);
  const named = partitions.filter(({ oid }) => !needsParent && tree.get(oid)?.isReadable);
  const byOid = new Map(named.map((partition) => [partition.oid, partition]));
  const filled = await connection.query<{ oid: number; bound: string | null }>(
    `select oid, case when oid <> all($2) then pg_get_partition_constraintdef(oid) end as bound
     from unnest($1::oid[]) as oid where pg_relation_size(oid) > 0`,
    [partitions.map(({ oid }) => oid), [...byOid.keys()]],
  );
  const selects: string[] = [];
  const unbounded: number[] = [];
  for (const { oid, bound } of filled) {
    const partition = byOid.get(oid);
    if (partition) selects.push(selectOf(config, origin, `only ${qualified(partition)} as ${identifier(origin.name)}`));
    // The planner skips the other partitions by a range or a list, but not by a hash.
    else if (!bound || bound.includes("satisfies_hash_partition(")) unbounded.push(oid);
    else selects.push(selectOf(narrowed(config, `tableoid = ${oid} and (${bound})`), origin));
  }
  if (unbounded.length > 0) selects.push(selectOf(narrowed(config, `tableoid in (${unbounded.join(", ")})`), origin));

  const froms: string[] = [];
  while (selects.length > 0) froms.push(`(${selects.splice(0, PARTITIONS_AT_ONCE).join(" union all ")}) as q`);
  return froms.length > 0 ? { oids: filled.map(({ oid }) => oid), froms } : undefined;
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
