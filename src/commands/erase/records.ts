/** What the pipeline keeps beside its tables. None of it is searched: all that could hold a deleted row is dropped. */

import { cutHistory, dropRows } from "../../delta/maintenance/erase.js";
import { hasCode } from "../../errors.js";
import { Journal } from "../../health/journal.js";
import { linksFolder } from "../../state/link-folder.js";
import { ManifestStore } from "../../state/manifest.js";
import { removeBacklogFiles } from "../../state/spans.js";
import { stateFolder } from "../../state/state.js";
import { removeFiles } from "../../storage/remove.js";
import type { Context } from "../../tables/context.js";
import { LakeTable } from "../../tables/lake-table.js";

/** `related` may show the same rows as `table`. `synced` reached a snapshot that lacks the row. */
export async function forgetRecords(
  context: Context,
  table: string,
  { related, synced }: { related: string[]; synced: string[] },
): Promise<void> {
  const { config, lake, state, runtime } = context;
  const { slot } = config.source;
  await new ManifestStore(lake, slot, table).remove();
  // The sync has merged them, except where it failed. Such a table is reconciled.
  for (const name of state.backlogged) state.setBacklog(name, []);
  await state.save();
  await removeBacklogFiles(lake, slot);
  // Those of every table, since a delete may have cascaded, and an aggregate has no key to search by.
  for (const name of await lake.at(linksFolder(slot, "")).folders()) {
    const links = lake.at(linksFolder(slot, name));
    for (const id of await links.folders()) {
      // Without an index, the next change that needs it reconciles, and builds it again.
      if (!synced.includes(name) || !(await purgeLink(context, name, id))) await removeFiles(links.at(id));
    }
  }
  // A crash can leave a record half written.
  const records = lake.at(stateFolder(slot));
  for await (const { path } of records.list("")) if (path.endsWith(".tmp")) await records.delete(path);
  const journal = await Journal.open(config, runtime);
  for (const name of [table, ...related]) await journal.forget(name);
}

/** Leaves only the index's live rows. False if those are not the ones that the sync left. */
async function purgeLink({ config, lake, state, runtime }: Context, table: string, id: string): Promise<boolean> {
  const { slot } = config.source;
  const links = state.table(table)?.links;
  if (!links?.[id]) return false;
  const storage = lake.at(linksFolder(slot, table)).at(id);
  const index = new LakeTable(storage, { source: state.source, slot, adopt: true }, links[id]);
  try {
    const { snapshot: base, drift } = await index.load();
    if (!base || drift) return false;
    const hiding = new Map(base.files.filter((add) => add.deletionVector).map((add) => [add, []]));
    const dropped = await dropRows(storage, base, hiding, runtime);
    const { snapshot } = await cutHistory(storage, dropped.snapshot, runtime);
    state.amend(table, { links: { ...links, [id]: { ...links[id], ...(await index.versionOf(snapshot)) } } });
  } catch (error) {
    if (hasCode(error, "DAMAGED_FILE")) return false;
    throw error;
  }
  await state.save();
  return true;
}
