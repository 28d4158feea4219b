/**
 * Publishing comes after the commits and the slot, and fails no run: its failure is recorded in the state, which
 * makes it an alert. Each round looks at what readers find, so it makes up for whatever an earlier run left undone.
 */
import { loadSnapshot } from "../delta/log/snapshot.js";
import { isIceberg } from "../delta/schema/field-ids.js";
import { asPg2DeltaError, messageOf } from "../errors.js";
import { storableMessage } from "../postgres/failures.js";
import type { TableState } from "../state/state.js";
import type { Context } from "../tables/context.js";
import { announcement, mayBeUnpublished, publishAndAnnounce } from "../tables/publishing.js";
import type { Table } from "./table.js";
import type { SyncedTable } from "./task.js";

type Progress = Pick<TableState, "published" | "announced">;

/** Once for each version, and again in each round. */
export function isPublishDue({ config, state }: Context, table: Table): boolean {
  const saved = state.table(table.name);
  return saved !== undefined && table.published !== saved.delta.commit && mayBeUnpublished(config, saved);
}

/** `task` is undefined if the table failed in this turn. It rejects only when interrupted. */
export async function publishTable(context: Context, table: Table, task: SyncedTable | undefined): Promise<void> {
  const { state, runtime } = context;
  const saved = state.table(table.name) as TableState;
  const rebuilds = task?.request.full === true && table.published === undefined;
  table.published = saved.delta.commit;
  const progress = await bringUpToDate(context, table, saved, task, rebuilds).catch((thrown): Progress => {
    runtime.signal?.throwIfAborted();
    const error = asPg2DeltaError(thrown);
    runtime.logger?.debug(`table ${table.name} was not published: ${error.message}`);
    const remedy = error.sensitive ? "Sync with --verbose to see the whole message." : error.remedy;
    return { published: { failure: { code: error.code, message: storableMessage(error), remedy } } };
  });
  if (!progress) return;
  const { published, announced } = progress;
  if (JSON.stringify(published) === JSON.stringify(saved.published) && announced === saved.announced) return;
  state.amend(table.name, { published, announced });
  await state.save().catch((error) => runtime.logger?.warn(messageOf(error)));
}

/** Undefined if there was nothing to do. */
async function bringUpToDate(
  { config, lake, runtime }: Context,
  { name }: Table,
  { delta, published, announced }: TableState,
  task: SyncedTable | undefined,
  rebuilds: boolean,
): Promise<Progress | undefined> {
  const storage = task?.lake.storage ?? lake.at(name);
  if (published && !published.failure && !rebuilds && !task?.actions.length) {
    const { locationShowing } = await import("../delta/iceberg/metadata.js");
    const shown = await locationShowing(storage, delta.commit);
    if (shown && announced === announcement(config, delta, shown)) return undefined;
  }
  const snapshot = task?.snapshot ?? (await loadSnapshot(storage));
  if (snapshot?.metadata.id !== delta.id) return undefined;
  const isOn = isIceberg(snapshot.metadata);
  const mode = !isOn ? published && "purge" : rebuilds ? "rebuild" : undefined;
  const location = await publishAndAnnounce(config, name, storage, snapshot, { ...runtime, mode });
  return { published: isOn ? {} : undefined, announced: announcement(config, delta, location) };
}
