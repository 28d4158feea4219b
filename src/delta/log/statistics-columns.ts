/**
 * Tells readers which columns' statistics they may skip files by. delta-rs, and so pandas and DuckDB, takes a bound that
 * is absent for null, and then finds no row in that file. So a column is listed only while every file has its bounds.
 */
import type { Action, Add, Metadata } from "./actions.js";
import { excludedColumns } from "./excluded-statistics.js";
import type { StructField } from "./schema.js";
import type { Snapshot } from "./snapshot.js";

const COLUMNS_PROPERTY = "delta.dataSkippingStatsColumns";
const COUNT_PROPERTY = "delta.dataSkippingNumIndexedCols";

/** With neither property, readers expect statistics for this many columns. */
export const INDEXED_COLUMNS = 32;

/** As `relisted`, for a commit. `after` is the table once its actions are applied. */
export function relistedBy(actions: Action[], after: Snapshot): Metadata | undefined {
  const redefined = actions.some(({ metaData }) => metaData);
  const added = actions.flatMap(({ add }) => add ?? []);
  // A sync takes metadata that its state does not know for drift, so compaction changes the list only if it must.
  const mayGrow = redefined || actions.some(({ add, remove }) => (add ?? remove)?.dataChange);
  return relisted(after, redefined ? after.files : added, mayGrow);
}

/** The metadata with a true list; undefined if it has one. A column that is listed is checked in `unchecked` alone. */
export function relisted(table: Snapshot, unchecked: Add[] = table.files, mayGrow = true): Metadata | undefined {
  const { metadata, schema, files } = table;
  const stored = schema.fields.filter(({ name }) => !metadata.partitionColumns.includes(name));
  const listed = listedIn(metadata, stored);
  const excluded = excludedColumns(metadata);
  const candidates = stored
    .filter((field) => hasBounds(field) && !excluded.includes(field.name))
    .map(({ name }) => name);
  // Another writer's table keeps the limits that its owner chose.
  const grows =
    mayGrow && files.length > 0 && Object.keys(metadata.configuration).some((it) => it.startsWith("pg2delta."));
  const kept = boundedIn(
    unchecked,
    candidates.filter((name) => listed.includes(name)),
  );
  const gained = boundedIn(files, grows ? candidates.filter((name) => !listed.includes(name)) : []);
  if (kept.length === listed.length && gained.length === 0) return undefined;

  const columns = candidates.filter((name) => kept.includes(name) || gained.includes(name));
  const { [COLUMNS_PROPERTY]: _list, [COUNT_PROPERTY]: _count, ...others } = metadata.configuration;
  const setting: Record<string, string> =
    columns.length > 0 ? { [COLUMNS_PROPERTY]: columns.map(quoted).join(",") } : { [COUNT_PROPERTY]: "0" };
  return { ...metadata, configuration: { ...others, ...setting } };
}

function listedIn({ configuration }: Metadata, stored: StructField[]): string[] {
  const list = configuration[COLUMNS_PROPERTY];
  if (list !== undefined) return list.split(",").map((name) => unquoted(name.trim()));
  const count = Number(configuration[COUNT_PROPERTY] ?? INDEXED_COLUMNS);
  return (count < 0 ? stored : stored.slice(0, count)).filter(hasBounds).map(({ name }) => name);
}

/** Readers expect no bounds for the other types, and Spark refuses them in the list. */
function hasBounds({ type }: StructField): boolean {
  return typeof type === "string" && type !== "boolean" && type !== "binary";
}

/** Of `columns`, those that have a count of nulls in each file, and both bounds unless all are null. */
function boundedIn(files: Add[], columns: string[]): string[] {
  const isBound = (value: unknown): boolean => typeof value === "number" || typeof value === "string";
  let left = columns;
  for (const { stats } of files) {
    if (left.length === 0) break;
    const { numRecords, nullCount, minValues, maxValues } = parsed(stats);
    left = left.filter(
      (name) =>
        typeof nullCount?.[name] === "number" &&
        (nullCount[name] === numRecords || (isBound(minValues?.[name]) && isBound(maxValues?.[name]))),
    );
  }
  return left;
}

function parsed(stats = "{}"): Partial<Record<"nullCount" | "minValues" | "maxValues", Record<string, unknown>>> & {
  numRecords?: number;
} {
  try {
    return JSON.parse(stats) ?? {};
  } catch {
    // Some writers put NaN there, which is not JSON. Statistics are optional.
    return {};
  }
}

function quoted(name: string): string {
  return /^[a-z_]\w*$/i.test(name) ? name : `\`${name.replaceAll("`", "``")}\``;
}

function unquoted(name: string): string {
  return name.startsWith("`") ? name.slice(1, -1).replaceAll("``", "`") : name;
}
