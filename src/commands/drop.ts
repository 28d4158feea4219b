import type { Config } from "../config/schema.js";
import { messageOf } from "../errors.js";
import { removeLoads } from "../pipeline/manifest.js";
import { exclusively, openLake, withSession } from "../pipeline/pipeline.js";
import { dropPublication } from "../postgres/decoding/publication.js";
import { assertPrimary, readServer } from "../postgres/server.js";
import { dropSlot, readSlot } from "../postgres/slot.js";
import type { Runtime } from "../runtime.js";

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

/** Drops the slot, and the publication if we made it. The lake stays; the next sync would reconcile it. */
export function drop(config: Config, options: DropOptions = {}): Promise<DropReport> {
  const name = config.source.slot;
  return withSession(config, options, async (session) => {
    const server = await readServer(session.main);
    assertPrimary(server);
    if (await readSlot(session.main, name, server.database)) await options.beforeDrop?.();
    return exclusively(session, config, async () => {
      const slot = await readSlot(session.main, name, server.database);
      if (slot) await dropSlot(session.main, name, server);
      const hadPublication = await dropPublication(session.main, name);
      // Without the slot no first load can resume. The server comes first, since the lake may be gone.
      if (config.lake) {
        await openLake(config)
          .then((lake) => removeLoads(lake, name))
          .catch((error) =>
            options.logger?.warn(`the files of unfinished first loads, if any, stay: ${messageOf(error)}`),
          );
      }
      return {
        slot: name,
        slot_dropped: slot !== undefined,
        publication_dropped: hadPublication,
        released_bytes: slot?.retainedBytes ?? 0,
      };
    });
  });
}
