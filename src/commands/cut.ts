/** A consistent cut: a version of each table, all of which equal the source at one snapshot. It needs no database. */

import type { Config } from "../config/schema.js";
import { commitPath } from "../delta/log/files.js";
import { digest } from "../digest.js";
import { interruptible, Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { isSamePass, versionsOf } from "../state/cuts.js";
import { readState } from "../state/files.js";
import type { Pass, TableState } from "../state/state.js";
import { openLake } from "../storage/open.js";
import type { Storage } from "../storage/storage.js";
import { recordedTables } from "../tables/mirrors.js";
import { listSome } from "../units.js";
import { storedTables } from "./stored-tables.js";

export interface CutOptions extends Runtime {
  /** By default, all that the pipeline syncs. */
  tables?: string[];
}

export interface Cut {
  /** Every commit before this position is in all the versions. */
  lsn: string;
  /** When the first of them was recorded, in ISO 8601. */
  time: string;
  versions: Record<string, number>;
}

/** The latest cut. While a run is committing its tables, that is the cut of the run before. */
export function consistentCut(config: Config, options: CutOptions = {}): Promise<Cut> {
  return interruptible(options.signal, async () => {
    const lake = await openLake(config, options.signal);
    const state = await readState(lake, config.source.slot, options.logger);
    const synced = recordedTables(config, state).map(({ name }) => name);
    const tables = (await storedTables(config, options.tables?.length ? options.tables : synced, options.signal)).map(
      ({ name, storage }) => ({
        name,
        storage,
        saved: state?.tables[name],
      }),
    );
    const [first] = tables;
    const pass = (first.saved ? versionsOf(first.saved) : [])
      .map((past) => past.pass)
      .find((candidate) => tables.every(({ saved }) => versionAt(saved, candidate) !== undefined));
    if (!pass) throw noCut(tables);
    const versions = tables.map(({ name, saved }) => [name, versionAt(saved, pass) as number] as const);
    await Promise.all(tables.map((table, index) => assertStillThere(table, versions[index][1])));
    return { lsn: pass.lsn, time: pass.time, versions: Object.fromEntries(versions) };
  });
}

interface RecordedTable {
  name: string;
  storage: Storage;
  saved: TableState | undefined;
}

function versionAt(saved: TableState | undefined, wanted: Pass): number | undefined {
  return saved && versionsOf(saved).find(({ pass }) => isSamePass(pass, wanted))?.version;
}

/** The table may have been replaced, or its history cut, since the state was written. */
async function assertStillThere({ name, storage, saved }: RecordedTable, version: number): Promise<void> {
  const { delta } = saved as TableState;
  const [latest, wanted] = await Promise.all([
    storage.read(commitPath(delta.version)),
    storage.stat(commitPath(version)),
  ]);
  if (wanted && latest && digest(latest) === delta.commit) return;
  throw new Pg2DeltaError("NOT_FOUND", `table ${name} no longer has the version that the last run recorded`, {
    remedy: "Run `pg2delta sync`, and ask again.",
  });
}

function noCut(tables: RecordedTable[]): Pg2DeltaError {
  const timeOf = ({ saved }: RecordedTable): string => saved?.pass?.time ?? "";
  const latest = tables.map(timeOf).sort().at(-1);
  const behind = tables.filter((table) => !latest || timeOf(table) !== latest).map(({ name }) => name);
  return new Pg2DeltaError("NOT_FOUND", `no recent run synced all of these tables; it lacked ${listSome(behind)}`, {
    remedy: "Run `pg2delta sync` until every table succeeds, or name only the tables that you read.",
  });
}
