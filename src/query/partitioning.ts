/** What an analysis keeps of a table's partitions. */

import type { TableConfig } from "../config/tables.js";
import { DEFAULT_BOUND, type Partition, readPartitions } from "../postgres/catalog/partitions.js";
import type { DescribedRelation } from "../postgres/catalog/relations.js";
import type { Connection } from "../postgres/connection.js";
import type { QueryColumn } from "./columns.js";

/** Of an entry each of whose rows comes from one row of its table's partitions or children, and from no other. */
export interface Partitioning {
  /** The oid of the entry's table. */
  root: number;
  defaults: number[];
  /** By oid, for some partitions beside a default one. They are read as values, and never run as SQL. */
  bounds: Record<number, string>;
}

interface Entry {
  config: TableConfig;
  /** The source's columns that the lake holds as they are. */
  stored: QueryColumn[];
  key: string[];
}

/** `family` is the table, and then its partitions or children. */
export async function partitioningOf(
  connection: Connection,
  family: DescribedRelation[],
  entry: Entry,
): Promise<Partitioning | undefined> {
  if (family.length === 1 && family[0].kind !== "p") return undefined;
  const oids = family.map(({ oid }) => oid);
  const tree = await readPartitions(connection, oids);
  const partitions = [...tree.values()].filter(({ parent }) => parent && tree.has(parent));
  const defaults = partitions.filter(({ bound }) => bound === DEFAULT_BOUND);
  // With no default partition, the bounds of those that remain tell which rows have gone.
  const parents = new Set(
    defaults.map(({ parent }) => parent).filter((oid) => mayStoreBounds(tree.get(oid as number) as Partition, entry)),
  );
  const bounded = partitions.filter(({ parent, bound }) => parents.has(parent) && bound !== DEFAULT_BOUND);
  return {
    root: oids[0],
    defaults: defaults.map(({ oid }) => oid),
    bounds: Object.fromEntries(bounded.map(({ oid, bound }) => [oid, bound as string])),
  };
}

/** Bounds are values. Those of a calendar tell nothing, but others may be of rows that are filtered out or erased. */
function mayStoreBounds({ strategy, key: parts }: Partition, { config, stored, key }: Entry): boolean {
  const hidden = config.statistics?.exclude ?? [];
  const columns = parts.flatMap(({ column }) => stored.find(({ name }) => name === column) ?? []);
  const isShown = ({ name, lakeName }: QueryColumn): boolean => !hidden.includes(name) && !hidden.includes(lakeName);
  if (columns.length < parts.length || !columns.every(isShown)) return false;
  if (strategy === "range" && columns.every(({ type }) => /^(date|timestamp)/.test(type.kind))) return true;
  const namesRows =
    key.length > 0 && key.every((name) => columns.some((it) => it.name === name && it.type.kind === "string"));
  return config.where === undefined && !namesRows;
}

/**
 * For a partitioned table with no key: the one that all its partitions have, and then the columns that choose the
 * partition, without which two of them could hold the same key. Empty if there is none.
 */
export async function keyOfPartitions(connection: Connection, family: DescribedRelation[]): Promise<string[]> {
  const leaves = family.filter(({ kind }) => kind !== "p");
  const [{ key = [] } = {}] = leaves;
  const isShared = (other: string[]): boolean => other.length === key.length && other.every((it) => key.includes(it));
  if (family[0].kind !== "p" || key.length === 0 || !leaves.every((leaf) => isShared(leaf.key))) return [];
  const tree = await readPartitions(
    connection,
    family.map(({ oid }) => oid),
  );
  const parts = [...tree.values()].flatMap((table) => table.key.map(({ column }) => column));
  if (parts.includes(null)) return [];
  // In the table's order, so that the key does not depend on which partitions there are.
  const among = (names: (string | null)[]): string[] => family[0].columns.filter((name) => names.includes(name));
  return [...new Set([...among(key), ...among(parts)])];
}
