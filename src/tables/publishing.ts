/** How a lake table's versions reach other engines: as Iceberg's metadata, and then as entries in a catalog. */
import type { Config } from "../config/schema.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { type Published, type PublishOptions, publish } from "../delta/maintenance/publish.js";
import { digest } from "../digest.js";
import { messageOf } from "../errors.js";
import type { Runtime } from "../runtime.js";
import type { RecordedVersion, TableState } from "../state/state.js";
import type { Storage } from "../storage/storage.js";

/**
 * For whatever commits or deletes outside a sync's own publishing. If the catalog cannot be told, a vacuum or an erasure
 * stops before it deletes what the Iceberg entry points at. The Delta entry names no file, so it can wait for a sync.
 */
export function publishing(config: Config, name: string, { logger, signal }: Runtime): PublishOptions {
  const onPublished = async (published: Published): Promise<void> => {
    if (!config.catalog.glue || !published.metadataLocation) return;
    await (await import("./glue/entries.js")).repointEntry(config, name, published, { signal });
  };
  return { logger, signal, onPublished };
}

/** For a command that keeps no state. The next sync tries again, and raises the alert. */
export async function publishOrWarn(
  config: Config,
  name: string,
  storage: Storage,
  snapshot: Snapshot,
  { announces, ...runtime }: Runtime & { announces?: boolean },
): Promise<void> {
  const work = announces
    ? publishAndAnnounce(config, name, storage, snapshot, runtime)
    : publish(storage, snapshot, publishing(config, name, runtime));
  await work.catch((error) => {
    runtime.signal?.throwIfAborted();
    runtime.logger?.warn(`version ${snapshot.version} of table ${name} is not published: ${messageOf(error)}`);
  });
}

/** Publishes a version, and makes or updates the table's entries. Returns where Iceberg's metadata is, if it has any. */
export async function publishAndAnnounce(
  config: Config,
  name: string,
  storage: Storage,
  snapshot: Snapshot,
  { logger, signal, mode }: Omit<PublishOptions, "onPublished">,
): Promise<string | undefined> {
  let published: Published = { snapshot, metadataLocation: undefined };
  const onPublished = async (outcome: Published): Promise<void> => {
    published = outcome;
  };
  await publish(storage, snapshot, { logger, signal, mode, onPublished });
  const { metadataLocation } = published;
  if (metadataLocation)
    logger?.debug(`table ${name}: version ${published.snapshot.version} is published at ${metadataLocation}`);
  if (config.catalog.glue) await (await import("./glue/entries.js")).updateEntries(config, name, published, { signal });
  return metadataLocation;
}

/** What the state records once the catalog knows of this version. Its entries depend on nothing else. */
export function announcement(
  { catalog, lake, s3 }: Config,
  { id, version, commit }: RecordedVersion,
  metadataLocation?: string,
): string | undefined {
  return catalog.glue && digest([catalog.glue, s3.region, lake, id, version, commit, metadataLocation]);
}

/** False if the state alone shows that readers have the table's version. */
export function mayBeUnpublished(config: Config, { published, announced, delta }: TableState): boolean {
  return published !== undefined || (config.catalog.glue !== undefined && announced !== announcement(config, delta));
}
