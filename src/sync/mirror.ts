/** Tables for a pipeline that has no configuration file. */
import { defineConfig } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { findRelation, listTables } from "../postgres/catalog/relations.js";
import { withConnection } from "../postgres/connection.js";
import { type QualifiedName, readable } from "../postgres/sql.js";
import type { Runtime } from "../runtime.js";
import { openLake } from "./pipeline.js";
import { readState } from "./state.js";

export interface Selection {
  schemas?: string[];
  tables?: string[];
}

/** `config` with the selected tables mirrored; with no selection, those that the lake already mirrors. */
export async function withMirrors(config: Config, selection: Selection = {}, runtime: Runtime = {}): Promise<Config> {
  const state = await readState(await openLake(config), config.source.slot);
  const known = new Map(
    Object.entries(state?.tables ?? {}).flatMap(([name, { mirrors }]) => (mirrors ? [[mirrors, name]] : [])),
  );
  const chosen =
    selection.schemas || selection.tables ? lakeNames(await findTables(config, selection, runtime), known) : known;
  const tables = Object.fromEntries(Array.from(chosen, ([table, name]) => [name, { table }]));
  return { ...config, tables: defineConfig({ lake: config.lake, tables }).tables };
}

function findTables(
  { source }: Config,
  { schemas = [], tables = [] }: Selection,
  runtime: Runtime,
): Promise<QualifiedName[]> {
  return withConnection(source.url, runtime, async (connection) => {
    const found: QualifiedName[] = [];
    for (const schema of schemas) found.push(...(await listTables(connection, schema)));
    for (const table of tables) found.push((await findRelation(connection, table))[0]);
    return found;
  });
}

/** A folder's name for each table, by its SQL name. A table keeps the name that it has in `known`. */
export function lakeNames(tables: QualifiedName[], known = new Map<string, string>()): Map<string, string> {
  const taken = new Set(["_pg2delta", ...Array.from(known.values(), (name) => name.toLowerCase())]);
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
