import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { defineConfig } from "../../config/load.js";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import { withoutPassword } from "../../postgres/parameters.js";
import { withSource } from "../../postgres/source.js";
import { readable } from "../../postgres/sql.js";
import type { Runtime } from "../../runtime.js";
import { isRemote } from "../../storage/schemes.js";
import { listSome } from "../../units.js";
import type { Selection } from "../no-file.js";
import { exampleQuery } from "./example.js";
import { DEFAULTS_SECTION, discoveredTables, listedTables } from "./sections.js";
import { type SurveyedTable, survey } from "./survey.js";
import { indent, value } from "./yaml.js";

const JSON_SCHEMA = "node_modules/pg2delta/pg2delta.schema.json";

export interface InitOptions extends Runtime, Selection {
  /** A postgresql:// URL. Without it, the PG* variables apply. */
  source?: string;
  /** A relative path starts at the working folder. The default is `lake`, beside the file. */
  lake?: string;
  /** Replace the file if it exists. */
  force?: boolean;
  /** Write `schemas` in place of a list of tables, so that each run finds them. */
  discover?: boolean;
}

export interface InitReport {
  file: string;
  tables: { name: string; table: string; key: string[] }[];
  /** Those that the role may not read, which the file holds as comments. */
  unreadable: string[];
  /** The columns that look like passwords or tokens. They are mirrored unless the user excludes them. */
  sensitive: { table: string; columns: string[] }[];
}

/** Writes a commented configuration that mirrors the selected tables; with no selection, all of them. */
export async function init(file: string, options: InitOptions = {}): Promise<InitReport> {
  const { source, lake, force, discover, logger } = options;
  if (discover && options.tables) {
    throw new Pg2DeltaError("USAGE", "--discover takes whole schemas, and --table single tables", {
      remedy: "Use --schema with --discover, or leave out --discover.",
    });
  }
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
  const { found, example } = await withSource(config, options, async (main) => {
    const found = await survey(main, config, options);
    const allowed = found.tables.filter((table) => table.readable);
    if (allowed.length > 0) return { found, example: await exampleQuery(main, allowed) };
    throw new Pg2DeltaError("NOT_FOUND", `found no table that ${main.label} may read`, {
      remedy: "Check the database's name in the URL, and the role's grants; docs/postgres.md lists them.",
    });
  });

  const lines = [
    ...(existsSync(join(folder, JSON_SCHEMA)) ? [`# yaml-language-server: $schema=${JSON_SCHEMA}`] : []),
    "# `pg2delta plan` shows what this file would do, and `pg2delta sync` does it.",
    "source:",
    ...indent(urlLines(source, options)),
    `  slot: ${found.slot} # the replication slot; no two lakes may share one`,
    "  # plugin: pgoutput # the default, test_decoding, needs no publication",
    "",
    `lake: ${value(remote || isAbsolute(lake ?? "") ? location : relative(folder, location) || ".")} # each table lives at <lake>/<name>`,
    "",
    ...DEFAULTS_SECTION,
    "",
    ...(discover ? discoveredTables(found) : listedTables(found)),
    "",
    "  # A lake table can be any query with a key. Uncomment this one to try it.",
    ...indent([`${freeName("example", found.tables)}:`, ...indent(example)], "  # "),
    "",
    "# alerts:",
    "#   retained_wal: 1GB",
    `#   webhook: \${ALERT_URL}`,
    "# on_change: dbt build # runs after a sync that changed data",
  ];
  await write(file, `${lines.join("\n")}\n`, force);
  const allowed = found.tables.filter((table) => table.readable);
  const report = {
    file,
    tables: allowed.map((table) => ({ name: table.lakeName, table: readable(table), key: table.key })),
    unreadable: found.tables.filter((table) => !table.readable).map((table) => readable(table)),
    sensitive: allowed.flatMap((table) =>
      table.secrets.length > 0 ? { table: readable(table), columns: table.secrets } : [],
    ),
  };
  for (const warning of warningsOf(report)) logger?.warn(warning);
  return report;
}

function* warningsOf({ file, unreadable, sensitive }: InitReport): Generator<string> {
  if (unreadable.length > 0) yield `this role may not read ${listSome(unreadable, 20)}; see the comments in ${file}`;
  const columns = sensitive.flatMap(({ table, columns }) => columns.map((column) => `${table}.${readable(column)}`));
  if (columns.length > 0) {
    yield `these columns look like passwords or tokens, and a sync would copy them to the lake: ${listSome(columns, 20)}. ` +
      `To leave them out, uncomment \`exclude\` in ${file}`;
  }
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

function freeName(name: string, tables: SurveyedTable[]): string {
  const taken = tables.some(({ lakeName }) => lakeName.toLowerCase() === name);
  return taken ? freeName(`${name}_query`, tables) : name;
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
