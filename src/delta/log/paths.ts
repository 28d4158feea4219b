import { createHash } from "node:crypto";
import { posix } from "node:path";
import { Pg2DeltaError } from "../../errors.js";
import { canonicalLocation } from "../../storage/schemes.js";
import type { Storage } from "../../storage/storage.js";
import type { Add, DeletionVector, PartitionValues, Remove } from "./actions.js";
import { decodeZ85 } from "./z85.js";

const NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__";
const LONGEST_NAME = 255;
const UUID_CHARACTERS = 20;

/** Undoes the log's URI encoding. A `%` that starts no escape, as careless writers leave, stands for itself. */
export function decodePath(logPath: string): string {
  if (!logPath.includes("%")) return logPath;
  return logPath.replace(/(?:%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());
}

/** What identifies a file during replay: its path and its deletion vector. */
export function fileKey({ path, deletionVector: vector }: Add | Remove): string {
  return decodePath(path) + (vector ? `\0${vector.storageType}${vector.pathOrInlineDv}@${vector.offset ?? ""}` : "");
}

/** A path of the log as a path of the table's storage; undefined if it points elsewhere. */
export function pathInTable(storage: Storage, logPath: string): string | undefined {
  let path = decodePath(logPath);
  if (/^(?:[a-z][a-z0-9+.-]*:)?\//i.test(logPath)) {
    const absolute = canonicalLocation(path);
    if (!absolute.startsWith(`${storage.location}/`)) return undefined;
    path = absolute.slice(storage.location.length + 1);
  }
  path = posix.normalize(path);
  return /^(?:\/|\.\.(?:\/|$))/.test(path) ? undefined : path;
}

/** As `pathInTable`, but refuses a file outside the table. */
export function dataPath(storage: Storage, logPath: string): string {
  const path = pathInTable(storage, logPath);
  if (path !== undefined) return path;
  throw new Pg2DeltaError("UNSUPPORTED_FEATURE", `${storage.location} refers to a file outside itself: ${logPath}`, {
    remedy: "Shallow clones are not supported; make a deep copy of the table with the engine that cloned it.",
  });
}

/** The vector's file, URI-encoded like the log's paths; undefined when the vector is inline. */
export function vectorLogPath({ storageType, pathOrInlineDv: text }: DeletionVector): string | undefined {
  if (storageType === "i") return undefined;
  if (storageType === "p") return text;
  const prefix = text.slice(0, -UUID_CHARACTERS);
  const hex = decodeZ85(text.slice(-UUID_CHARACTERS)).toString("hex");
  return (prefix && `${encodeURI(prefix)}/`) + vectorFileName(hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"));
}

/** An action's data file and, if it has one, its deletion vector's. */
export function logPathsOf({ path, deletionVector }: Add | Remove): string[] {
  const vector = deletionVector && vectorLogPath(deletionVector);
  return vector ? [path, vector] : [path];
}

export function vectorFileName(uuid: string): string {
  return `deletion_vector_${uuid}.bin`;
}

/** Where a new file goes in storage, and its URI-encoded path in the log. */
export function newDataFile(
  partitionColumns: string[],
  values: PartitionValues,
  fileName: string,
): { path: string; logPath: string } {
  const parts = [...partitionColumns.map((column) => partitionFolder(column, values[column])), fileName];
  const logPath = parts.map((part) => encodeURIComponent(part).replaceAll("%3D", "=")).join("/");
  return { path: parts.join("/"), logPath };
}

function partitionFolder(column: string, value: string | null): string {
  // Azure and Windows drop a dot that ends a folder's name.
  const name = `${escapeColumn(column)}=${escapeHive(value || NULL_PARTITION)}`.replace(/\.$/, "%2E");
  // The log has the value. Polars reads values from folder names, and would take a truncated name for the value.
  return name.length <= LONGEST_NAME ? name : `long-${createHash("sha256").update(name).digest("hex").slice(0, 32)}`;
}

/** Escapes spaces and accents too, as delta-rs does: on S3, Polars cannot find them otherwise. */
function escapeHive(text: string): string {
  return text.replace(/[^\w.~-]+/g, (run) => Buffer.from(run).toString("hex").toUpperCase().replace(/../g, "%$&"));
}

/** Polars matches a folder to its column without decoding the name, so only what a path cannot hold is escaped. */
export function escapeColumn(column: string): string {
  return column.replace(/[\p{Cc} "#%*/:<=>?[\\\]^|]+/gu, escapeHive);
}

/** Polars 1.44 ignores the deletion vector of a file whose path needs escaping, and returns the deleted rows. */
export function suitsVector({ path }: Add): boolean {
  return !path.includes("%");
}

export function removeAction(add: Add, dataChange: boolean): Remove {
  const { path, partitionValues, size, deletionVector } = add;
  return {
    path,
    dataChange,
    deletionTimestamp: Date.now(),
    extendedFileMetadata: true,
    partitionValues,
    size,
    ...(deletionVector && { deletionVector }),
  };
}
