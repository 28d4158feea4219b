/**
 * Where to cut a table into key ranges, judged from a sample of its pages. Any ascending bounds give the right rows;
 * good ones give short transactions and files of the right size.
 * https://www.postgresql.org/docs/current/sql-select.html#SQL-FROM
 */

import { pick } from "../../columnar/batch.js";
import { caseClasses, isInByteOrder } from "../../columnar/case-classes.js";
import { columnOf } from "../../columnar/values.js";
import type { Connection } from "../../postgres/connection.js";
import { findInexactText } from "../../postgres/encoding.js";
import type { Meter } from "../../postgres/meter.js";
import { qualified, subquery } from "../../postgres/sql.js";
import { reference } from "../../query/columns.js";
import { planIndexScan } from "../../query/key-order.js";
import type { TextRow } from "../../query/key-sql.js";
import type { AnalysedQuery } from "../../query/reader.js";
import { type Origin, selectOf } from "../../query/select.js";

const MB = 2 ** 20;
/** A smaller table is read in one piece, whatever its `file_size`. */
const SMALLEST_TABLE = 4 * MB;
/** From this size a table has two ranges, whatever its partitions, so that an interruption does not cost all of it. */
const ALWAYS_CUT = 32 * MB;
/** Rows compress to about a third, so this many times `file_size` fill one file. */
const EXPANSION = 3;
/** A range grows past this only to keep each partition's file from being small. */
const LARGE_RANGE = 512 * MB;
/** Threads alone never give a partition as many files as compaction takes for too many. */
const MOST_RANGES_FOR_THREADS = 6;
/** The checksum and the time of ingestion. */
const SYSTEM_BYTES = 16;
const SAMPLE_ROWS = { least: 1000, perRange: 100, most: 20_000 };
/** Rows of one page are alike, so few are taken from each. */
const SAMPLE_ROWS_PER_PAGE = 4;

export interface Cut {
  /** The first key of each range but the first. */
  bounds: TextRow[];
  /** Estimates, for the whole table. */
  rows: number;
  bytes: number;
}

export interface CutOptions {
  /** How many workers would read so many bytes. */
  workers(bytes: number): number;
  /** How many processes share the work. If given, a table is cut however small it is. */
  parts?: number;
  /** Cut a table that is only large enough for one range, too. */
  evenIfOne?: boolean;
}

export interface SampledRow {
  key: TextRow;
  /** A hash of its partition's values. */
  partition: number;
  /** The bytes of the rows that it stands for. */
  bytes: number;
}

interface TableSize {
  bytes: number;
  pages: number;
  /** A null would be in no range. */
  keyIsNotNull: boolean;
}

/** Undefined if the table is small, or no index serves its key. Call it in a transaction; with `meter`, if none measures that. */
export async function cutTable(
  connection: Connection,
  query: AnalysedQuery,
  options: CutOptions,
  meter?: Meter,
): Promise<Cut | undefined> {
  const { config, analysis } = query;
  const key = pick(analysis.columns, analysis.key);
  // Another type's operators might not be found, and comparisons would then disagree with the order of the sample.
  const isComparable = key.every(({ name, source, exact, type }) => {
    return (
      analysis.origin?.columns.includes(name) && type.kind !== "array" && (source.schema === "pg_catalog" || exact)
    );
  });
  if (key.length === 0 || !isComparable) return undefined;

  const [size] = await measure(connection, query);
  const twoRanges = options.evenIfOne ? 0 : Math.min(ALWAYS_CUT, 2 * EXPANSION * config.file_size);
  if (!size.keyIsNotNull || (!options.parts && size.bytes < Math.max(SMALLEST_TABLE, twoRanges))) return undefined;
  const select = `select from ${subquery(selectOf(config, analysis.origin))} as q`;
  if (!(await planIndexScan(connection, select, key))) return undefined;

  const take = (): ReturnType<typeof takeSample> => takeSample(connection, query, size);
  const { sample, rows } = await (meter?.during(connection, analysis.relations, take) ?? take());
  const bounds = chooseBounds(sample, config.file_size, options);
  // Text that came back as other bytes could put the bounds out of order, and a key in two ranges.
  if ((await findInexactText(connection, bounds)) !== undefined) return undefined;
  const isWorthIt = bounds.length > 0 || options.parts || options.evenIfOne;
  return isWorthIt ? { bounds, rows, bytes: Math.round(bytesOf(sample)) } : undefined;
}

/** `sample` is in key order. The ranges are of equal size, and as many as keeps all threads or parts equally busy. */
export function chooseBounds(sample: SampledRow[], fileSize: number, { workers, parts = 1 }: CutOptions): TextRow[] {
  const total = bytesOf(sample);
  const sharers = Math.max(
    total < ALWAYS_CUT ? 1 : 2,
    Math.min(workers(total), MOST_RANGES_FOR_THREADS),
    Math.min(parts, Math.floor(total / fileSize)),
  );
  const count = sharers * Math.ceil(rangesThatFillFiles(sample, fileSize) / sharers);
  const bounds: TextRow[] = [];
  let passed = 0;
  for (const { key, bytes } of sample) {
    if (bounds.length < count - 1 && passed >= ((bounds.length + 1) * total) / count) bounds.push(key);
    passed += bytes;
  }
  return bounds;
}

/** Each cut ends a file in every partition that has rows on both sides of it, so a range must fill that many files. */
function rangesThatFillFiles(sample: SampledRow[], fileSize: number): number {
  const lastOf = new Map(sample.map(({ partition }, index) => [partition, index]));
  const firstOf = new Map(sample.map(({ partition }, index) => [partition, index] as const).reverse());
  const straddling = new Set<number>();
  let start = 0;
  let ranges = 0;
  let filled = 0;
  for (const [index, { partition, bytes }] of sample.entries()) {
    filled += bytes;
    if (lastOf.get(partition) === index && (firstOf.get(partition) as number) >= start) straddling.delete(partition);
    else straddling.add(partition);
    const files = Math.max(1, straddling.size) * fileSize;
    if (filled < Math.max(files, Math.min(LARGE_RANGE, EXPANSION * files))) continue;
    ranges++;
    start = index + 1;
    filled = 0;
    straddling.clear();
  }
  return Math.max(1, ranges);
}

function bytesOf(sample: SampledRow[]): number {
  return sample.reduce((sum, { bytes }) => sum + bytes, 0);
}

function measure(connection: Connection, { analysis }: AnalysedQuery): Promise<TableSize[]> {
  return connection.prepared<TableSize>(
    `with recursive family (oid) as (
         select $2::text::regclass::oid
         union
         select unnest(array(select inhrelid from pg_inherits where inhparent = family.oid)) from family)
     select sum(pg_table_size(oid))::float8 as bytes,
            sum(pg_relation_size(oid))::float8 / current_setting('block_size')::int as pages,
            bool_and(relkind in ('r', 'p') and not exists (
                select from pg_attribute where attrelid = oid and attname = any($1::name[]) and not attnotnull
                union all
                select from pg_constraint where conrelid = c.oid and contype = 'n' and not convalidated)) as "keyIsNotNull"
     from pg_class as c where oid = any(array(table family))`,
    [pick(analysis.columns, analysis.key).map(({ name }) => name), qualified(analysis.origin as Origin)],
  );
}

async function takeSample(
  connection: Connection,
  { config, analysis }: AnalysedQuery,
  size: TableSize,
): Promise<{ sample: SampledRow[]; rows: number }> {
  const { least, perRange, most } = SAMPLE_ROWS;
  const wanted = Math.min(most, Math.max(least, (perRange * size.bytes) / (EXPANSION * config.file_size)));
  const pageShare = Math.min(1, wanted / SAMPLE_ROWS_PER_PAGE / size.pages);
  const { columns, origin } = analysis;
  const pages = `${selectOf({ ...config, where: undefined }, origin)} tablesample system (${100 * pageShare}) repeatable (0)
    where (${config.where ?? "true"}\n)`;
  // Counted, since the table may never have been analysed.
  const { count } = await connection.one<{ count: number }>(
    `select count(*)::float8 as count from ${subquery(pages)} as q`,
  );
  const rowShare = Math.min(1, wanted / count);
  const key = pick(columns, analysis.key).map(reference);
  // It gives a stored value's size without fetching it. Computed columns are left out, to spare computing them.
  const sizes = columns.slice(0, origin?.columns.length).map((column) => `pg_column_size(${reference(column)})`);
  const rows = await connection.query<SampledRow>(`
    select array[${key.map((column) => `${column}::text collate "C"`).join(", ")}] as key,
           hashtext(row(${pick(columns, analysis.partitionBy).map(reference).join(", ")})::text collate "C") as partition,
           (select coalesce(sum(size), 0)::int from unnest(array[${sizes.join(", ")}]) as size) as bytes
    from ${subquery(`${pages} and random() < ${rowShare}`)} as q order by ${key.join(", ")}`);
  const weight = 1 / (pageShare * rowShare);
  // Keys in a collation's order are written to separate files by their case, as if that were a partition too.
  const firsts = columnOf(
    { kind: "string" },
    rows.map(({ key: [first] }) => first),
  );
  const isCollated = columns[analysis.key[0]].type.kind === "string" && !isInByteOrder(firsts);
  const classes = isCollated ? caseClasses(firsts).bytes : [];
  const sample = rows.map(({ key, partition, bytes }, row) => ({
    key,
    partition: partition + (classes[row] ?? 0),
    bytes: weight * (bytes + SYSTEM_BYTES),
  }));
  return { sample, rows: Math.round(count / pageShare) };
}
