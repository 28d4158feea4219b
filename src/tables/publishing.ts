/** How a lake table's versions reach other engines. Every command that commits or deletes publishes with these options. */
import type { Config } from "../config/schema.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { type Published, type PublishOptions, publish } from "../delta/maintenance/publish.js";
import { messageOf } from "../errors.js";
import type { Runtime } from "../runtime.js";
import type { Storage } from "../storage/storage.js";

export function publishing(config: Config, name: string, { logger, signal }: Runtime): PublishOptions {
  return { logger, signal, onPublished: (published) => announce(config, name, published, { logger, signal }) };
}

/** For a command that keeps no state. The next sync tries again, and raises the alert. */
export async function publishOrWarn(
  config: Config,
  name: string,
  storage: Storage,
  snapshot: Snapshot,
  runtime: Runtime,
): Promise<void> {
  await publish(storage, snapshot, publishing(config, name, runtime)).catch((error) => {
    runtime.signal?.throwIfAborted();
    runtime.logger?.warn(`version ${snapshot.version} of table ${name} is not published: ${messageOf(error)}`);
  });
}

/**
 * The one place where catalogs learn of a version. It may be told of the same one again. If it fails, a sync raises an
 * alert and tries again, and a vacuum or an erasure stops before it deletes what a catalog may still point at.
 */
async function announce(_config: Config, name: string, published: Published, { logger }: Runtime): Promise<void> {
  const { snapshot, metadataLocation } = published;
  if (metadataLocation) logger?.debug(`table ${name}: version ${snapshot.version} is published at ${metadataLocation}`);
}
