/**
 * The configuration. This file reads and resolves it; schema.ts, tables.ts and files.ts declare its keys, and
 * pg2delta.schema.json is generated from them. See docs/configuration.md.
 */

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { parse as parseYaml } from "yaml";
import type * as z from "zod/mini";
import { messageOf, Pg2DeltaError } from "../errors.js";
import { isLocation, isRemote, LOCATION_FORMS } from "../storage/schemes.js";
import { listSome } from "../units.js";
import { catalogProblems } from "./catalog.js";
import { entryOf, hasOnlySettings, withModel } from "./dbt/entries.js";
import { type Model, readModels } from "./dbt/models.js";
import type { DbtConfig } from "./dbt/settings.js";
import { describeIssue } from "./issues.js";
import { readText } from "./read-text.js";
import { type Config, type ConfigInput, configSchema } from "./schema.js";
import { type SchemaConfig, schemaConfigs } from "./schemas.js";
import {
  OWN_SETTINGS,
  overDefaults,
  type TableConfig,
  type TableDefaults,
  tableSchema,
  type UnionEntry,
} from "./tables.js";

type Environment = Record<string, string | undefined>;

/** Reads a YAML file. `${VAR}` comes from the environment, then from the `.env` beside the file. */
export async function loadConfig(file: string, environment: Environment = process.env): Promise<Config> {
  const folder = dirname(resolve(file));
  const source = readText(file, "Name the file with --config, or write one with `pg2delta init`.");
  let document: unknown;
  try {
    document = parseYaml(source, { merge: true, logLevel: "error" });
  } catch (error) {
    // Only the first line: the rest quotes the file, which may hold a password.
    throw invalid(file, [messageOf(error).split("\n")[0].replace(/:$/, "")]);
  }
  const dotenv = join(folder, ".env");
  const fallback = existsSync(dotenv) ? (await import("dotenv")).parse(readText(dotenv, "Make it readable.")) : {};
  return defineConfig(expand(document, { ...fallback, ...environment }, file) as ConfigInput, folder, file);
}

/** Validates a configuration given as an object. Relative paths start at `folder`. */
export function defineConfig(input: ConfigInput, folder: string = process.cwd(), origin = "the configuration"): Config {
  // A section whose lines are all commented out is null in YAML.
  const written = isMap(input) ? Object.fromEntries(Object.entries(input).filter(([, it]) => it !== null)) : input;
  const given = isMap(written) ? (written as ConfigInput) : {};
  const { defaults = {} } = given;
  if (Object.keys(defaults).length > 0) checkDefaults(defaults, origin);
  const hasUnion = isMap(given.schemas) && Object.values(given.schemas).some((it) => it?.union);
  const { entries, dbt, models } = withModels(given, folder, origin, hasUnion);
  const unionEntries = new Map<string, UnionEntry>(
    Object.entries(hasUnion ? (entries ?? {}) : {}).filter(([, own]) => isMap(own) && hasOnlySettings(own)),
  );
  const merged = Object.entries(entries ?? {})
    .filter(([name]) => !unionEntries.has(name))
    .map(([name, own]) => [name, isMap(own) ? overDefaults(defaults, own) : own]);
  const whole = isMap(entries) ? { ...written, tables: Object.fromEntries(merged) } : written;
  const { source, tables, files, ...rest } = validate(whole, origin);
  const schemas = schemaConfigs(given.schemas);
  const needsLake = Object.keys(tables).length + schemas.length > 0;
  const problems = [...nameProblems(Object.keys(tables)), ...lakeProblems(rest.lake, needsLake)];
  problems.push(...new Set(schemaProblems(schemas, defaults)), ...catalogProblems(rest.catalog, rest.lake, tables));
  if (problems.length > 0) throw invalid(origin, problems);
  checkUnionEntries(unionEntries, schemas, defaults, origin);

  const lake = rest.lake && (isRemote(rest.lake) ? rest.lake.replace(/\/+$/, "") : pathFrom(folder, rest.lake));
  return {
    ...rest,
    folder,
    lake,
    schemas,
    defaults,
    source: {
      ...source,
      slot: source.slot ?? defaultSlot(lake ?? folder),
      password_command:
        source.password_command === undefined ? undefined : { command: source.password_command, folder },
    },
    dbt,
    unionEntries,
    tables: Object.entries(tables).map(([name, { query_file, ...table }]) => {
      const model = models?.get(name);
      if (model) return withModel({ ...table, name }, model);
      const remedy = `Correct tables.${name}.query_file.`;
      return { ...table, name, query: query_file ? readText(pathFrom(folder, query_file), remedy) : table.query };
    }),
    files: Object.entries(files).map(([name, file]) => ({ ...file, name })),
  };
}

/** The entries, with one for each of the dbt `models`: those that are selected, and that no entry replaces. */
function withModels(
  { dbt: written, tables = {} }: ConfigInput,
  folder: string,
  origin: string,
  hasUnion: boolean,
): { entries: ConfigInput["tables"]; dbt?: DbtConfig; models?: Map<string, Model> } {
  const settings = written !== undefined && validate({ dbt: written }, origin).dbt;
  if (!settings || !isMap(tables) || !Object.values(tables).every(isMap)) return { entries: tables };
  const { dbt, models: selected } = readModels({ ...settings, manifest: pathFrom(folder, settings.manifest) });
  const strays = Object.keys(tables).filter((name) => hasOnlySettings(tables[name]) && !selected.has(name));
  if (strays.length > 0 && !hasUnion) {
    const problem = `has no table, query or query_file, and is none of the selected models: ${listSome([...selected.keys()])}`;
    throw invalid(
      origin,
      strays.map((name) => `tables.${name}: ${problem}`),
    );
  }
  const models = new Map([...selected].filter(([name]) => hasOnlySettings(tables[name])));
  const own = [...models].map(([name, model]) => [name, entryOf(model, tables[name])]);
  return { entries: { ...tables, ...Object.fromEntries(own) }, dbt, models };
}

/** Parsed once for each entry of `schemas`, since it may hold thousands of tables. */
const parsedDefaults = new WeakMap<TableDefaults, z.output<typeof tableSchema>>();

/** The settings of a discovered table: its schema's over `defaults`, and the key that the catalog gives it. */
export function discoveredTable(
  { defaults }: Config,
  name: string,
  table: string,
  { key, settings }: { key?: string[]; settings?: TableDefaults } = {},
): TableConfig {
  const entry =
    parsedDefaults.get(settings ?? defaults) ??
    tableSchema.parse(overDefaults(defaults, { ...settings, table } as TableDefaults), { jitless: true });
  parsedDefaults.set(settings ?? defaults, entry);
  return { ...entry, table, ...(key && { key }), name, discovered: true };
}

function validate(input: unknown, origin: string): z.output<typeof configSchema> {
  const result = configSchema.safeParse(input, { reportInput: true, jitless: true });
  if (result.success) return result.data;
  throw invalid(
    origin,
    result.error.issues.flatMap((issue) => describeIssue(configSchema, issue)),
  );
}

/** On their own, so that a mistake in them is reported once, and not for each table. */
function checkDefaults(defaults: TableDefaults, origin: string): void {
  const own = Object.keys(defaults).filter((key) => Object.hasOwn(OWN_SETTINGS, key));
  const problems = own.map((key) => `defaults: ${key} describes one table; set it in that table's entry`);
  if (problems.length > 0) throw invalid(origin, problems);
  validate({ defaults }, origin);
}

function checkUnionEntries(
  entries: Map<string, UnionEntry>,
  schemas: SchemaConfig[],
  defaults: TableDefaults,
  origin: string,
): void {
  const problems = [...entries].flatMap(([name, own]) =>
    (["computed", "key", "follow", "depends_on", "link_index"] as const)
      .filter((key) => key in own)
      .map((key) => `tables.${name}: ${key} needs table or query; a union's table does not take it`),
  );
  if (problems.length > 0) throw invalid(origin, problems);
  for (const { settings = {} } of entries.size > 0 ? schemas.filter(({ union }) => union) : []) {
    const under = overDefaults(defaults, settings);
    const tables = Array.from(entries, ([name, own]) => [name, { ...overDefaults(under, own), table: name }]);
    validate({ tables: Object.fromEntries(tables) }, origin);
  }
}

function isMap(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** No shell expands the `~` of a file's value. */
function pathFrom(folder: string, path: string): string {
  return path.startsWith("~/") ? resolve(homedir(), `.${path.slice(1)}`) : resolve(folder, path);
}

function defaultSlot(lake: string): string {
  return `pg2delta_${createHash("sha256").update(lake).digest("hex").slice(0, 12)}`;
}

function* nameProblems(names: string[]): Generator<string> {
  const folded = new Map<string, string>();
  for (const name of names) {
    if (/^\.|^_(pg2delta|delta_log)$|[/\\\p{Cc}]/u.test(name)) {
      yield `tables: "${name}" cannot name a folder of the lake; avoid slashes, a leading dot, _pg2delta and _delta_log`;
    }
    const clash = folded.get(name.toLowerCase());
    if (clash) yield `tables: "${clash}" and "${name}" would share a folder on a disk that ignores case`;
    folded.set(name.toLowerCase(), name);
  }
}

function* schemaProblems(schemas: SchemaConfig[], defaults: TableDefaults): Generator<string> {
  for (const { name, union, settings = {} } of schemas) {
    const { mode, watermark, lookback } = overDefaults(defaults, settings);
    if (mode === "window" && !watermark)
      yield `${settings.mode ? `schemas.${name}` : "defaults"}: mode: window needs a watermark column`;
    if (mode !== "window" && (watermark || lookback))
      yield `schemas.${name}: watermark and lookback go with mode: window`;
    const first = schemas.find((other) => union && other.union === union);
    if (first && !isDeepStrictEqual(first.settings ?? {}, settings))
      yield `schemas: "${first.name}" and "${name}" have the same union, so they share their lake tables and need the same settings`;
  }
}

function* lakeProblems(lake: string | undefined, needed: boolean): Generator<string> {
  if (!lake && needed) yield `lake: is missing; name ${LOCATION_FORMS} to hold the tables`;
  if (lake && !isLocation(lake)) yield `lake: expected ${LOCATION_FORMS}`;
}

/** Replaces `${VAR}` and `${VAR:-default}` after parsing, so that a value can never become YAML. `$${` is literal. */
function expand(value: unknown, environment: Environment, file: string): unknown {
  if (Array.isArray(value)) return value.map((item) => expand(item, environment, file));
  if (typeof value === "object" && value !== null) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, expand(item, environment, file)]));
  }
  if (typeof value !== "string") return value;
  return value.replace(/\$(\$?)\{(\w+)(?::-([^}]*))?\}/g, (match, escaped, name, fallback) => {
    if (escaped) return match.slice(1);
    const found = environment[name] || (fallback ?? environment[name]);
    if (found !== undefined) return found;
    throw new Pg2DeltaError("CONFIG_INVALID", `${file} uses \${${name}}, which is not set`, {
      remedy: `Export ${name}, or put it in a .env file beside the configuration.`,
    });
  });
}

function invalid(origin: string, problems: string[]): Pg2DeltaError {
  const detail = problems.length === 1 ? ` ${problems[0]}` : `\n  ${problems.join("\n  ")}`;
  return new Pg2DeltaError("CONFIG_INVALID", `${origin} is not valid:${detail}`, {
    remedy: "Correct it; docs/configuration.md lists every key.",
  });
}
