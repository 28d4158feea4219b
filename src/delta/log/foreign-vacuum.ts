/** Another engine's vacuum changes no rows, but delta-rs's full one deletes live deletion vectors. */
import type { Storage } from "../../storage/storage.js";
import type { Action, Add } from "./actions.js";
import { logPathsOf, pathInTable } from "./paths.js";

/** Engines commit `VACUUM START` and `VACUUM END`. Our own vacuum commits nothing. */
export function isVacuum(actions: Action[]): boolean {
  return actions.some(({ commitInfo }) => commitInfo?.operation?.startsWith("VACUUM"));
}

/** The first of these data files, or of their deletion vectors, that is gone. */
export async function firstMissing(storage: Storage, files: Add[]): Promise<string | undefined> {
  const unlisted = new Set(files.flatMap(logPathsOf).flatMap((logPath) => pathInTable(storage, logPath) ?? []));
  for await (const { path } of storage.list("", { recursive: true })) unlisted.delete(path);
  // A store may list a file under another name than it was given.
  for (const path of unlisted) if (!(await storage.stat(path))) return path;
  return undefined;
}
