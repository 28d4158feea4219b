import type { Config } from "../config/schema.js";
import { loadSnapshot } from "../delta/log/snapshot.js";
import { messageOf } from "../errors.js";
import { dropPublication } from "../postgres/decoding/publication.js";
import { SlotLocks } from "../postgres/locks.js";
import { assertPrimary, readServer } from "../postgres/server.js";
import { dropSlot, readSlot } from "../postgres/slot.js";
import { withSource } from "../postgres/source.js";
import type { Runtime } from "../runtime.js";
import { readState } from "../state/files.js";
import { removeLoads } from "../state/manifest.js";
import { removeBacklogFiles } from "../state/spans.js";
import { openLake } from "../storage/open.js";
import type { Storage } from "../storage/storage.js";
import { recordedTables } from "../tables/mirrors.js";
import { mayBeUnpublished, publishOrWarn } from "../tables/publishing.js";

export interface DropReport {
  slot: string;
  slot_dropped: boolean;
  publication_dropped: boolean;
  released_bytes: number;
}

export interface DropOptions extends Runtime {
  /** Asked before a slot that exists is dropped; it may throw to keep it. */
  beforeDrop?: () => Promise<void>;
}

/** Drops the slot, and the publication if we made it. The lake and its catalog entries stay; the next sync would reconcile it. */
export function drop(config: Config, options: DropOptions = {}): Promise<DropReport> {
  const name = config.source.slot;
  return withSource(config, options, async (connection) => {
    const server = await readServer(connection);
    assertPrimary(server);
    if (await readSlot(connection, name, server.database)) await options.beforeDrop?.();
    await new SlotLocks(connection, name).take("slot");
    const slot = await readSlot(connection, name, server.database);
    if (slot) await dropSlot(connection, name, server);
    const hadPublication = await dropPublication(connection, name);
    // Without the slot no first load can resume, and no backlog is of use. The server comes first, since the lake may be gone.
    if (config.lake) {
      await openLake(config, options.signal)
        .then((lake) =>
          Promise.all([removeLoads(lake, name), removeBacklogFiles(lake, name), publishLast(config, lake, options)]),
        )
        .catch((error) => options.logger?.warn(`the files of unfinished work, if any, stay: ${messageOf(error)}`));
    }
    return {
      slot: name,
      slot_dropped: slot !== undefined,
      publication_dropped: hadPublication,
      released_bytes: slot?.retainedBytes ?? 0,
    };
  });
}

/** No later sync will make up what is unpublished. A table that has left the pipeline gets no new catalog entry. */
async function publishLast(config: Config, lake: Storage, runtime: Runtime): Promise<void> {
  const state = await readState(lake, config.source.slot);
  const tables = recordedTables(config, state);
  const synced = new Set(tables.map(({ name }) => name));
  for (const [name, saved] of Object.entries(state?.tables ?? {})) {
    const storage = lake.at(name);
    const snapshot = mayBeUnpublished(config, saved) && (await loadSnapshot(storage));
    if (snapshot)
      await publishOrWarn({ ...config, tables }, name, storage, snapshot, { ...runtime, announces: synced.has(name) });
  }
}
