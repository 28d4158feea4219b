/**
 * Iceberg v2 metadata for a Delta table's own data files, derived from its log; see docs/adr/0014-iceberg-beside-delta.md.
 * This file has the metadata files: a version is committed by creating the next one.
 * https://iceberg.apache.org/spec/#table-metadata
 */
import type { Storage } from "../../storage/storage.js";
import { ICEBERG_FOLDER } from "../schema/field-ids.js";

export const HINT = "metadata/version-hint.text";

/** Keys of a snapshot's summary: the Delta version that it shows, and a digest of that version's commit. */
export const DELTA_VERSION = "pg2delta.delta-version";
export const DELTA_COMMIT = "pg2delta.delta-commit";

/** Each metadata file repeats them, so their number is part of what a commit costs. */
export const MOST_SNAPSHOTS = 20;
const MOST_LOGGED = 10;

export interface IcebergField {
  id: number;
  name: string;
  required: false;
  type: string | { type: "list"; "element-id": number; element: string; "element-required": false };
  doc?: string;
}

export interface IcebergSchema {
  type: "struct";
  "schema-id": number;
  fields: IcebergField[];
}

export interface PartitionSpec {
  "spec-id": number;
  fields: { name: string; transform: "identity"; "source-id": number; "field-id": number }[];
}

export interface IcebergSnapshot {
  "snapshot-id": number;
  "parent-snapshot-id"?: number;
  /** The version of the metadata file that added it. The names of its files start with it. */
  "sequence-number": number;
  "timestamp-ms": number;
  "manifest-list": string;
  "schema-id": number;
  summary: Record<string, string>;
}

/** What a metadata file says that does not follow from the rest. */
export interface TableMetadata {
  "table-uuid": string;
  location: string;
  "last-updated-ms": number;
  "last-column-id": number;
  "last-partition-id": number;
  /** The current one is last, here and in `snapshots`. */
  schemas: IcebergSchema[];
  "partition-specs": [PartitionSpec];
  properties: Record<string, string>;
  snapshots: IcebergSnapshot[];
  "metadata-log": { "timestamp-ms": number; "metadata-file": string }[];
}

export interface Newest {
  /** 0 if there is none. */
  version: number;
  /** Undefined also if it is damaged, or another engine's. */
  metadata: TableMetadata | undefined;
  /** Whether the hint names it. */
  hinted: boolean;
}

/** As other engines address the storage. Their parsers would cut a file URI at `#` or `?`, and none decodes one. */
export function uriOf({ location, uri = location }: Storage): string {
  return /^\/[^#?]*$/.test(uri) ? `file://${uri}` : uri;
}

/** The path in the Iceberg folder of one of its files, wherever the lake was when that was named. */
export function pathOf(uri: string): string {
  return uri.split("/").slice(-2).join("/");
}

export function metadataPath(version: number): string {
  return `metadata/v${version}.metadata.json`;
}

export function metadataVersion(path: string): number | undefined {
  const digits = /^metadata\/v(\d+)\.metadata\.json$/.exec(path)?.[1];
  return digits ? Number(digits) : undefined;
}

export function currentSnapshot({ snapshots }: TableMetadata): IcebergSnapshot {
  return snapshots[snapshots.length - 1];
}

export async function readMetadata(folder: Storage, version: number): Promise<TableMetadata | undefined> {
  const bytes = await folder.read(metadataPath(version));
  try {
    const metadata = JSON.parse(String(bytes));
    return DELTA_VERSION in currentSnapshot(metadata).summary ? metadata : undefined;
  } catch {
    return undefined;
  }
}

/** By the hint, which costs the same however many versions there are; by a listing if that is behind, or in `doubt`. */
export async function newestMetadata(folder: Storage, doubt = false): Promise<Newest> {
  const hint = Number(/^\d+$/.exec(String(await folder.read(HINT)))?.[0]);
  if (hint && !doubt) {
    const [metadata, next] = await Promise.all([readMetadata(folder, hint), folder.stat(metadataPath(hint + 1))]);
    if (metadata && !next) return { version: hint, metadata, hinted: true };
  }
  let version = 0;
  for await (const { path } of folder.list("metadata")) version = Math.max(version, metadataVersion(path) ?? 0);
  return { version, metadata: version ? await readMetadata(folder, version) : undefined, hinted: version === hint };
}

/** The URI of the table's newest metadata file, which is what a catalog points at; undefined if there is none. */
export async function metadataLocation(table: Storage): Promise<string | undefined> {
  const folder = table.at(ICEBERG_FOLDER);
  const { version, metadata } = await newestMetadata(folder);
  return metadata && `${uriOf(folder)}/${metadataPath(version)}`;
}

/** As `metadataLocation`, but only if readers find there the Delta commit with this digest. */
export async function locationShowing(table: Storage, commit: string | null): Promise<string | undefined> {
  const folder = table.at(ICEBERG_FOLDER);
  const { version, metadata, hinted } = await newestMetadata(folder);
  const shows = hinted && metadata?.location === uriOf(folder) && currentSnapshot(metadata).summary[DELTA_COMMIT];
  return shows === commit ? `${uriOf(folder)}/${metadataPath(version)}` : undefined;
}

/** `next`, with the metadata file before it in its log. */
export function succeeding(previous: TableMetadata, version: number, next: TableMetadata): TableMetadata {
  const entry = {
    "timestamp-ms": previous["last-updated-ms"],
    "metadata-file": `${previous.location}/${metadataPath(version)}`,
  };
  return { ...next, "metadata-log": [...previous["metadata-log"], entry].slice(-MOST_LOGGED) };
}

/**
 * Makes it the version after `base`, unless another writer was first. The files that it names must be durable, and may
 * be deleted only after "lost": a version is also free once a vacuum has expired it, and then the outcome is "unknown".
 */
export async function commitMetadata(
  folder: Storage,
  base: number,
  metadata: TableMetadata,
): Promise<"committed" | "lost" | "unknown"> {
  const [path, bytes] = [metadataPath(base + 1), Buffer.from(JSON.stringify(withDerivedFields(metadata)))];
  // A retry may have run into its own first attempt.
  if (!(await folder.putIfAbsent(path, bytes)) && !(await folder.read(path))?.equals(bytes)) return "lost";
  if (base > 0 && !(await folder.stat(metadataPath(base)))) return "unknown";
  await writeHint(folder, base + 1);
  return "committed";
}

/** With no newline, which pyiceberg would take for part of a name. */
export function writeHint(folder: Storage, version: number): Promise<void> {
  return folder.put(HINT, Buffer.from(String(version)));
}

function withDerivedFields(metadata: TableMetadata): object {
  const { snapshots, schemas } = metadata;
  const current = currentSnapshot(metadata);
  return {
    "format-version": 2,
    ...metadata,
    schemas: schemas.filter((schema) => snapshots.some((it) => it["schema-id"] === schema["schema-id"])),
    "current-schema-id": current["schema-id"],
    "default-spec-id": metadata["partition-specs"][0]["spec-id"],
    "sort-orders": [{ "order-id": 0, fields: [] }],
    "default-sort-order-id": 0,
    "last-sequence-number": current["sequence-number"],
    "current-snapshot-id": current["snapshot-id"],
    refs: { main: { "snapshot-id": current["snapshot-id"], type: "branch" } },
    "snapshot-log": snapshots.map((it) => ({ "timestamp-ms": it["timestamp-ms"], "snapshot-id": it["snapshot-id"] })),
  };
}
