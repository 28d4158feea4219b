/** The lake's tables that no run brings up to date. A lake that cannot be read has an alert of its own. */
import type { Config } from "../config/schema.js";
import { isTable } from "../delta/log/is-table.js";
import { readState } from "../state/files.js";
import type { State } from "../state/state.js";
import type { Storage } from "../storage/storage.js";
import { hasNoFile } from "../tables/configured.js";
import { knownMirrors, recordedTables } from "../tables/mirrors.js";
import { orphanTables } from "../tables/orphans.js";
import type { Alert } from "./report.js";

export async function orphanNames(config: Config, lake: Storage | undefined): Promise<string[]> {
  const state = lake && (await readState(lake, config.source.slot).catch(() => undefined));
  if (!state) return [];
  const orphans = await orphanTables({
    config: { ...config, tables: recordedTables(config, state) },
    lake,
    state: { table: (name) => state.tables[name] },
  });
  // With no file, there is no telling what has left it.
  return orphans.filter(({ saved }) => saved?.dropped || !hasNoFile(config)).map(({ name }) => name);
}

/** For the discovered tables that the configuration still asks for, and whose rows change on without them. */
export async function stoppedAlerts(
  config: Config,
  state: State | undefined,
  lake: Storage | undefined,
): Promise<Alert[]> {
  const alerts: Alert[] = [];
  for (const [table, { name, saved }] of knownMirrors(config, state)) {
    if (!saved.stopped || !lake || !(await isTable(lake.at(name)))) continue;
    alerts.push({
      kind: "stopped_table",
      subject: name,
      message: `table ${name} is no longer synced: ${saved.stopped}`,
      remedy: `To go on with it, add an entry named ${name}. Otherwise remove its folder, or exclude ${table} under \`schemas\`.`,
    });
  }
  return alerts;
}
