import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { defineConfig } from "../../config/load.js";
import { hasCode, messageOf, Pg2DeltaError } from "../../errors.js";
import { findTables, knownMirrors, lakeNames, type Selection } from "../../pipeline/discovery.js";
import { withSession } from "../../pipeline/pipeline.js";
import { withoutPassword } from "../../postgres/address.js";
import { type DescribedRelation, listTables } from "../../postgres/catalog/relations.js";
import type { Connection } from "../../postgres/connection.js";
import { readable } from "../../postgres/sql.js";
import type { Runtime } from "../../runtime.js";
import { isRemote } from "../../storage/schemes.js";
import { exampleQuery } from "./example.js";
import { comment, indent, key, value } from "./yaml.js";

const JSON_SCHEMA = "node_modules/pg2delta/pg2delta.schema.json";

export interface InitOptions extends Runtime, Selection {
  /** A postgresql:// URL. Without it, the PG* variables apply. */
  source?: string;
  /** A relative path starts at the working folder. The default is `lake`, beside the file. */
  lake?: string;
  /** Replace the file if it exists. */
  force?: boolean;
}

export interface InitReport {
  file: string;
  tables: { name: string; table: string; key: string[] }[];
  /** Those that the role may not read, which the file holds as comments. */
  unreadable: string[];
}

/** Writes a commented configuration that mirrors the selected tables; with no selection, all of them. */
export async function init(file: string, options: InitOptions = {}): Promise<InitReport> {
  const { source, lake, force, logger } = options;
  if (!force && existsSync(file)) {
    throw new Pg2DeltaError("USAGE", `${file} already exists`, {
      remedy: "Pass --force to replace it, or name another file with --config.",
    });
  }
  const folder = dirname(resolve(file));
  const config = defineConfig(
    { source: { url: source }, lake: lake ?? join(folder, "lake") },
    process.cwd(),
    "the command line",
  );
  const location = config.lake as string;
  const remote = isRemote(location);
  const { allowed, denied, example } = await withSession(config, options, ({ main }) => readCatalog(main, options));
  // A lake that was synced with no file keeps its names. A bucket may need settings that are not written yet.
  const names = lakeNames([...allowed, ...denied], remote ? undefined : await knownMirrors(config));
  const nameOf = (table: DescribedRelation): string => names.get(readable(table)) as string;

  const lines = [
    ...(existsSync(join(folder, JSON_SCHEMA)) ? [`# yaml-language-server: $schema=${JSON_SCHEMA}`] : []),
    "# `pg2delta plan` shows what this file would do, and `pg2delta sync` does it.",
    "source:",
    ...indent(urlLines(source, options)),
    `  slot: ${config.source.slot} # the replication slot; no two lakes may share one`,
    "  # plugin: pgoutput # the default, test_decoding, needs no publication",
    "",
    `lake: ${value(remote || isAbsolute(lake ?? "") ? location : relative(folder, location) || ".")} # each table lives at <lake>/<name>`,
    "",
    "# A table also takes columns, exclude, where, computed, partition_by, retain, freshness and checks.",
    "tables:",
    ...indent(allowed.flatMap((table) => entry(nameOf(table), table))),
    ...(denied.length > 0
      ? ["", "  # This role may not read these tables. Grant it select, then uncomment them."]
      : []),
    ...indent(
      denied.flatMap((table) => entry(nameOf(table), table)),
      "  # ",
    ),
    "",
    "  # A lake table can be any query with a key. Uncomment this one to try it.",
    ...indent([`${freeName("example", names)}:`, ...indent(example)], "  # "),
    "",
    "# alerts:",
    "#   retained_wal: 1GB",
    `#   webhook: \${ALERT_URL}`,
    "# on_change: dbt build # runs after a sync that changed data",
  ];
  await write(file, `${lines.join("\n")}\n`, force);
  const unreadable = denied.map((table) => readable(table));
  if (denied.length > 0) logger?.warn(`this role may not read ${unreadable.join(", ")}; see the comments in ${file}`);
  const tables = allowed.map((table) => ({ name: nameOf(table), table: readable(table), key: table.key }));
  return { file, tables, unreadable };
}

async function readCatalog(
  connection: Connection,
  selection: Selection,
): Promise<{ allowed: DescribedRelation[]; denied: DescribedRelation[]; example: string[] }> {
  const all = await (selection.schemas || selection.tables
    ? findTables(connection, selection)
    : everyTable(connection));
  const { oids } = await connection.one<{ oids: number[] }>(
    `select array(select oid from pg_class where oid = any($1)
                  and has_table_privilege(oid, 'select') and has_schema_privilege(relnamespace, 'usage')) as oids`,
    [all.map(({ oid }) => oid)],
  );
  const allowed = all.filter(({ oid }) => oids.includes(oid));
  if (allowed.length === 0) {
    throw new Pg2DeltaError("NOT_FOUND", `found no table that ${connection.label} may read`, {
      remedy: "Check the database's name in the URL, and the role's grants; docs/postgres.md lists them.",
    });
  }
  const denied = all.filter(({ oid }) => !oids.includes(oid));
  return { allowed, denied, example: await exampleQuery(connection, allowed) };
}

/** `public` comes first, so that its tables keep their plain names. `_pg2delta` holds only `load`'s records. */
async function everyTable(connection: Connection): Promise<DescribedRelation[]> {
  const schemas = await connection.query<{ name: string }>(
    `select nspname as name from pg_namespace
     where nspname !~ '^pg_' and nspname not in ('information_schema', '_pg2delta')
       and has_schema_privilege(oid, 'usage')
     order by nspname <> 'public', nspname`,
  );
  const tables: DescribedRelation[] = [];
  for (const { name } of schemas) {
    const found = await listTables(connection, name).catch((error) =>
      hasCode(error, "NOT_FOUND") ? [] : Promise.reject(error),
    );
    tables.push(...found);
  }
  return tables;
}

function urlLines(url: string | undefined, { logger }: Runtime): string[] {
  if (url === undefined) return [`# url: \${DATABASE_URL} # without it, the PG* variables apply`];
  if (url === process.env.DATABASE_URL)
    return [`url: \${DATABASE_URL} # from the environment, or a .env beside this file`];
  const safe = withoutPassword(url);
  const advice = `give it in PGPASSWORD or ~/.pgpass, or write url: \${DATABASE_URL} and set that in .env`;
  if (safe !== url) logger?.warn(`the password is not written to the file; ${advice}`);
  return [`# If it needs a password, ${advice}.`, `url: ${value(safe)}`];
}

function entry(name: string, table: DescribedRelation): string[] {
  const note =
    table.key.length > 0
      ? `key: ${comment(table.key.join(", "))}`
      : "no primary key, so any change compares the whole table; name a `key` if it has one";
  return [`${key(name)}:`, `  table: ${value(readable(table))} # ${note}`];
}

function freeName(name: string, names: Map<string, string>): string {
  const taken = Array.from(names.values()).some((other) => other.toLowerCase() === name);
  return taken ? freeName(`${name}_query`, names) : name;
}

async function write(file: string, text: string, force = false): Promise<void> {
  try {
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, text, { flag: force ? "w" : "wx" });
  } catch (cause) {
    throw new Pg2DeltaError("USAGE", `cannot write ${file}: ${messageOf(cause)}`, {
      remedy: "Name another file with --config.",
      cause,
    });
  }
}
