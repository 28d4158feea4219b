import { posix } from "node:path";
import { Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import type { Entry, Storage } from "../../storage/storage.js";
import { DAY } from "../../units.js";
import { vectorLogPath } from "../deletion-vectors/deletion-vector.js";
import type { Add, Remove } from "../log/actions.js";
import { LOG_FOLDER, listLog, readCommits } from "../log/files.js";
import { decodePath, pathInTable } from "../log/paths.js";
import { tombstoneRetention } from "../log/properties.js";
import { assertVacuumable } from "../log/protocol.js";
import { loadSnapshot, type Snapshot } from "../log/snapshot.js";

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
  runtime: Runtime = {},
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
  const { removals, complete } = await removalsSince(storage, latest, cutoff, now);

  const needed = new FileSet(storage, latest.files);
  const expired = new FileSet(storage, []);
  for (const remove of removals) {
    if (remove.deletionTimestamp !== undefined) (remove.deletionTimestamp > cutoff ? needed : expired).add(remove);
  }
  const abandoned = (file: Entry): boolean =>
    complete && file.modified < Math.min(cutoff, now - UNCOMMITTED_GRACE) && isTableData(file.path);
  const obsolete = found.filter((file) => !needed.mayHave(file.path) && (expired.has(file.path) || abandoned(file)));

  for (let at = 0; !dryRun && at < obsolete.length; at += DELETE_AT_ONCE) {
    runtime.signal?.throwIfAborted();
    await Promise.all(obsolete.slice(at, at + DELETE_AT_ONCE).map((file) => storage.delete(file.path)));
  }
  return { files: obsolete.map((file) => file.path).sort(), bytes: obsolete.reduce((sum, file) => sum + file.size, 0) };
}

/** The data files and deletion vectors that some actions refer to. */
class FileSet {
  readonly #storage: Storage;
  readonly #paths = new Set<string>();
  readonly #folded = new Set<string>();

  constructor(storage: Storage, actions: Add[]) {
    this.#storage = storage;
    for (const action of actions) this.add(action);
  }

  add({ path, deletionVector }: Add | Remove): void {
    for (const logPath of [path, deletionVector && vectorLogPath(deletionVector)]) {
      if (!logPath) continue;
      const inside = pathInTable(this.#storage, logPath);
      if (inside) this.#paths.add(inside);
      // An absolute path may reach this very folder by another way, through a link or a mount.
      this.#folded.add(fold(inside ?? posix.basename(decodePath(logPath))));
    }
  }

  has(path: string): boolean {
    return this.#paths.has(path);
  }

  /** As `has`, but true in any doubt. */
  mayHave(path: string): boolean {
    return this.#folded.has(fold(path)) || this.#folded.has(fold(posix.basename(path)));
  }
}

/** Some disks ignore case, or list accents in another form than they were given. */
function fold(path: string): string {
  return path.normalize().toLowerCase();
}

/** A file that the log does not mention is deleted only if a writer could have left it: notes and exports stay. */
function isTableData(path: string): boolean {
  return /(?:\.parquet|(?:^|\/)deletion_vector_[^/]*\.bin)$/.test(path);
}

/** Every file under the table, except its log, hidden names and tables nested in it. */
async function tableFiles(storage: Storage, partitionColumns: string[]): Promise<Entry[]> {
  const visible = (name: string): boolean =>
    !/^[_.]/.test(name) ||
    name === "_change_data" ||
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

/** The removals that the log knows of, and whether those after `cutoff` are sure to be all among them. */
async function removalsSince(
  storage: Storage,
  snapshot: Snapshot,
  cutoff: number,
  now: number,
): Promise<{ removals: Remove[]; complete: boolean }> {
  if (!snapshot.checkpoint) return { removals: [...snapshot.removed.values()], complete: true };
  const removals = await (await import("../log/checkpoint-reader.js")).readTombstones(storage, snapshot);
  if (now - cutoff <= tombstoneRetention(snapshot.metadata)) return { removals, complete: true };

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
    for (const { remove } of actions ?? []) if (remove) removals.push(remove);
  }
  return { removals, complete };
}
