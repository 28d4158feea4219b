import { Pg2DeltaError } from "../../errors.js";
import type { Entry, Storage } from "../../storage/storage.js";
import { DAY } from "../../units.js";
import type { Remove } from "../log/actions.js";
import { LOG_FOLDER, listLog, readCommits } from "../log/files.js";
import { decodePath } from "../log/paths.js";
import { tombstoneRetention } from "../log/properties.js";
import { assertVacuumable } from "../log/protocol.js";
import { loadSnapshot, type Snapshot } from "../log/snapshot.js";
import { wasEverIceberg } from "../schema/field-ids.js";
import { ListedFiles } from "./listed-files.js";
import type { PublishOptions } from "./publish.js";

export interface VacuumResult {
  /** Relative to the table's folder. */
  files: string[];
  bytes: number;
}

/** However short the retention, a file that the log does not know may belong to a commit still on its way. */
const UNCOMMITTED_GRACE = DAY;
const DELETE_AT_ONCE = 16;

/** Deletes the files that no version of the last `retainMs` needs. */
export async function vacuum(
  storage: Storage,
  snapshot: Snapshot,
  { retainMs, dryRun = false }: { retainMs: number; dryRun?: boolean },
  runtime: PublishOptions = {},
): Promise<VacuumResult> {
  if (!(retainMs >= 0)) {
    throw new Pg2DeltaError("USAGE", `cannot retain files for ${retainMs} ms`, { remedy: "Give 0 or more." });
  }
  const now = Date.now();
  const cutoff = now - retainMs;
  const found = await tableFiles(storage, snapshot.metadata.partitionColumns);
  // The log is read after the listing, so that a file committed or restored meanwhile is known to be live.
  const latest = (await loadSnapshot(storage)) ?? snapshot;
  assertVacuumable(latest);
  const files = new ListedFiles(
    storage,
    found.map(({ path }) => path),
  );
  for (const add of latest.files) files.mark(add, "needed");
  const complete = await forEachRemoval(storage, latest, cutoff, now, (remove) => {
    if (remove.deletionTimestamp !== undefined)
      files.mark(remove, remove.deletionTimestamp > cutoff ? "needed" : "expired");
  });
  const abandoned = (file: Entry): boolean =>
    complete && file.modified < Math.min(cutoff, now - UNCOMMITTED_GRACE) && isTableData(file.path);
  const obsolete = found.filter(
    (file, index) => !files.mayBeNeeded(index) && (files.isExpired(index) || abandoned(file)),
  );
  const expiry = { cutoff, doomed: obsolete.map(({ path }) => path), dryRun };
  const expired = wasEverIceberg(latest.metadata)
    ? await (await import("../iceberg/expire.js")).expireIceberg(storage, latest, expiry, runtime)
    : [];

  for (let at = 0; !dryRun && at < obsolete.length; at += DELETE_AT_ONCE) {
    runtime.signal?.throwIfAborted();
    await Promise.all(obsolete.slice(at, at + DELETE_AT_ONCE).map((file) => storage.delete(file.path)));
  }
  const deleted = obsolete.concat(expired);
  return { files: deleted.map((file) => file.path).sort(), bytes: deleted.reduce((sum, file) => sum + file.size, 0) };
}

/** A file that the log does not mention is deleted only if a writer could have left it: notes and exports stay. */
export function isTableData(path: string): boolean {
  return /(?:\.parquet|(?:^|\/)deletion_vector_[^/]*\.bin)$/.test(path);
}

/** Every file under the table, except its log, hidden names and tables nested in it. A partition's name may look hidden. */
export async function tableFiles(
  storage: Storage,
  partitionColumns: string[],
  { formerPartitions = false } = {},
): Promise<Entry[]> {
  const visible = (name: string): boolean =>
    !/^[_.]/.test(name) ||
    name === "_change_data" ||
    (formerPartitions && name.includes("=")) ||
    partitionColumns.some((column) => decodePath(name).startsWith(`${column}=`));
  const files: Entry[] = [];
  for await (const file of storage.list("")) files.push(file);
  for (const folder of (await storage.folders()).filter(visible)) {
    for await (const file of storage.list(folder, { recursive: true })) files.push(file);
  }
  const logs = files.filter(({ path }) => path.includes(`/${LOG_FOLDER}/`));
  const nested = [...new Set(logs.map(({ path }) => path.slice(0, path.indexOf(`/${LOG_FOLDER}/`) + 1)))];
  return files.filter(({ path }) => path.split("/").every(visible) && !nested.some((root) => path.startsWith(root)));
}

/** Visits the removals that the log knows of. Returns whether those after `cutoff` are sure to be all among them. */
async function forEachRemoval(
  storage: Storage,
  snapshot: Snapshot,
  cutoff: number,
  now: number,
  visit: (remove: Remove) => void,
): Promise<boolean> {
  for (const remove of snapshot.removed.values()) visit(remove);
  if (!snapshot.checkpoint) return true;
  const { readTombstones } = await import("../log/checkpoint-reader.js");
  for await (const tombstones of readTombstones(storage, snapshot.checkpoint))
    for (const remove of tombstones) visit(remove);
  if (now - cutoff <= tombstoneRetention(snapshot.metadata)) return true;

  // The checkpoint's tombstones do not go back as far as the cutoff, but the commits may.
  let first = snapshot.checkpoint.version + 1;
  let complete = false;
  for await (const { kind, version, modified } of listLog(storage)) {
    if (kind !== "commit") continue;
    complete ||= version === 0 || modified <= cutoff;
    if (modified <= cutoff) continue;
    first = version;
    break;
  }
  for await (const { actions } of readCommits(storage, first, snapshot.checkpoint.version)) {
    complete &&= actions !== undefined;
    for (const { remove } of actions ?? []) if (remove) visit(remove);
  }
  return complete;
}
