import * as z from "zod/mini";
import type { Login } from "../postgres/address.js";
import { parseBytes } from "../units.js";
import { catalogSchema } from "./catalog.js";
import { type DbtConfig, dbtSchema } from "./dbt/settings.js";
import { type FileConfig, fileSchema } from "./files.js";
import { type SchemaConfig, schemasSchema } from "./schemas.js";
import { defaultsSchema, type TableConfig, type TableDefaults, tableSchema, type UnionEntry } from "./tables.js";
import { bytes, duration, optional, parsed, text, withDefault } from "./values.js";

const source = z.strictObject({
  url: optional(text, "A postgresql:// URL. Without it, the PG* variables apply."),
  password_command: optional(text, "A shell command that prints the password. It runs for each new connection."),
  replica: optional(text, "The URL of a streaming replica, on which all rows are read."),
  replica_timeout: optional(
    duration,
    "How long a run waits for the replica. By default, until it stalls for 5 minutes.",
  ),
  time_zone: optional(
    // Postgres would also take -03:00 or UTC-3, and read them with the opposite sign.
    z.string().check(z.regex(/^[A-Za-z_]+(\/[\w+-]+)*$/, "must be a zone's name, such as America/Sao_Paulo or UTC")),
    "The time zone that queries run in. The default is the one that the role gets from the server, as in psql.",
  ),
  slot: optional(
    z.string().check(z.regex(/^[a-z0-9_]{1,63}$/, "takes up to 63 lower-case letters, digits and underscores")),
    "The replication slot. The default derives from the lake's location.",
  ),
  plugin: withDefault(z.enum(["test_decoding", "pgoutput"]), "test_decoding", "The logical decoding plugin."),
  key_columns_only: withDefault(z.boolean(), false, "With pgoutput: publish only the columns that hold keys."),
  connections: withDefault(
    z.int().check(z.gte(2, "must be at least 2: one holds the snapshot, and the others read tables")),
    4,
    "The most connections that a run opens. All but one read tables, side by side.",
  ),
  lock_timeout: withDefault(duration, "10s", "How long to wait for a locked table, or for another run to end."),
  give_way_after: withDefault(duration, "1s", "How long a run may keep someone's DDL waiting."),
});

const s3 = z.strictObject({
  endpoint: optional(text, "The address of an S3-compatible server."),
  region: optional(text, "The bucket's region."),
});

const alerts = z.strictObject({
  retained_wal: withDefault(bytes, "1GB", "Alert when the slot retains more WAL than this."),
  stalled_after: withDefault(duration, "10 min", "Alert when a run, or on_change, makes no progress for this long."),
  webhook: optional(z.string(), "A URL that receives each alert as a POST of JSON."),
  remind_every: withDefault(duration, "1 day", "How often to repeat an alert that still holds."),
});

export const configSchema = z.strictObject({
  source: withDefault(source, {}, "The Postgres database."),
  lake: optional(text, "A folder, or an s3://, az:// or abfss:// URL. Each table lives at <lake>/<name>."),
  s3: withDefault(s3, {}, "Settings for an s3:// lake. Credentials come from the AWS SDK's usual places."),
  catalog: withDefault(catalogSchema, {}, "Where a sync keeps an entry for each table."),
  schemas: withDefault(
    schemasSchema,
    {},
    "Postgres schemas, by name or pattern, whose every table is mirrored, found again at each run.",
  ),
  dbt: optional(dbtSchema, "A dbt project, whose selected models become lake tables."),
  defaults: optional(defaultsSchema, "Settings for every table. An entry's own setting wins."),
  rewrite_budget: withDefault(
    parsed<number | "off">(
      (input) => (input === "off" ? input : parseBytes(input) || undefined),
      "a size such as 1GB, or off",
    ),
    "1GB",
    "The dead data that a watch may leave for one table in an hour. Past it, that table's commits are spaced out.",
  ),
  tables: withDefault(
    z.record(text, tableSchema),
    {},
    "The lake's tables, by name. An entry replaces the discovered one.",
  ),
  files: withDefault(z.record(text, fileSchema), {}, "Published files that `load` brings into Postgres, by name."),
  alerts: withDefault(alerts, {}, "When and where to raise alerts."),
  on_change: optional(text, "A shell command to run after a sync that changed data; it reads the report on stdin."),
});

/** The configuration as the user writes it. */
export type ConfigInput = z.input<typeof configSchema>;

/** The configuration, validated, with defaults filled in and paths made absolute. */
export interface Config
  extends Omit<z.output<typeof configSchema>, "source" | "schemas" | "dbt" | "defaults" | "tables" | "files"> {
  /** Where relative paths start. */
  folder: string;
  source: Omit<z.output<typeof source>, "password_command"> & Login & { slot: string };
  dbt?: DbtConfig;
  schemas: SchemaConfig[];
  defaults: TableDefaults;
  /** The entries and the dbt models, with `defaults` applied. In an open pipeline, the discovered tables too. */
  tables: TableConfig[];
  /** By the name of the lake table. Only discovery can tell whether there is such a union. */
  unionEntries: Map<string, UnionEntry>;
  /** For a pipeline with no file: go on with every table that the lake already mirrors. */
  resume?: true;
  /** It has no file: flags chose its tables. */
  fromFlags?: true;
  files: FileConfig[];
}
