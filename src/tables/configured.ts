/** A run with no file gives every table the default settings, so it must keep off a lake that has others. */

import { discoveredTable } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { isSelected } from "../config/schemas.js";
import type { TableConfig } from "../config/tables.js";
import { EXCLUDED_STATISTICS_PROPERTY } from "../delta/log/excluded-statistics.js";
import { retentionProperties } from "../delta/log/properties.js";
import { Pg2DeltaError } from "../errors.js";
import { definitionDigest } from "../query/definition-digest.js";
import { readState } from "../state/files.js";
import { readScope, type Scope } from "../state/scope.js";
import type { State, TableState } from "../state/state.js";
import { wasMadeFor } from "../state/upgrade.js";
import type { Storage } from "../storage/storage.js";
import { DAY } from "../units.js";
import { PIPELINE_PROPERTY, propertiesDigest, SOURCE_PROPERTY } from "./definition.js";
import { propertiesOf } from "./orphans.js";

const NO_DEFAULTS = {};

/** What a run finds in the lake. */
export interface Found {
  lake: Storage;
  /** The database that the run is connected to. */
  source: string;
  state: State | undefined;
  scope: Scope | undefined;
}

export function hasNoFile({ resume, fromFlags }: Config): boolean {
  return resume === true || fromFlags === true;
}

/** What the lake is to remember of a run. `config.tables` has the discovered tables too. */
export function chosenBy(config: Config, { state, scope }: Found): Scope["chosenBy"] {
  // Once discovery has recorded what an older lake lacks, whatever else it finds is new.
  if (hasNoFile(config)) return scope?.chosenBy ?? (config.schemas.length > 0 || !state ? "flags" : undefined);
  const isDefault = (table: TableConfig): boolean => {
    if (!table.table || table.max_deleted) return false;
    const bare = bareTable(config, table.table, table.discovered && table.key);
    return definitionDigest(table) === definitionDigest(bare) && propertiesDigest(table) === propertiesDigest(bare);
  };
  const names = new Set(config.tables.map(({ name }) => name));
  const discovered = config.tables.find((table) => table.discovered);
  const isPlain =
    !config.on_change &&
    config.schemas.every(({ exclude, union, settings }) => exclude.length === 0 && !union && !settings) &&
    Object.keys(state?.tables ?? {}).every((name) => names.has(name)) &&
    // The discovered tables all have the same settings.
    config.tables.every((table) => (table.discovered && table !== discovered) || isDefault(table));
  return isPlain ? "plain file" : "file";
}

/** Refuses a run with no file, if it could undo what a file has set. */
export async function assertNeedsNoFile(config: Config, found: Found, adopt = false): Promise<void> {
  const { scope, lake } = found;
  if (scope && scope.chosenBy !== "file" && !adopt) return;
  const sign = scope?.chosenBy === "file" ? "a file configured it" : await signOfFile(config, found, adopt);
  if (!sign) return;
  throw new Pg2DeltaError("USAGE", `the lake ${lake.location} needs its configuration file: ${sign}`, {
    remedy:
      "Pass --config FILE in place of --source and --lake. Without the file, excluded data could arrive and old rows " +
      "be deleted.\nIf you have none, write one with `pg2delta init`, add your settings, and check them with `pg2delta plan`.",
  });
}

/** Judges by the tables themselves: the lake may be an older one, or the file may have named another slot. */
async function signOfFile(config: Config, found: Found, adopt: boolean): Promise<string | undefined> {
  const { lake, source } = found;
  const database = (of = ""): string => of.slice(of.indexOf("/"));
  const pipelines = new Map<string, Pick<Found, "state" | "scope">>([[config.source.slot, found]]);
  for (const name of await lake.folders()) {
    const properties = await propertiesOf(lake.at(name));
    const slot = properties[PIPELINE_PROPERTY];
    if (slot === undefined) continue;
    const isOurs = slot === config.source.slot;
    // Another pipeline matters if this run would take its tables, or begin to copy its database a second time.
    if (!isOurs && !adopt && (found.state || database(properties[SOURCE_PROPERTY]) !== database(source))) continue;
    const { state, scope } = pipelines.get(slot) ?? {
      state: await readState(lake, slot),
      scope: await readScope(lake, slot),
    };
    pipelines.set(slot, { state, scope });
    if (scope?.chosenBy === "file" || (scope?.chosenBy === "plain file" && !isOurs)) return "a file configured it";
    if (scope) continue;
    const saved = state?.tables[name];
    if (!saved) return `the settings of its table ${name} are not on record`;
    if (!hasDefaultDefinition(config, saved) || !hasDefaultProperties(properties))
      return `its table ${name} has settings of its own`;
    if (wouldRevive(config, name, state)) return `its table ${name} was left out of the last run`;
  }
  return undefined;
}

/** A query has no `table`, and differs from the mirror of any. */
function bareTable(config: Config, table = "none", key?: string[]): TableConfig {
  return discoveredTable({ ...config, defaults: NO_DEFAULTS }, "", table, { key });
}

/** The state has only a digest of the settings, so it is compared with that of the defaults. */
function hasDefaultDefinition(config: Config, { mirrors, analysis }: TableState): boolean {
  const keys = [undefined, analysis.key.map((index) => analysis.columns[index].name)];
  return keys.some((key) => wasMadeFor(analysis, bareTable(config, mirrors, key)));
}

function hasDefaultProperties(properties: Record<string, string | undefined>): boolean {
  return (
    Object.entries(retentionProperties(7 * DAY)).every(([name, value]) => properties[name] === value) &&
    properties["delta.enableDeletionVectors"] !== "true" &&
    properties["delta.enableChangeDataFeed"] !== "true" &&
    properties[EXCLUDED_STATISTICS_PROPERTY] === undefined
  );
}

/** Whether the run would take up, without naming it, a table that may have left the configuration. */
function wouldRevive(config: Config, name: string, { tables }: State): boolean {
  const { analysis, dropped } = tables[name];
  if (dropped || !analysis.origin || config.tables.some((table) => table.name === name)) return false;
  const runOf = ({ pass, lsn }: TableState): string => pass?.time ?? lsn;
  const latest = Object.values(tables).reduce((a, b) => (a.lastSuccess > b.lastSuccess ? a : b));
  return (config.resume || isSelected(config.schemas, analysis.origin)) && runOf(tables[name]) !== runOf(latest);
}
