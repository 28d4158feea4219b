/** Which tables a pipeline has: its entries, and those that discovery finds. */

import { isTable } from "../delta/log/is-table.js";
import { digest } from "../digest.js";
import { Pg2DeltaError } from "../errors.js";
import type { Scope } from "../state/scope.js";
import { writeScope } from "../state/scope.js";
import type { Found } from "./configured.js";
import { assertNeedsNoFile, chosenBy, hasNoFile } from "./configured.js";
import type { Context } from "./context.js";
import type { Discovery } from "./discovery.js";
import { discovers, mirrorTable } from "./mirrors.js";

type Opened = Omit<Context, "saveScope">;

export async function chooseTables(opened: Opened, found: Found, adopt: boolean): Promise<Context> {
  const { config: written, lake, state } = opened;
  const { source, scope } = found;
  if (written.tables.length === 0 && !discovers(written)) throw noTables();
  if (hasNoFile(written)) await assertNeedsNoFile(written, found, adopt);
  if (written.dbt) (await import("./dbt.js")).warnOfModels(opened, written.dbt);
  const discovery = discovers(written) ? await discover(opened, found, adopt) : undefined;
  const config = { ...written, tables: discovery?.tables ?? written.tables };

  const { withheld = [], source: oidsOf = source } = discovery ? { ...discovery, source } : (scope ?? {});
  const next: Scope = { format: 1, source: oidsOf, chosenBy: chosenBy(config, found), withheld };
  // A run on the wrong database is refused, and must leave no mark.
  let isDue = digest(next) !== digest(scope ?? null) && (state.exists || !found.state || adopt);
  const saveScope = async (): Promise<void> => {
    if (isDue) await writeScope(lake, config.source.slot, next);
    isDue = false;
  };
  for (const table of config.tables) state.upgrade(table);
  return { ...opened, config, saveScope };
}

/** Finds the tables, and tells of those that are gone or withheld. */
async function discover(
  { config, connection, state, lake, warnOnce }: Opened,
  found: Found,
  adopt: boolean,
): Promise<Discovery> {
  const discovery = await (await import("./discovery.js")).discoverTables(connection, config, found);
  const { tables, gone, warnings } = discovery;
  if (config.resume && tables.length + gone.length === 0) throw noTables();
  for (const { name, origin, saved, stopped, warning } of gone) {
    if (!state.exists) {
      // In another database every table would look dropped. Left in the run, it is refused as that database's.
      if (!adopt && warning) tables.push(mirrorTable(config, name, origin));
      continue;
    }
    if (warning && (!saved.dropped || (await isTable(lake.at(name))))) warnOnce(warning);
    if (!saved.dropped || saved.stopped !== stopped) state.amend(name, { dropped: true, stopped });
  }
  for (const warning of warnings) warnOnce(warning);
  if (tables.length + gone.length === 0) warnOnce("`schemas` selects no table yet");
  return discovery;
}

function noTables(): Pg2DeltaError {
  return new Pg2DeltaError("CONFIG_INVALID", "this pipeline has no tables yet", {
    remedy: "List them under `tables` or `schemas`, or run `sync` with --schema or --table beside --source and --lake.",
  });
}
