/** Finds the Delta tables of a lake, for the commands that need no database. */
import { basename } from "node:path";
import type { Config } from "../config/schema.js";
import type { TableConfig } from "../config/tables.js";
import { isTable } from "../delta/log/is-table.js";
import { asPg2DeltaError, Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { readState } from "../state/files.js";
import { openStorage } from "../storage/open.js";
import type { Storage } from "../storage/storage.js";
import { discovers, recordedTables } from "../tables/mirrors.js";
import { listSome } from "../units.js";
import { unknownName } from "../unknown-name.js";

export interface StoredTable {
  name: string;
  /** Holds no table yet if it is configured but was never synced. */
  storage: Storage;
  /** Absent for a table that was found by listing the lake. */
  config?: TableConfig;
}

/** The configured and discovered tables or, with none, those that the lake holds; only those in `names`, if any are given. */
export async function storedTables(config: Config, names: string[] = [], signal?: AbortSignal): Promise<StoredTable[]> {
  if (!config.lake) {
    throw new Pg2DeltaError("CONFIG_INVALID", "the configuration names no lake", {
      remedy: "Add `lake:` to it, or pass --lake DIR.",
    });
  }
  const lake = await openStorage(config.lake, config.s3, signal);
  const state = discovers(config) ? await readState(lake, config.source.slot) : undefined;
  const configured = recordedTables(config, state, { dropped: true }).map((table) => ({
    name: table.name,
    storage: lake.at(table.name),
    config: table,
  }));
  const tables = configured.length > 0 ? configured : await listLake(lake);
  if (names.length === 0) return tables;
  return [...new Set(names)].map((name) => {
    const table = tables.find((each) => each.name === name);
    if (table) return table;
    throw unknownName("NOT_FOUND", "the lake", "table", name, namesOf(tables));
  });
}

/** The table that a command is about; it need not be named when there is only one. */
export async function storedTable(
  config: Config,
  name: string | undefined,
  signal?: AbortSignal,
): Promise<StoredTable> {
  const tables = await storedTables(config, name === undefined ? [] : [name], signal);
  if (tables.length === 1) return tables[0];
  throw new Pg2DeltaError("USAGE", `the lake has ${tables.length} tables; name one`, {
    remedy: `Choose from: ${listSome(namesOf(tables), 50)}.`,
  });
}

/** Runs `work` on each table. One that fails gets `blank` with the error, and does not stop the others. */
export async function reportOnEach<Report>(
  tables: StoredTable[],
  blank: Report,
  { signal }: Runtime,
  work: (table: StoredTable) => Promise<Partial<Report>>,
): Promise<({ name: string; error?: Pg2DeltaError } & Report)[]> {
  const reports = [];
  for (const table of tables) {
    const { name } = table;
    try {
      reports.push({ name, ...blank, ...(await work(table)) });
    } catch (error) {
      signal?.throwIfAborted();
      reports.push({ name, ...blank, error: asPg2DeltaError(error).within(name) });
    }
  }
  return reports;
}

function namesOf(tables: StoredTable[]): string[] {
  return tables.map((table) => table.name);
}

async function listLake(lake: Storage): Promise<StoredTable[]> {
  if (await isTable(lake)) return [{ name: basename(lake.location), storage: lake }];
  const folders = (await lake.folders()).map((name) => ({ name, storage: lake.at(name) }));
  const found = await Promise.all(folders.map(({ storage }) => isTable(storage)));
  if (found.includes(true)) return folders.filter((_, index) => found[index]);
  throw new Pg2DeltaError("NOT_FOUND", `there are no Delta tables in ${lake.location}`, {
    remedy: "Check the location, or run `pg2delta sync` first.",
  });
}
