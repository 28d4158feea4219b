/** The tables that a pipeline wrote and syncs no more. They keep their rows until someone removes their folders. */
import type { Config } from "../config/schema.js";
import { isTable } from "../delta/log/is-table.js";
import { STATE_ROOT, type TableState } from "../state/state.js";
import type { Storage } from "../storage/storage.js";
import { PIPELINE_PROPERTY } from "./definition.js";

export interface Orphan {
  name: string;
  /** As its last sync left it. Undefined if the state was lost since. */
  saved: TableState | undefined;
}

/** Takes an open pipeline, or the like: `config.tables` must have the discovered tables too. */
export async function orphanTables(context: {
  config: Config;
  lake: Storage;
  state: { table(name: string): TableState | undefined };
}): Promise<Orphan[]> {
  const { config, lake, state } = context;
  const folders = new Set(await lake.folders());
  const synced = new Set(config.tables.map(({ name }) => name));
  // On a disk that ignores case, a table's folder may be spelled otherwise.
  const respelled = new Set([...synced].filter((name) => !folders.has(name)).map((name) => name.toLowerCase()));
  const orphans: Orphan[] = [];
  for (const name of [...folders].sort()) {
    if (name === STATE_ROOT || synced.has(name) || respelled.has(name.toLowerCase())) continue;
    const saved = state.table(name);
    const isOurs = saved
      ? await isTable(lake.at(name))
      : (await propertiesOf(lake.at(name)))[PIPELINE_PROPERTY] === config.source.slot;
    if (isOurs) orphans.push({ name, saved });
  }
  return orphans;
}

/** None if the folder holds no table that can be read. */
export async function propertiesOf(table: Storage): Promise<Record<string, string | undefined>> {
  const { loadSnapshot } = await import("../delta/log/snapshot.js");
  return (await loadSnapshot(table).catch(() => undefined))?.metadata.configuration ?? {};
}
