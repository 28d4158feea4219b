import { encodeRecords } from "../../parquet/foreign/records.js";
import type { Storage } from "../../storage/storage.js";
import type { Action } from "./actions.js";
import { readTombstones } from "./checkpoint-reader.js";
import { CHECKPOINT_SCHEMA } from "./checkpoint-schema.js";
import { type Checkpoint, checkpointPath, LAST_CHECKPOINT, lastCheckpointVersion } from "./files.js";
import { tombstoneRetention } from "./properties.js";
import type { Snapshot } from "./snapshot.js";

const ROW_GROUP = 50_000;

/** Writes a classic checkpoint of a committed version, then points `_last_checkpoint` at it. */
export async function writeCheckpoint(storage: Storage, snapshot: Snapshot): Promise<Checkpoint> {
  const { version, protocol, metadata, files } = snapshot;
  const state: Action[] = [
    { protocol },
    { metaData: { ...metadata, format: { ...metadata.format, options: metadata.format.options ?? {} } } },
    ...Array.from(snapshot.transactions.values(), (txn) => ({ txn })),
    ...Array.from(snapshot.domains.values(), (domainMetadata) => ({ domainMetadata })),
    ...files.map((add) => ({ add: { ...add, dataChange: false } })),
  ];
  const cutoff = Date.now() - tombstoneRetention(metadata);
  const tombstones = (await readTombstones(storage, snapshot))
    .filter((remove) => (remove.deletionTimestamp ?? 0) > cutoff)
    .map((remove) => ({ remove: { ...remove, dataChange: false } }));
  const actions = state.concat(tombstones);

  // Tombstones get row groups of their own, which opening the table never reads.
  const bytes = encodeRecords(CHECKPOINT_SCHEMA, actions, [Math.min(state.length, ROW_GROUP), ROW_GROUP]);
  const path = checkpointPath(version);
  await storage.put(path, bytes);
  const hinted = await lastCheckpointVersion(storage);
  // A slow writer must not move the hint backwards, unless it points at nothing.
  if (hinted === undefined || hinted <= version || !(await storage.stat(checkpointPath(hinted)))) {
    const hint = { version, size: actions.length, sizeInBytes: bytes.length, numOfAddFiles: files.length };
    await storage.put(LAST_CHECKPOINT, Buffer.from(JSON.stringify(hint)));
  }
  return { version, paths: [path] };
}
