/** Which source table each lake table mirrors, and the name that a new one gets. None of this needs the database. */

import { discoveredTable } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { entryFor, isSelected } from "../config/schemas.js";
import type { TableConfig } from "../config/tables.js";
import { type QualifiedName, readable } from "../postgres/sql.js";
import type { State, TableState } from "../state/state.js";
import type { Storage } from "../storage/storage.js";
import { TABLE_PROPERTY } from "./definition.js";
import { propertiesOf } from "./orphans.js";
import { isWanted, knownUnions, recordedUnion, unionOf } from "./unions.js";

/** The state's folder, a name that would make the lake look like a table, and a key that JavaScript objects drop. */
const RESERVED_NAMES = ["_pg2delta", "_delta_log", "__proto__"];

/** A lake table that was synced from a source table, and not from a query. */
export interface Mirror {
  name: string;
  origin: QualifiedName;
  saved: TableState;
}

export function discovers({ schemas, resume }: Config): boolean {
  return schemas.length > 0 || resume === true;
}

/** The mirrors that `config` still asks for and has no entry for, by their source's SQL name. */
export function knownMirrors(config: Config, state: State | undefined): Map<string, Mirror> {
  const entries = new Set(config.tables.map(({ name }) => name.toLowerCase()));
  const mirrors = Object.entries(state?.tables ?? {}).flatMap(([name, saved]) => {
    const { origin } = saved.analysis;
    return origin && !entries.has(name.toLowerCase()) ? [{ name, origin, saved }] : [];
  });
  const wanted = mirrors.filter(
    ({ origin }) => config.resume || (isSelected(config.schemas, origin) && !unionOf(config, origin)),
  );
  // Of several lake tables from one source table, the one that was synced last carries on.
  wanted.sort((a, b) => Date.parse(a.saved.lastSuccess) - Date.parse(b.saved.lastSuccess));
  return new Map(wanted.map((mirror) => [readable(mirror.origin), mirror]));
}

/** The entries, and the discovered tables as the last sync found them. `dropped` keeps those whose source is gone. */
export function recordedTables(config: Config, state: State | undefined, { dropped = false } = {}): TableConfig[] {
  if (!discovers(config)) return config.tables;
  const replaced = config.tables.flatMap(({ name }) => state?.tables[name]?.analysis.origin ?? []).map(readable);
  const discovered = [...knownMirrors(config, state)]
    .filter(([table, { saved }]) => !replaced.includes(table) && (dropped || !saved.dropped))
    .map(([, { name, origin }]) => mirrorTable(config, name, origin));
  const unions = [...knownUnions(config, state).values()].filter((union) => isWanted(config, union));
  discovered.push(...unions.map((union) => recordedUnion(config, union)));
  return [...config.tables, ...discovered.sort((a, b) => (a.name < b.name ? -1 : 1))];
}

/** The settings of a discovered table. */
export function mirrorTable(config: Config, name: string, origin: QualifiedName, key?: string[]): TableConfig {
  const settings = entryFor(config.schemas, origin.schema)?.settings;
  return discoveredTable(config, name, readable(origin), { key, settings });
}

/** What needs a lake name: a source table, or a union, whose column stands in for the schema. */
export interface Nameless extends QualifiedName {
  /** Its SQL name, or its `unionId`. */
  id: string;
  /** Its name begins with its schema's in any case. */
  prefixed?: boolean;
}

/**
 * A lake name for each table, by its id. A table keeps the one that it has in `known`; a new one gets its own name, or
 * `schema_table` if that is in `known` or `taken`.
 */
export function lakeNames(tables: Nameless[], known: Map<string, string>, taken: string[]): Map<string, string> {
  const used = new Set([...RESERVED_NAMES, ...known.values(), ...taken].map((name) => name.toLowerCase()));
  const names = new Map<string, string>();
  for (const table of tables) {
    const { id, prefixed } = table;
    if (names.has(id)) continue;
    let name = known.get(id) ?? folderName(prefixed ? `${table.schema}_${table.name}` : table.name);
    for (let turn = 1; !known.has(id) && used.has(name.toLowerCase()); turn++) {
      name = folderName(`${table.schema}_${table.name}${turn > 1 ? `_${turn}` : ""}`);
    }
    used.add(name.toLowerCase());
    names.set(id, name);
  }
  return names;
}

/**
 * The names that the lake itself has given, among those that `tables` could get, by source table. The state may have
 * been lost, or a run killed before it recorded a new table; the table's own property still tells its source.
 */
export async function namesInLake(
  lake: Storage,
  tables: QualifiedName[],
  recorded: string[],
): Promise<Map<string, string>> {
  const names = new Map<string, string>();
  if (tables.length === 0) return names;
  const possible = new Set(
    tables.flatMap(({ schema, name }) => [name, `${schema}_${name}`].map((each) => folderName(each).toLowerCase())),
  );
  const isRecorded = new Set(recorded);
  const isPossible = (folder: string): boolean => possible.has(folder) || possible.has(folder.replace(/_\d+$/, ""));
  for (const folder of await lake.folders()) {
    if (isRecorded.has(folder) || !isPossible(folder.toLowerCase())) continue;
    // A table that cannot be read fails later, on its own.
    const table = (await propertiesOf(lake.at(folder)))[TABLE_PROPERTY];
    if (table) names.set(table, folder);
  }
  return names;
}

export function folderName(name: string): string {
  return name.replace(/^\.|[/\\\p{Cc}]/gu, "_");
}
