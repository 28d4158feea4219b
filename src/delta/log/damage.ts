import { messageOf, Pg2DeltaError } from "../../errors.js";
import type { Storage } from "../../storage/storage.js";

/** Data files can be written again from the source. Nothing can replace a part of the log. */
function remedyFor(path: string): string {
  return path.startsWith("_delta_log")
    ? "Restore the file from a backup. Or move the table's folder aside and sync again, which loses its old versions."
    : "Run `pg2delta sync --full --table NAME`, which writes its rows again, and keeps only those that the source has.";
}

export function damaged(storage: Storage, path: string, cause: unknown): Pg2DeltaError {
  if (cause instanceof Pg2DeltaError) return cause;
  return new Pg2DeltaError("DAMAGED_FILE", `${storage.location}/${path} is damaged: ${messageOf(cause)}`, {
    remedy: remedyFor(path),
    cause,
  });
}

export function missing(storage: Storage, path: string): Pg2DeltaError {
  return new Pg2DeltaError("DAMAGED_FILE", `${storage.location}/${path} is missing`, {
    remedy: `If this is an old version, vacuum has removed its files: read a newer one. Otherwise: ${remedyFor(path)}`,
  });
}
