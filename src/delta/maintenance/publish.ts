/** The way into iceberg/, whose code a table that never had `iceberg: true` does not load. */
import type { Storage } from "../../storage/storage.js";
import type { PublishOptions } from "../iceberg/publish.js";
import type { Snapshot } from "../log/snapshot.js";
import { ICEBERG_FOLDER, wasEverIceberg } from "../schema/field-ids.js";

export type { Published, PublishOptions } from "../iceberg/publish.js";

/** Follows a commit with what is derived from the log: Iceberg's metadata, and through `onPublished` the catalogs. */
export async function publish(storage: Storage, snapshot: Snapshot, options: PublishOptions): Promise<void> {
  // The folder may also hold what an earlier table of this name published.
  if (wasEverIceberg(snapshot.metadata) || (options.mode && (await storage.folders()).includes(ICEBERG_FOLDER)))
    await (await import("../iceberg/publish.js")).publishIceberg(storage, snapshot, options);
  else await options.onPublished?.({ snapshot, metadataLocation: undefined });
}
