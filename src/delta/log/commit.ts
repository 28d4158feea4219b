import { randomUUID } from "node:crypto";
import { messageOf, Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import type { Storage } from "../../storage/storage.js";
import { type Action, type CommitInfo, ENGINE } from "./actions.js";
import { cleanLog } from "./cleanup.js";
import { withoutExcluded } from "./excluded-statistics.js";
import { commitPath, encodeCommit, listLog, readCommit } from "./files.js";
import { firstMissing, isVacuum } from "./foreign-vacuum.js";
import { decodePath } from "./paths.js";
import { checkpointInterval } from "./properties.js";
import { Snapshot } from "./snapshot.js";
import { relistedBy } from "./statistics-columns.js";

export interface Operation {
  operation: string;
  operationParameters?: Record<string, string>;
  operationMetrics?: Record<string, string>;
}

export type CommitResult = { outcome: "committed"; snapshot: Snapshot; txnId: string } | { outcome: "conflict" };

/**
 * Makes `actions` the version after `base`, or creates the table. The data files must be durable already.
 * After "conflict" they may be deleted; after an error they may not, because the commit may yet have landed.
 */
export async function commit(
  storage: Storage,
  base: Snapshot | undefined,
  actions: Action[],
  info: Operation,
  runtime: Runtime = {},
): Promise<CommitResult> {
  const txnId = randomUUID();
  const metadata = actions.findLast(({ metaData }) => metaData)?.metaData ?? base?.metadata;
  const forLog = metadata && withoutExcluded(metadata);
  const logged = actions.map((action) => (action.add && forLog ? { add: forLog(action.add) } : action));
  for (let previous = base; ; ) {
    const commitInfo: CommitInfo = {
      timestamp: Date.now(),
      ...info,
      operationParameters: info.operationParameters ?? {},
      readVersion: base?.version,
      engineInfo: ENGINE,
      txnId,
    };
    const applied = (lines: Action[]): Snapshot => (previous ? previous.apply(lines) : new Snapshot(0, [lines]));
    let lines = [{ commitInfo }, ...logged];
    // Built first, so that actions which leave an invalid table never reach the log.
    let snapshot = applied(lines);
    const metaData = relistedBy(logged, snapshot);
    if (metaData) {
      lines = [{ commitInfo }, { metaData }, ...logged.filter((action) => !action.metaData)];
      snapshot = applied(lines);
    }
    if (await nextVersionIsStale(storage, previous)) return { outcome: "conflict" };
    const winner = await putVersion(storage, snapshot.version, lines, txnId);
    if (!winner) return { outcome: "committed", snapshot: await checkpointIfDue(storage, snapshot, runtime), txnId };
    if (!previous || changesRows(winner, previous) || conflicts(actions, winner)) return { outcome: "conflict" };
    if (isVacuum(winner) && (await firstMissing(storage, snapshot.files))) return { outcome: "conflict" };
    runtime.logger?.debug(`${storage.location}: another writer rearranged files in version ${snapshot.version}`);
    previous = previous.apply(winner);
  }
}

/** Whether the next version is free only because clean-up removed it, or the table itself is gone. */
async function nextVersionIsStale(storage: Storage, base: Snapshot | undefined): Promise<boolean> {
  // Clean-up goes from the oldest on, so while this commit is there, no later one has been removed.
  if (base && (await storage.stat(commitPath(base.version)))) return false;
  let found = false;
  for await (const file of listLog(storage, base?.version)) {
    if (file.kind === "other") continue;
    if (file.version !== base?.version) return true;
    found = true;
  }
  return base !== undefined && !found;
}

/** Tries to write a version. Gives the other writer's actions if it was taken, and nothing if it is now ours. */
async function putVersion(
  storage: Storage,
  version: number,
  actions: Action[],
  id: string,
): Promise<Action[] | undefined> {
  let failure: unknown;
  try {
    if (await storage.putIfAbsent(commitPath(version), encodeCommit(actions))) return undefined;
  } catch (error) {
    failure = error;
  }
  // The answer may have been lost, or a retry may have run into its own first attempt.
  const written = await readCommit(storage, version).catch((error) => Promise.reject(failure ?? error));
  if (!written) throw failure ?? vanished(storage, version);
  return written.some((action) => action.commitInfo?.txnId === id) ? undefined : written;
}

function vanished(storage: Storage, version: number): Pg2DeltaError {
  const path = `${storage.location}/${commitPath(version)}`;
  return new Pg2DeltaError("STORAGE_ERROR", `${path} exists, according to the storage, but cannot be read`, {
    remedy: "Run again; if it repeats, check that the storage shows a file as soon as it is written.",
  });
}

/** Whether a commit to this table may have changed its rows, and not only rearranged them. */
export function changesRows(actions: Action[], { protocol }: Snapshot): boolean {
  if (actions.some(({ add, remove }) => (add ?? remove)?.dataChange)) return true;
  // The compaction of delta-rs 1.5 omits a file's deletion vector from its remove action: the file stays live, and its rows are doubled.
  return (
    Boolean(protocol.readerFeatures?.includes("deletionVectors")) &&
    actions.some(({ remove }) => remove && !remove.deletionVector) &&
    !actions.some(({ commitInfo }) => commitInfo?.engineInfo === ENGINE)
  );
}

function conflicts(ours: Action[], theirs: Action[]): boolean {
  const removed = new Set(ours.flatMap(({ remove }) => (remove ? [decodePath(remove.path)] : [])));
  const applications = new Set(ours.flatMap(({ txn }) => (txn ? [txn.appId] : [])));
  return theirs.some(({ protocol, metaData, txn, add, remove }) => {
    const file = add ?? remove;
    if (file) return removed.has(decodePath(file.path));
    return Boolean(protocol || metaData || (txn && applications.has(txn.appId)));
  });
}

/** Checkpoints and cleans the log when due. The commit stands whatever happens here, and the next one tries again. */
async function checkpointIfDue(storage: Storage, snapshot: Snapshot, runtime: Runtime): Promise<Snapshot> {
  const { version = 0, tombstones = 0 } = snapshot.checkpoint ?? {};
  if (snapshot.version - version < checkpointInterval(snapshot.metadata, tombstones)) return snapshot;
  let current = snapshot;
  try {
    const { writeCheckpoint } = await import("./checkpoint-writer.js");
    current = new Snapshot(snapshot.version, [], snapshot, await writeCheckpoint(storage, snapshot));
    await cleanLog(storage, current);
  } catch (error) {
    const step = current === snapshot ? "writing its checkpoint" : "cleaning the log";
    runtime.logger?.warn(`version ${snapshot.version} is committed, but ${step} failed: ${messageOf(error)}`);
  }
  return current;
}
