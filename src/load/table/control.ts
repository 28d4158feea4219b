// The control tables: what was loaded from each month's file, and when each series last succeeded.
import { type FileConfig, periodOf } from "../../config/files.js";
import { digest } from "../../digest.js";
import type { Month } from "../../io/months.js";
import { firstDay } from "../../io/months.js";
import type { Connection } from "../../postgres/connection.js";
import { identifier } from "../../postgres/sql.js";
import type { Validators } from "../fetch/published-file.js";
import type { MonthFile } from "../infer/month-file.js";

const SCHEMA = "_pg2delta";
const FILES = `${SCHEMA}.loaded_files`;
const SOURCES = `${SCHEMA}.loaded_sources`;

const DEFINITION = `
  create table if not exists ${FILES} (
    target text not null,
    month date not null,
    source text not null,
    file text not null,
    etag text,
    modified_at timestamptz,
    bytes bigint not null,
    sha256 text not null,
    rows bigint not null,
    columns text[] not null,
    settings text not null,
    loaded_at timestamptz not null,
    changed_at timestamptz not null,
    checked_at timestamptz not null,
    revisions integer not null default 0,
    revised_at timestamptz,
    primary key (target, month)
  );
  create table if not exists ${SOURCES} (
    target text primary key,
    source text not null,
    succeeded_at timestamptz not null
  )`;

export interface LoadedFile extends Validators {
  month: Month;
  source: string;
  file: string;
  bytes: number;
  sha256: string;
  rows: number;
  columns: string[];
  settings: string;
  loadedAt: Date;
  changedAt: Date;
  checkedAt: Date;
  revisions: number;
  revisedAt: Date | null;
}

/** A digest of the settings that decide what rows a file yields. A month loaded under others is read again. */
export function settingsDigest(series: FileConfig): string {
  const { key, delimiter, encoding, header_line, footer_rows, null_values, decimal, date_order, timezone } = series;
  const maps = [series.columns, series.rename].map((map) => Object.entries(map).sort());
  const settings = [
    key,
    delimiter,
    encoding,
    header_line,
    footer_rows,
    null_values,
    decimal,
    date_order,
    timezone,
    maps,
  ];
  // Appended only when they differ from the defaults, so that the digests of files loaded without them still match.
  const { member, header, quote } = series;
  const more = [member, header, quote === "none", periodOf(series) !== "month" && periodOf(series)];
  return digest(more.some(Boolean) ? [...settings, more] : settings);
}

/** Within a transaction. `if not exists` alone would let two first runs collide, and needs the right to create. */
export async function createSchema(connection: Connection, schema: string): Promise<void> {
  await connection.query("select pg_advisory_xact_lock(hashtextextended('pg2delta load schema ' || $1, 0))", [schema]);
  const found = await connection.query("select from pg_namespace where nspname = $1", [schema]);
  if (found.length === 0) await connection.query(`create schema ${identifier(schema)}`);
}

/** The control rows of one target table. */
export class Control {
  readonly #connection: Connection;
  readonly #series: FileConfig;
  readonly #target: string;

  constructor(connection: Connection, series: FileConfig, target: string) {
    this.#connection = connection;
    this.#series = series;
    this.#target = target;
  }

  async exists(): Promise<boolean> {
    return (await this.#connection.query("select where to_regclass($1) is not null", [SOURCES])).length > 0;
  }

  async create(): Promise<void> {
    if (await this.exists()) return;
    await this.#connection.transaction(async () => {
      await createSchema(this.#connection, SCHEMA);
      await this.#connection.query(DEFINITION);
    });
  }

  /** Oldest first. */
  files(): Promise<LoadedFile[]> {
    return this.#connection.query<LoadedFile>(
      `select to_char(month, 'YYYY-MM') as month, source, file, etag, modified_at as "modifiedAt", bytes::float8, sha256,
         rows::float8, columns, settings, loaded_at as "loadedAt", changed_at as "changedAt", checked_at as "checkedAt",
         revisions, revised_at as "revisedAt"
       from ${FILES} where target = $1 order by 1`,
      [this.#target],
    );
  }

  async lastSuccess(): Promise<Date | null> {
    const sql = `select succeeded_at from ${SOURCES} where target = $1`;
    return (await this.#connection.query<{ succeeded_at: Date }>(sql, [this.#target]))[0]?.succeeded_at ?? null;
  }

  /** Notes that the file was found as loaded. Its validators may be new. */
  async recordCheck(month: Month, file: string, { etag, modifiedAt }: Validators): Promise<void> {
    await this.#connection.query(
      `update ${FILES} set source = $3, file = $4, etag = $5, modified_at = $6, checked_at = $7
       where target = $1 and month = $2`,
      [this.#target, firstDay(month), this.#series.name, file, etag, modifiedAt, new Date()],
    );
  }

  /** In the transaction that replaced the rows. A revision is other content that changed rows. */
  async recordLoad({ month, label, download, rows }: MonthFile, columns: string[], changed: boolean): Promise<void> {
    const revised = "$13 and old.sha256 <> $8";
    await this.#connection.query(
      `insert into ${FILES} as old (target, month, source, file, etag, modified_at, bytes, sha256, rows, columns,
         settings, loaded_at, changed_at, checked_at)
       values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $12, $12)
       on conflict (target, month) do update set
         source = $3, file = $4, etag = $5, modified_at = $6, bytes = $7, sha256 = $8, rows = $9, columns = $10,
         settings = $11, checked_at = $12,
         changed_at = case when $13 then $12 else old.changed_at end,
         revisions = old.revisions + (${revised})::integer,
         revised_at = case when ${revised} then least($6, $12) else old.revised_at end`,
      [
        ...[this.#target, firstDay(month), this.#series.name, label, download.etag, download.modifiedAt],
        ...[download.bytes, download.sha256, rows, columns, settingsDigest(this.#series), new Date(), changed],
      ],
    );
  }

  async recordSuccess(): Promise<void> {
    await this.#connection.query(
      `insert into ${SOURCES} values ($1, $2, $3) on conflict (target) do update set source = $2, succeeded_at = $3`,
      [this.#target, this.#series.name, new Date()],
    );
  }
}
