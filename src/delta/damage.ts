import { messageOf, Pg2DeltaError } from "../errors.js";
import type { Storage } from "../storage/storage.js";

const RESTORE = "Restore the file from a backup, or move the table's folder aside and sync again to rebuild it.";

export function damaged(storage: Storage, path: string, cause: unknown): Pg2DeltaError {
  if (cause instanceof Pg2DeltaError) return cause;
  return new Pg2DeltaError("DAMAGED_FILE", `${storage.location}/${path} is damaged: ${messageOf(cause)}`, {
    remedy: RESTORE,
    cause,
  });
}

export function missing(storage: Storage, path: string): Pg2DeltaError {
  return new Pg2DeltaError("DAMAGED_FILE", `${storage.location}/${path} is missing`, {
    remedy: `If this is an old version, vacuum has removed its files: read a newer one. Otherwise: ${RESTORE}`,
  });
}
