import * as z from "zod/mini";
import { guards } from "./guards.js";
import { numericType } from "./numeric.js";
import { bytes, columns, described, duration, freshness, optional, retention, text, withDefault } from "./values.js";

/** Says which keys a change to a source table can affect. */
export interface FollowRule {
  /** The source table's columns whose old and new values are taken. */
  columns: string[];
  /** A query from those values ($1, $2, … as arrays) to keys. Without it, the values are the keys. */
  lookup?: string;
}

const rule = z.strictObject({
  column: described(columns, "The followed table's column, or columns."),
  keys: optional(text, "A query from the column's old and new values, given as the array $1, to keys."),
});

const follow = z.pipe(
  z.union([columns, rule, z.array(rule)], "expected a column, a list of columns, { column, keys } or a list of those"),
  z.transform((input): FollowRule[] => {
    const items = Array.isArray(input) ? input : [input];
    if (typeof items[0] === "string") return [{ columns: items as string[] }];
    return (items as z.output<typeof rule>[]).map((item) => ({ columns: item.column, lookup: item.keys }));
  }),
);

const check = z.lazy(() =>
  z
    .strictObject({
      unique: optional(columns, "No two rows share these columns' values."),
      not_null: optional(columns, "None of these columns is null."),
      accepted_values: optional(
        z.record(text, z.array(z.union([z.string(), z.number(), z.boolean()]))),
        "For each column, the values that it may hold besides null.",
      ),
      relationships: optional(
        z.strictObject({ column: columns, to: text, field: columns }),
        "Every value of `column` exists in `field` of the lake table `to`.",
      ),
      row_count: optional(z.literal(true), "Each partition has as many rows as in the source."),
      sums: optional(columns, "Each partition has the same sums of these columns as in the source."),
    })
    .check(z.refine((value) => Object.keys(value).length > 0, "names no check")),
);

const entry = z.strictObject({
  table: optional(text, "The source table, with SQL quoting. The key and follow rule come from its primary key."),
  query: optional(text, "The SELECT that the lake table equals."),
  query_file: optional(text, "A file that holds the query."),
  columns: optional(columns, "With `table`: the only columns to keep."),
  exclude: optional(columns, "With `table`: columns to leave out."),
  where: optional(text, "With `table`: a SQL condition on the rows to keep."),
  computed: optional(z.record(text, text), "With `table`: more columns, each a SQL expression."),
  key: optional(columns, "The columns that identify a row."),
  partition_by: optional(columns, "Columns that become Hive folders."),
  follow: withDefault(
    z.record(text, follow),
    {},
    "For a source table whose rules cannot be derived: which keys a change to it can affect.",
  ),
  link_index: withDefault(z.boolean(), true, "Allow a hidden index of the old values that derived rules need."),
  depends_on: optional(z.array(text), "Every table that the query's functions read; [] if they read none."),
  mode: withDefault(z.enum(["cdc", "full", "window"]), "cdc", "How changes are found."),
  watermark: optional(text, "With `mode: window`: the date or timestamp column that places a row in the window."),
  lookback: withDefault(duration, "0s", "With `mode: window`: how far before the stored watermark the window starts."),
  freshness: optional(freshness, "When the table counts as stale."),
  ...guards,
  keep: withDefault(z.enum(["current", "deleted", "history"]), "current", "Which of a row's states the table keeps."),
  discard_columns: optional(
    columns,
    "With `keep`: columns that have left the query, and whose old values need not stay.",
  ),
  retain: withDefault(retention, "7 days", "How long old versions stay readable."),
  checks: withDefault(z.array(check), [], "Data checks that `verify` runs."),
  invalid_values: optional(
    z.enum(["replace", "fail"]),
    "A value that Delta cannot hold stops its table, unless this is replace. With fail, so does an infinite date.",
  ),
  deletion_vectors: withDefault(z.boolean(), false, "Mark deleted rows instead of rewriting their files."),
  change_feed: withDefault(z.boolean(), false, "Write Delta's change data feed."),
  iceberg: withDefault(z.boolean(), false, "Publish Iceberg metadata for the same files, in the table's _iceberg."),
  timestamp_ntz: withDefault(z.boolean(), false, "Store `timestamp` columns as timestamp_ntz."),
  statistics: optional(
    z.strictObject({ exclude: described(columns, "Columns whose smallest and largest values stay out of the log.") }),
    "What the Delta log records of each file.",
  ),
  numeric: optional(numericType, "The type for money, and for numeric with no precision: decimal(p,s), or string."),
  file_size: withDefault(bytes, "8MB", "The size at which a data file is closed."),
  checksum_column: withDefault(text, "_checksum", "The name of the column that holds each row's checksum."),
  ingested_at_column: withDefault(text, "_ingested_at", "The name of the column that says when a row was written."),
});

type Entry = z.output<typeof entry>;

function* contradictions(table: Entry): Generator<string> {
  if ([table.table, table.query, table.query_file].filter(Boolean).length !== 1) {
    yield "needs exactly one of table, query and query_file";
  }
  for (const key of ["columns", "exclude", "where", "computed"] as const) {
    if (table[key] && !table.table) yield `${key} goes with table; in a query, write it in the SQL`;
  }
  if (table.columns && table.exclude) yield "takes columns or exclude, not both";
  if (table.mode === "window" && !table.watermark) yield "mode: window needs a watermark column";
  if (table.mode !== "window" && (table.watermark || table.lookback?.ms)) {
    yield "watermark and lookback go with mode: window";
  }
}

export const tableSchema = entry.check(
  z.check<Entry>(({ value, issues }) => {
    for (const message of contradictions(value)) issues.push({ code: "custom", input: value, message });
  }),
);

/** The settings that say which rows and columns one table has. Every other setting can go under `defaults`. */
export const OWN_SETTINGS = {
  table: true,
  query: true,
  query_file: true,
  columns: true,
  exclude: true,
  where: true,
  computed: true,
  key: true,
  follow: true,
  depends_on: true,
} as const;

// Lazy, since most configurations have no defaults.
export const defaultsSchema = z.lazy(() => z.omit(entry, OWN_SETTINGS));

/** As the user wrote them, so that they can be put under an entry before its other settings get their defaults. */
export type TableDefaults = z.input<typeof defaultsSchema>;

/** An entry with only settings, for the lake table of a union. As the user wrote it. */
export type UnionEntry = TableDefaults & Pick<z.input<typeof entry>, "columns" | "exclude" | "where">;

/** An entry over `defaults`. Each of its own settings wins whole: lists and maps are not merged. */
export function overDefaults<Own extends TableDefaults>(defaults: TableDefaults, own: Own): Own {
  const { watermark, lookback, ...others } = defaults;
  const given = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined)) as Own;
  return { ...((own.mode ?? defaults.mode) === "window" ? defaults : others), ...given };
}

/** The tables of one name, in the schemas whose `union` is this column. */
export interface UnionOf {
  column: string;
  table: string;
}

export interface TenantTable {
  schema: string;
  oid: number;
  /** The columns of a unique index, if it has no primary key. */
  key?: string[];
}

export type Check = z.output<typeof check>;

/** A lake table's settings. `query_file` has been read into `query`. */
export type TableConfig = Omit<Entry, "query_file"> & {
  name: string;
  /** It has no entry: a run found it in one of `schemas`. */
  discovered?: true;
  /** Then, in place of `table`: the union that it is, and its tables as that run found them. */
  union?: UnionOf;
  tenants?: TenantTable[];
  /** Its query is a dbt model's. */
  model?: ModelFacts;
};

/** What a lake table has from its dbt model, beside its settings. */
export interface ModelFacts {
  /** Why the manifest gives no SQL for it. Only this table fails, and only in commands that need its SQL. */
  refusal?: { message: string; remedy: string };
  /** The one that it was compiled for. */
  database?: string;
  description?: string;
  /** Descriptions, by the column's name as the project writes it. */
  columns: [name: string, description: string][];
  /** The seeds and snapshots that it reads, as `schema.table`, each with the command that builds it. */
  built: [table: string, command: string][];
  /** Its rows may be wrong, so every run says these. */
  doubts: string[];
  /** Said by `plan`, and when its query is analysed. */
  warnings: string[];
}
