/** Tables for a pipeline that has no configuration file. */
import { defineConfig } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { type DescribedRelation, findRelation, listTables } from "../postgres/catalog/relations.js";
import type { Connection } from "../postgres/connection.js";
import { type QualifiedName, readable } from "../postgres/sql.js";
import type { Runtime } from "../runtime.js";
import { openLake, withSession } from "./pipeline.js";
import { readState } from "./state.js";

/** Our own folder, one that would make the lake look like a table, and a key that objects drop. */
const RESERVED_NAMES = ["_pg2delta", "_delta_log", "__proto__"];

export interface Selection {
  schemas?: string[];
  tables?: string[];
}

/** `config` with the selected tables mirrored; with no selection, those that the lake already mirrors. */
export async function withMirrors(config: Config, selection: Selection = {}, runtime: Runtime = {}): Promise<Config> {
  const known = await knownMirrors(config);
  const chosen =
    selection.schemas || selection.tables
      ? lakeNames(await withSession(config, runtime, ({ main }) => findTables(main, selection)), known)
      : await stillInSource(config, known, runtime);
  const tables = Object.fromEntries(Array.from(chosen, ([table, name]) => [name, { table }]));
  return { ...config, tables: defineConfig({ lake: config.lake, tables }).tables };
}

/** With no file to edit, a table that the source has dropped would otherwise fail every later run. */
async function stillInSource(
  config: Config,
  known: Map<string, string>,
  runtime: Runtime,
): Promise<Map<string, string>> {
  if (known.size === 0) return known;
  const gone = await withSession(
    config,
    runtime,
    ({ main }) =>
      main.query<{ name: string }>("select name from unnest($1::text[]) as name where to_regclass(name) is null", [
        [...known.keys()],
      ]),
    // The command meets the same failure, and may have something to say without the server.
  ).catch(() => []);
  // If all are gone the URL is more likely wrong, which the command will say.
  if (gone.length === known.size) return known;
  const left = new Map(known);
  for (const { name } of gone) {
    runtime.logger?.warn(`${name} is no longer in the source; its lake table ${known.get(name)} stays as it is`);
    left.delete(name);
  }
  return left;
}

/** The lake's name for each table that it already mirrors, by its SQL name. */
export async function knownMirrors(config: Config): Promise<Map<string, string>> {
  const state = await readState(await openLake(config), config.source.slot);
  return new Map(
    Object.entries(state?.tables ?? {}).flatMap(([name, { mirrors }]) => (mirrors ? [[mirrors, name]] : [])),
  );
}

export async function findTables(
  connection: Connection,
  { schemas = [], tables = [] }: Selection,
): Promise<DescribedRelation[]> {
  const found: DescribedRelation[] = [];
  for (const schema of schemas) found.push(...(await listTables(connection, schema)));
  for (const table of tables) found.push((await findRelation(connection, table))[0]);
  return [...new Map(found.map((table) => [table.oid, table])).values()];
}

/** A folder's name for each table, by its SQL name. A table keeps the name that it has in `known`. */
export function lakeNames(tables: QualifiedName[], known = new Map<string, string>()): Map<string, string> {
  const taken = new Set([...RESERVED_NAMES, ...Array.from(known.values(), (name) => name.toLowerCase())]);
  const names = new Map<string, string>();
  for (const table of tables) {
    const sql = readable(table);
    if (names.has(sql)) continue;
    let name = known.get(sql) ?? folderName(table.name);
    for (let turn = 1; !known.has(sql) && taken.has(name.toLowerCase()); turn++) {
      name = folderName(`${table.schema}_${table.name}${turn > 1 ? `_${turn}` : ""}`);
    }
    taken.add(name.toLowerCase());
    names.set(sql, name);
  }
  return names;
}

function folderName(name: string): string {
  return name.replace(/^\.|[/\\\p{Cc}]/gu, "_");
}
