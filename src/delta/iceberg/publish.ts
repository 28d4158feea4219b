/**
 * Brings a table's Iceberg metadata to one of its Delta versions. Manifests, the metadata file and the hint become
 * durable in that order, so readers see the old snapshot or the new, and any later call makes up for one that failed.
 */
import { forEachLimited } from "../../concurrency.js";
import { digest } from "../../digest.js";
import { hasCode, Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import type { Storage } from "../../storage/storage.js";
import { commitPath } from "../log/files.js";
import { loadSnapshot, type Snapshot } from "../log/snapshot.js";
import { fieldIdsOf, ICEBERG_FOLDER, isIceberg } from "../schema/field-ids.js";
import { define } from "./definition.js";
import {
  commitMetadata,
  currentSnapshot,
  DELTA_COMMIT,
  DELTA_VERSION,
  HINT,
  MOST_SNAPSHOTS,
  metadataPath,
  metadataVersion,
  type Newest,
  newestMetadata,
  succeeding,
  type TableMetadata,
  uriOf,
  writeHint,
} from "./metadata.js";
import { SnapshotWriter } from "./snapshot-writer.js";

export const MOST_ATTEMPTS = 5;
const REQUESTS_AT_ONCE = 16;

export interface Published {
  /** The Delta version that was published: the one given, or a later one. */
  snapshot: Snapshot;
  /** The URI of the metadata file that shows it; undefined if the table is not published as Iceberg. */
  metadataLocation: string | undefined;
}

export interface PublishOptions extends Runtime {
  /** `rebuild` trusts no earlier file, and so starts the snapshots anew. `purge` then deletes those files too. */
  mode?: "rebuild" | "purge";
  /** Called once readers can find the new version, and before any file of an earlier one is deleted. */
  onPublished?(published: Published): Promise<void>;
}

/** The version and the content of a metadata file. */
export interface Version {
  version: number;
  metadata: TableMetadata;
}

/** Returns the newest metadata. Of a table that is not to have any, it removes what there is. */
export async function publishIceberg(
  storage: Storage,
  given: Snapshot,
  options: PublishOptions,
): Promise<(Version & Published) | undefined> {
  const folder = storage.at(ICEBERG_FOLDER);
  let [snapshot, mode] = [given, options.mode];
  for (let attempt = 1; attempt <= MOST_ATTEMPTS; attempt++) {
    options.signal?.throwIfAborted();
    const newest = await newestMetadata(folder, attempt > 1 || mode !== undefined);
    const shown = newest.metadata && Number(currentSnapshot(newest.metadata).summary[DELTA_VERSION]);
    const showsAnotherTable = (): boolean =>
      newest.metadata !== undefined && newest.metadata["table-uuid"] !== snapshot.metadata.id;
    // Either side may be the outdated one: another process published, or the log was put back or replaced.
    if ((shown !== undefined && shown > snapshot.version) || showsAnotherTable())
      snapshot = (await loadSnapshot(storage)) ?? snapshot;
    // An erasure cannot wait for the sync that would make the table fit again.
    if (!isIceberg(snapshot.metadata) || (mode === "purge" && !fieldIdsOf(snapshot))) {
      await removeIceberg(storage);
      await options.onPublished?.({ snapshot, metadataLocation: undefined });
      return undefined;
    }
    // What described another table in this folder is in no log that an erasure would search.
    if (showsAnotherTable()) mode = "purge";
    const earlier = mode === "purge" ? (await filesIn(folder)).filter((path) => path !== HINT) : [];
    const next = await advance(storage, snapshot, newest, { ...options, mode }).catch((error) => {
      if (mode || !hasCode(error, "DAMAGED_FILE")) throw error;
      mode = "rebuild";
    });
    if (!next) continue;
    const published = { snapshot, metadataLocation: `${uriOf(folder)}/${metadataPath(next.version)}` };
    await options.onPublished?.(published);
    await remove(folder, earlier);
    return { ...next, ...published };
  }
  throw keptChanging(folder);
}

export function keptChanging({ location }: Storage): Pg2DeltaError {
  return new Pg2DeltaError("COMMIT_CONFLICT", `another writer kept changing ${location}`, {
    remedy: "Stop that writer, or run again.",
  });
}

/** Undefined if another writer came first. */
async function advance(
  storage: Storage,
  snapshot: Snapshot,
  { version, metadata: previous, hinted }: Newest,
  { mode, signal }: PublishOptions,
): Promise<Version | undefined> {
  const folder = storage.at(ICEBERG_FOLDER);
  const definition = define(snapshot, uriOf(folder), previous);
  const base = definition.continues && !mode ? previous : undefined;
  const parent = base && currentSnapshot(base);
  const commit = await storage.read(commitPath(snapshot.version));
  const shows = { [DELTA_VERSION]: String(snapshot.version), [DELTA_COMMIT]: digest(commit ?? snapshot.version) };
  if (base && parent?.summary[DELTA_COMMIT] === shows[DELTA_COMMIT]) {
    if (!hinted) await writeHint(folder, version);
    return { version, metadata: base };
  }

  const isNext = Number(parent?.summary[DELTA_VERSION]) + 1 === snapshot.version;
  const rearranges = isNext && commit !== undefined && !/"dataChange":\s*true/.test(commit.toString("latin1"));
  const writer = new SnapshotWriter({ storage, snapshot, definition }, version + 1, signal);
  const written = await writer.write(parent, rearranges);
  const now = Math.max(Date.now(), (previous?.["last-updated-ms"] ?? 0) + 1);
  const added = { ...written, "timestamp-ms": now, summary: { ...written.summary, ...shows } };
  const snapshots = [...(base?.snapshots ?? []), added].slice(-MOST_SNAPSHOTS);
  const alone = { ...definition.metadata, "last-updated-ms": now, snapshots, "metadata-log": [] };
  const metadata = base ? succeeding(base, version, alone) : alone;
  const outcome = await commitMetadata(folder, version, metadata);
  if (outcome === "lost") await writer.discard();
  return outcome === "committed" ? { version: version + 1, metadata } : undefined;
}

async function removeIceberg(storage: Storage): Promise<void> {
  const folder = storage.at(ICEBERG_FOLDER);
  const paths = await filesIn(folder);
  await remove(folder, paths);
  if (paths.length > 0) await storage.removeEmptyFolders?.();
}

/** Metadata files go oldest first, and before what they name, so a reader finds the newest version whole, or none. */
export async function remove(folder: Storage, paths: string[]): Promise<void> {
  const versions = paths.flatMap((path) => metadataVersion(path) ?? []).sort((a, b) => a - b);
  const others = paths.filter((path) => metadataVersion(path) === undefined);
  for (const some of [versions.slice(0, -1).map(metadataPath), versions.slice(-1).map(metadataPath), others])
    await forEachLimited(some, REQUESTS_AT_ONCE, (path) => folder.delete(path));
}

async function filesIn(folder: Storage): Promise<string[]> {
  const paths: string[] = [];
  for await (const { path } of folder.list("", { recursive: true })) paths.push(path);
  return paths;
}
