/**
 * The lake's rows that lay in lost partitions. A kept partition has the bounds that it had, so they are the rows that
 * no kept partition would take. Postgres judges the values; bounds and statistics only spare it most of them.
 */

import { KeysUnknown } from "../capture/keys-unknown.js";
import type { Range, Rank } from "../columnar/order.js";
import {
  type BoundValue,
  DEFAULT_BOUND,
  type KeyPart,
  type Partition,
  parseBound,
} from "../postgres/catalog/partitions.js";
import { literal, qualified, readable } from "../postgres/sql.js";
import { fromText } from "../postgres/types.js";
import type { Analysis } from "../query/analysis.js";
import { type QueryColumn, reference } from "../query/columns.js";
import { departures, lostPartitions } from "../query/lost-partitions.js";
import { unseenPartitions } from "../query/migrations.js";
import type { Partitioning } from "../query/partitioning.js";
import type { AnalysedQuery, QueryReader } from "../query/reader.js";
import { exactScope, type RangeOf, rankOfText, type Scope } from "./scope.js";

/** Whether the rows with some values are in kept partitions, or else how that depends on a partition key. */
type Kept = boolean | Split;

interface Split {
  table: Partition;
  /** The key's places among the query's columns. */
  columns: number[];
  arms: Arm[];
  otherwise: Kept;
}

interface Arm {
  bound: BoundValue[][];
  kept: Kept;
}

/** The lake stores an infinite time as a finite one, and a bound like these would part the two. */
const END_OF_TIME = /^(infinity|9999-12-31|\d{5,}-|0001-01-01)| BC$/;

/** Throws `KeysUnknown` if the lake's values cannot tell those rows. */
export function partitionScope(reader: QueryReader, before: Analysis, tree: Map<number, Partition>): Scope {
  const { analysis } = reader;
  const lost = lostPartitions(before, analysis);
  const replaced = new Set([...lost, ...unseenPartitions(before, analysis)].map(({ oid }) => oid));
  const lostOids = new Set(lost.map(({ oid }) => oid));
  const used = new Set<number>();

  const keptIn = (table: Partition): Kept => {
    if (replaced.has(table.oid) || !table.strategy) return !replaced.has(table.oid);
    const children = [...tree.values()].filter(({ parent }) => parent === table.oid);
    const present = children.map((child) => ({ bound: child.bound as string, kept: keptIn(child) }));
    const left = departures(before, analysis, table.oid);
    const hasLost = children.some(({ oid }, place) => lostOids.has(oid) || typeof present[place].kept === "object");
    if (!hasLost && left.length === 0) return true;

    const gone = left.flatMap((oid) => before.partitioning?.bounds[oid] ?? []).map((bound) => ({ bound, kept: false }));
    const otherwise = present.find(({ bound }) => bound === DEFAULT_BOUND)?.kept ?? false;
    const arms = [...gone, ...present]
      .filter(({ bound, kept }) => bound !== DEFAULT_BOUND && kept !== otherwise)
      .map(({ bound, kept }) => ({ bound: parseBound(bound), kept }));
    const obstacle = whyUnplaced(reader, table, arms);
    if (obstacle) {
      const reason = `the partition ${readable(lost[0])} was dropped, detached, truncated or rewritten`;
      throw new KeysUnknown({ reason: `${reason}, and the lake cannot tell its rows, since ${obstacle}` });
    }
    const columns = table.key.map(({ column }) => analysis.columns.findIndex(({ name }) => name === column));
    for (const index of columns) used.add(index);
    return withFewestArms({ table, columns, arms, otherwise });
  };

  const kept = keptIn(tree.get((analysis.partitioning as Partitioning).root) as Partition);
  const isKept = testOf(kept, analysis.columns);
  return exactScope(reader, `not ${sqlOf(kept, analysis.columns)}`, [...used], (rangeOf) => !isKept(rangeOf));
}

/** Why a row's values in the lake may not say which of the table's partitions it is in, if they may not. */
export function whyUnplaced(
  { config, analysis }: AnalysedQuery,
  { key, strategy }: Partition,
  arms: Pick<Arm, "bound">[] = [],
): string | undefined {
  const { columns, origin, partitionBy } = analysis;
  const whyNot = ({ column: name, isPlain }: KeyPart, place: number): string | undefined => {
    if (name === null) return "the partition key is an expression";
    if (!origin?.columns.includes(name)) return `it lacks the column ${name}`;
    const index = columns.findIndex((column) => column.name === name);
    const { exact, conversion, type } = columns[index];
    if (!exact || !isPlain || !["none", "cast"].includes(conversion))
      return `the type or the collation of ${name} compares in a way of its own`;
    const isTime = /^(date|timestamp)/.test(type.kind);
    const mayBeNulled = isTime || type.kind === "decimal" || (type.kind === "string" && partitionBy.includes(index));
    const values = arms.flatMap(({ bound }) => (strategy === "list" ? bound[0] : bound.map((end) => end[place])));
    const partsEnds = (value: BoundValue): boolean =>
      END_OF_TIME.test(String(value)) || (strategy === "list" && value === "-infinity");
    const mayBeInfinite = isTime && (strategy === "hash" || values.some(partsEnds));
    const isLossy =
      config.invalid_values === "replace" ? mayBeNulled : mayBeInfinite && config.invalid_values !== "fail";
    return isLossy ? `values of ${name} that Delta cannot hold are replaced` : undefined;
  };
  return key.map(whyNot).find(Boolean);
}

/** Each value is tested against each arm, and a table may have thousands of partitions. */
function withFewestArms(split: Split): Split {
  const nested = split.arms.filter(({ kept }) => typeof kept === "object");
  const armsFor = (kept: boolean): Arm[] => {
    const bounds = split.arms.filter((arm) => arm.kept === kept).map(({ bound }) => bound);
    if (bounds.length === 0) return [];
    if (split.table.strategy === "list") return [{ bound: [bounds.flat(2)], kept }];
    return joinRanges(bounds).map((bound) => ({ bound, kept }));
  };
  if (split.table.strategy !== "hash") return { ...split, arms: [...armsFor(false), ...armsFor(true), ...nested] };

  const taken = split.arms.map(({ bound }) => bound[0].map(Number));
  const modulus = Math.max(...taken.map(([each]) => each));
  if (taken.length === 0 || modulus > 2 * taken.length) return split;
  const free = [...Array(modulus).keys()].filter((it) => !taken.some(([each, remainder]) => it % each === remainder));
  const lost = free.map((remainder) => ({ bound: [[modulus, remainder]], kept: false }));
  return { ...split, arms: [...lost, ...nested], otherwise: true };
}

/** Joins each range to one that starts where it ends. */
function joinRanges(ranges: BoundValue[][][]): BoundValue[][][] {
  const id = (end: BoundValue[]): string => end.map((value) => `${typeof value} ${value}`).join("\0");
  const ends = new Set(ranges.map(([, to]) => id(to)));
  const firsts = ranges.filter(([from]) => !ends.has(id(from)));
  const reach = (from: BoundValue[]): BoundValue[][][] => ranges.filter((range) => id(range[0]) === id(from));
  return firsts.flatMap(([from, to]) => {
    let end = to;
    for (let [next] = reach(end); next; [next] = reach(end)) end = next[1];
    return [[from, end]];
  });
}

function sqlOf(kept: Kept, all: QueryColumn[]): string {
  if (typeof kept === "boolean") return String(kept);
  const { table, arms, otherwise } = kept;
  const columns = kept.columns.map((index) => all[index]);
  const names = columns.map((column, place) => {
    const { collation } = table.key[place];
    return collation ? `${reference(column)} collate ${qualified(collation)}` : reference(column);
  });
  const typed = (value: BoundValue, place: number): string => fromText(columns[place], literal(value as string));

  /** From `MINVALUE` or `MAXVALUE` on, an end says nothing of the columns. */
  const compared = (end: BoundValue[], before: string, after: string): string => {
    const open = end.findIndex((value) => typeof value === "number");
    const values = open < 0 ? end : end.slice(0, open);
    const operator = end[open] === Infinity ? after : before;
    if (values.length === 0) return "true";
    return `(${names.slice(0, values.length).join(", ")}) ${operator} (${values.map(typed).join(", ")})`;
  };
  const conditionOf = ([first, second]: BoundValue[][]): string => {
    if (table.strategy === "hash")
      return `satisfies_hash_partition(${table.oid}, ${first.map(Number).join(", ")}, ${names.join(", ")})`;
    if (table.strategy === "range")
      return `num_nulls(${names.join(", ")}) = 0 and ${compared(first, ">=", ">")} and ${compared(second, "<", "<=")}`;
    const values = first.filter((value) => value !== null).map((value) => typed(value, 0));
    const tests = [
      values.length > 0 && `${names[0]} in (${values.join(", ")})`,
      first.includes(null) && `${names[0]} is null`,
    ];
    return tests.filter(Boolean).join(" or ");
  };
  const cases = arms.map(({ bound, kept }) => `when ${conditionOf(bound)} then ${sqlOf(kept, all)}`);
  return cases.length > 0 ? `(case ${cases.join(" ")} else ${sqlOf(otherwise, all)} end)` : sqlOf(otherwise, all);
}

/** The test is true only if all the rows within those ranges are surely kept. */
function testOf(kept: Kept, all: QueryColumn[]): (rangeOf: RangeOf) => boolean {
  if (typeof kept === "boolean") return () => kept;
  const [index] = kept.columns;
  const arms = kept.arms.map((arm) => ({ ...placeIn(kept, arm, all[index]), test: testOf(arm.kept, all) }));
  const otherwise = testOf(kept.otherwise, all);
  return (rangeOf) => {
    const range = rangeOf(index);
    if (!range) return false;
    const arm = arms.find(({ holds }) => holds(range));
    return arm ? arm.test(rangeOf) : otherwise(rangeOf) && arms.every(({ misses }) => misses(range));
  };
}

/** Whether an arm surely holds all, or none, of a range of the key's first column. A rank that is not known is NaN. */
function placeIn(
  { table, columns }: Split,
  { bound }: Arm,
  column: QueryColumn,
): Record<"holds" | "misses", (range: Range) => boolean> {
  const isExact = (rank: Rank): boolean =>
    columns.length === 1 && (typeof rank === "string" || Number.isSafeInteger(rank));
  const isText = column.type.kind === "string";
  if (table.strategy === "list") {
    const ranks = bound[0].flatMap((value) => (value === null ? [] : rankOfText(column, value as string)));
    const exact = new Set(ranks.filter(isExact));
    return {
      holds: ({ min, max }) => min === max && exact.has(min),
      misses: ({ min, max }) => ranks.every((rank) => rank < min || rank > max),
    };
  }
  // Other text may sort by a collation.
  if (table.strategy === "hash" || (isText && column.source.name !== "uuid"))
    return { holds: () => false, misses: () => false };
  const [from, to] = bound.map(([value]): Rank => {
    if (typeof value === "string") return rankOfText(column, value);
    return isText ? (value === Infinity ? "\xff" : "") : (value as number);
  });
  const reaches = (rank: Rank, end: Rank): boolean => rank > end || (rank === end && isExact(end));
  return {
    holds: ({ min, max }) => reaches(min, from) && max < to,
    misses: ({ min, max }) => max < from || reaches(min, to),
  };
}
