import type { Config } from "../config/schema.js";
import { exclusively, withSession } from "../pipeline/pipeline.js";
import { dropPublication } from "../postgres/decoding/publication.js";
import { readServer } from "../postgres/server.js";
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
    if (await readSlot(session.main, name, server.database)) await options.beforeDrop?.();
    return exclusively(session, config, async () => {
      const slot = await readSlot(session.main, name, server.database);
      if (slot) await dropSlot(session.main, name, server);
      return {
        slot: name,
        slot_dropped: slot !== undefined,
        publication_dropped: await dropPublication(session.main, name),
        released_bytes: slot?.retainedBytes ?? 0,
      };
    });
  });
}
