/**
 * Publishing follows the commits and the slot, and never holds them up: its failure is recorded in the state, which
 * makes it an alert. Each round looks at what readers find, so it makes up for whatever an earlier run left undone.
 */
import { loadSnapshot } from "../delta/log/snapshot.js";
import { publish } from "../delta/maintenance/publish.js";
import { isIceberg } from "../delta/schema/field-ids.js";
import { asPg2DeltaError, messageOf } from "../errors.js";
import { storableMessage } from "../postgres/failures.js";
import type { Publication, TableState } from "../state/state.js";
import type { Context } from "../tables/context.js";
import { publishing } from "../tables/publishing.js";
import type { Table } from "./table.js";
import type { SyncedTable } from "./task.js";

/** Once for each version, and again in each round. */
export function isPublishDue({ state }: Context, table: Table): boolean {
  const saved = state.table(table.name);
  return saved?.published !== undefined && table.published !== saved.delta.commit;
}

/** `task` is undefined if the table failed in this turn. It rejects only when interrupted. */
export async function publishTable(context: Context, table: Table, task: SyncedTable | undefined): Promise<void> {
  const { state, runtime } = context;
  const saved = state.table(table.name) as TableState;
  const rebuilds = task?.request.full === true && table.published === undefined;
  table.published = saved.delta.commit;
  const published = await bringUpToDate(context, table, saved, task, rebuilds).catch((thrown): Publication => {
    runtime.signal?.throwIfAborted();
    const error = asPg2DeltaError(thrown);
    runtime.logger?.debug(`table ${table.name} was not published: ${error.message}`);
    const remedy = error.sensitive ? "Sync with --verbose to see the whole message." : error.remedy;
    return { failure: { code: error.code, message: storableMessage(error), remedy } };
  });
  if (JSON.stringify(published) === JSON.stringify(saved.published)) return;
  state.amend(table.name, { published });
  await state.save().catch((error) => runtime.logger?.warn(messageOf(error)));
}

/** Undefined once the table has nothing more to publish or to remove. */
async function bringUpToDate(
  { config, lake, runtime }: Context,
  { name }: Table,
  { delta, published }: TableState,
  task: SyncedTable | undefined,
  rebuilds: boolean,
): Promise<Publication | undefined> {
  const storage = task?.lake.storage ?? lake.at(name);
  if (!rebuilds && !published?.failure && !task?.actions.length) {
    const { locationShowing } = await import("../delta/iceberg/metadata.js");
    if (await locationShowing(storage, delta.commit)) return published;
  }
  const snapshot = task?.snapshot ?? (await loadSnapshot(storage));
  if (snapshot?.metadata.id !== delta.id) return published;
  const isOn = isIceberg(snapshot.metadata);
  const mode = !isOn ? "purge" : rebuilds ? "rebuild" : undefined;
  await publish(storage, snapshot, { ...publishing(config, name, runtime), mode });
  return isOn ? {} : undefined;
}
