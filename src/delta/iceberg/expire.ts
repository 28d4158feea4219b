/** Iceberg's part of a vacuum. It comes first, so that no snapshot is listed once a data file of it has gone. */
import { hasCode } from "../../errors.js";
import type { Entry, Storage } from "../../storage/storage.js";
import type { Snapshot } from "../log/snapshot.js";
import { ICEBERG_FOLDER } from "../schema/field-ids.js";
import { DATA, DELETED, DELETES, readManifest, readManifestList } from "./manifests.js";
import {
  commitMetadata,
  currentSnapshot,
  type IcebergSnapshot,
  metadataPath,
  metadataVersion,
  pathOf,
  readMetadata,
  succeeding,
  uriOf,
} from "./metadata.js";
import { keptChanging, MOST_ATTEMPTS, type PublishOptions, publishIceberg, remove } from "./publish.js";
import { sequenceOf } from "./snapshot-writer.js";

export interface Expiry {
  /** What readers could find at this time, or since, stays. */
  cutoff: number;
  /** The data files that the vacuum is about to delete. */
  doomed: string[];
  dryRun: boolean;
}

/** Publishes the table, expires its snapshots, and deletes the files that only they need, which it returns. */
export async function expireIceberg(
  storage: Storage,
  snapshot: Snapshot,
  { cutoff, doomed, dryRun }: Expiry,
  options: PublishOptions,
): Promise<Entry[]> {
  const folder = storage.at(ICEBERG_FOLDER);
  if (!dryRun && !(await publishIceberg(storage, snapshot, options))) return [];
  const { oldest, obsolete } = await obsoleteFiles(folder, cutoff);
  if (!dryRun) {
    await unlist(storage, snapshot, oldest, new Set(doomed.map((path) => `${uriOf(storage)}/${path}`)), options);
    await remove(
      folder,
      obsolete.map(({ path }) => path),
    );
  }
  return obsolete.map((file) => ({ ...file, path: `${ICEBERG_FOLDER}/${file.path}` }));
}

/** The version that was the newest at the cutoff, and the sequence number of its snapshot. */
interface Oldest {
  version: number;
  sequence: number;
}

/** A snapshot shares files only with its parent, so an old file that the oldest one does not need, none needs. */
async function obsoleteFiles(folder: Storage, cutoff: number): Promise<{ oldest: Oldest; obsolete: Entry[] }> {
  const files: Entry[] = [];
  let version = 0;
  for await (const file of folder.list("", { recursive: true })) {
    files.push(file);
    if (file.modified <= cutoff) version = Math.max(version, metadataVersion(file.path) ?? 0);
  }
  const metadata = await readMetadata(folder, version);
  const needed = metadata && (await filesOf(folder, currentSnapshot(metadata)).catch(unlessDamaged));
  // A later vacuum starts from a later version.
  if (!metadata || !needed) return { oldest: { version: 0, sequence: 0 }, obsolete: [] };
  const sequence = currentSnapshot(metadata)["sequence-number"];
  const obsolete = files.filter(
    ({ path }) =>
      (metadataVersion(path) ?? version) < version || ((sequenceOf(path) ?? Infinity) <= sequence && !needed.has(path)),
  );
  return { oldest: { version, sequence }, obsolete };
}

function unlessDamaged(error: unknown): undefined {
  if (!hasCode(error, "DAMAGED_FILE")) throw error;
}

async function filesOf(folder: Storage, { "manifest-list": list }: IcebergSnapshot): Promise<Set<string>> {
  const files = new Set([pathOf(list)]);
  for (const manifest of await readManifestList(folder, list)) {
    files.add(pathOf(manifest.manifest_path));
    if (manifest.content !== DELETES) continue;
    for (const { status, data_file } of await readManifest(folder, manifest))
      if (status !== DELETED) files.add(pathOf(data_file.file_path));
  }
  return files;
}

/** Commits metadata that lists no snapshot before `oldest`, and none that has a doomed file. */
async function unlist(
  storage: Storage,
  snapshot: Snapshot,
  oldest: Oldest,
  doomed: Set<string>,
  options: PublishOptions,
): Promise<void> {
  const folder = storage.at(ICEBERG_FOLDER);
  for (let attempt = 1; attempt <= MOST_ATTEMPTS; attempt++) {
    const newest = await publishIceberg(storage, snapshot, { ...options, onPublished: undefined });
    if (!newest) return;
    const { version, metadata } = newest;
    const isNeeded = async (it: IcebergSnapshot, child: IcebergSnapshot): Promise<boolean> =>
      it["sequence-number"] >= oldest.sequence &&
      (doomed.size === 0 || (await removesAny(folder, child, doomed).catch(unlessDamaged)) === false);
    let first = metadata.snapshots.length - 1;
    while (first > 0 && (await isNeeded(metadata.snapshots[first - 1], metadata.snapshots[first]))) first--;
    if (first === 0) return;

    const now = Math.max(Date.now(), metadata["last-updated-ms"] + 1);
    const next = succeeding(metadata, version, {
      ...metadata,
      "last-updated-ms": now,
      snapshots: metadata.snapshots.slice(first),
    });
    next["metadata-log"] = next["metadata-log"].filter(
      (entry) => (metadataVersion(pathOf(entry["metadata-file"])) ?? 0) >= oldest.version,
    );
    if ((await commitMetadata(folder, version, next)) !== "committed") continue;
    const metadataLocation = `${uriOf(folder)}/${metadataPath(version + 1)}`;
    return options.onPublished?.({ snapshot: newest.snapshot, metadataLocation });
  }
  throw keptChanging(folder);
}

/** Whether the snapshot took one of these files out of the table, so that its parent has it. */
async function removesAny(folder: Storage, snapshot: IcebergSnapshot, uris: Set<string>): Promise<boolean> {
  for (const manifest of await readManifestList(folder, snapshot["manifest-list"])) {
    const { content, added_snapshot_id, deleted_files_count } = manifest;
    if (content !== DATA || added_snapshot_id !== snapshot["snapshot-id"] || deleted_files_count === 0) continue;
    const entries = await readManifest(folder, manifest);
    if (entries.some(({ status, data_file }) => status === DELETED && uris.has(data_file.file_path))) return true;
  }
  return false;
}
