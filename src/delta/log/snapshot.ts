/**
 * The transaction log: its actions, commits and checkpoints. Replaying them gives a snapshot, the table at one version.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#action-reconciliation
 */

import { hasCode, Pg2DeltaError } from "../../errors.js";
import type { Storage } from "../../storage/storage.js";
import {
  type Action,
  type Add,
  type DomainMetadata,
  ENGINE,
  type Metadata,
  type Protocol,
  type Remove,
  type Txn,
} from "./actions.js";
import { damaged, missing } from "./damage.js";
import {
  type Checkpoint,
  checkpointPath,
  commitPath,
  completeCheckpoints,
  LOG_FOLDER,
  type LogFile,
  lastCheckpointVersion,
  listLog,
  readCommits,
} from "./files.js";
import { fileKey } from "./paths.js";
import { assertReadable } from "./protocol.js";
import type { StructType } from "./schema.js";

/** How many commits must be absent in a row to mark the log's end. */
const LOOKAHEAD = 10;

/** A table at one version. Never changes. */
export class Snapshot {
  readonly version: number;
  readonly protocol: Protocol;
  readonly metadata: Metadata;
  readonly schema: StructType;
  /** The live files. */
  readonly files: Add[];
  /** By application id. */
  readonly transactions: Map<string, Txn>;
  readonly domains: Map<string, DomainMetadata>;
  /** Where replay began. Its tombstones are many and rarely needed, so they stay on storage. */
  readonly checkpoint: Checkpoint | undefined;
  /** The tombstones since `checkpoint`, by file key. */
  readonly removed: Map<string, Remove>;
  /** Whether another engine has added files since `checkpoint`. Unlike us, it may have restored a removed one. */
  readonly hasForeignAdds: boolean;

  /** The state after `commits`, each a list of actions, on top of `base`. A `checkpoint` holds the first list. */
  constructor(version: number, commits: Action[][], base?: Snapshot, checkpoint?: Checkpoint) {
    let { protocol, metadata }: Partial<Snapshot> = base ?? {};
    const files = new Map(base?.files.map((add) => [fileKey(add), add]));
    this.version = version;
    this.transactions = new Map(base?.transactions);
    this.domains = new Map(base?.domains);
    this.checkpoint = checkpoint ?? base?.checkpoint;
    this.removed = new Map(checkpoint ? [] : base?.removed);
    this.hasForeignAdds = checkpoint
      ? commits.slice(1).some(isForeignAdd)
      : Boolean(base?.hasForeignAdds) || commits.some(isForeignAdd);
    for (const actions of commits) {
      for (const { remove } of actions) {
        if (!remove) continue;
        files.delete(fileKey(remove));
        this.removed.set(fileKey(remove), remove);
      }
      for (const action of actions) {
        const { add, txn, domainMetadata: domain } = action;
        protocol = action.protocol ?? protocol;
        metadata = action.metaData ?? metadata;
        if (add) files.set(fileKey(add), add);
        if (txn) this.transactions.set(txn.appId, txn);
        if (domain?.removed) this.domains.delete(domain.domain);
        else if (domain) this.domains.set(domain.domain, domain);
      }
    }
    if (!protocol || !metadata) throw new Error(`it has no ${protocol ? "metaData" : "protocol"} action`);
    this.protocol = protocol;
    this.metadata = { ...metadata, configuration: metadata.configuration ?? {} };
    this.schema = metadata === base?.metadata ? base.schema : JSON.parse(metadata.schemaString);
    this.files = [...files.values()];
  }

  /** Files that are in no log yet, as something to merge into. Committing on top of it would make version 0. */
  static uncommitted(actions: Action[]): Snapshot {
    return new Snapshot(-1, [actions]);
  }

  /** The next version. */
  apply(actions: Action[]): Snapshot {
    return new Snapshot(this.version + 1, [actions], this);
  }
}

function isForeignAdd(actions: Action[]): boolean {
  return actions.some(({ add }) => add) && !actions.some(({ commitInfo }) => commitInfo?.engineInfo === ENGINE);
}

/** The table at `version`, by default its latest; undefined when there is no table. */
export async function loadSnapshot(storage: Storage, version?: number): Promise<Snapshot | undefined> {
  const snapshot = (await loadFromHint(storage, version)) ?? (await loadFromListing(storage, version));
  if (snapshot) assertReadable(snapshot);
  return snapshot;
}

/**
 * The usual way, whose cost does not grow with the log: `_last_checkpoint`, that checkpoint, and the commits after it,
 * asked for by name, since a disk can only list a whole folder. Undefined at anything unusual.
 */
async function loadFromHint(storage: Storage, wanted?: number): Promise<Snapshot | undefined> {
  const start = await lastCheckpointVersion(storage);
  if (start === undefined || (wanted !== undefined && wanted < start)) return undefined;
  const state = readState(storage, { version: start, paths: [checkpointPath(start)] });
  // It is read alongside the commits, and may turn out not to be needed.
  state.catch(() => {});
  const commits: Action[][] = [];
  const last = wanted ?? Number.POSITIVE_INFINITY;
  let asked = start;
  for (;;) {
    const needed = Math.min(start + commits.length + LOOKAHEAD, last);
    if (asked >= needed) break;
    // The first request is for the usual interval and the gap after it. If none was missing, the interval is long.
    const until = Math.min(
      Math.max(needed, asked === start + commits.length ? asked + 2 * LOOKAHEAD + commits.length : 0),
      last,
    );
    for await (const { version, actions } of readCommits(storage, asked + 1, until)) {
      if (!actions) continue;
      if (version !== start + commits.length + 1) return undefined;
      commits.push(actions);
    }
    asked = until;
  }
  const version = start + commits.length;
  if (version !== (wanted ?? version)) return undefined;
  // Clean-up keeps a checkpoint's own commit. Without it, the hint may name a version that was cleaned up.
  if (commits.length === 0 && !(await storage.stat(commitPath(start)))) return undefined;
  return replay(storage, version, commits, state).catch((error) => {
    if (hasCode(error, "DAMAGED_FILE")) return undefined;
    throw error;
  });
}

async function loadFromListing(storage: Storage, wanted?: number): Promise<Snapshot | undefined> {
  const files: LogFile[] = [];
  for await (const file of listLog(storage)) if (file.kind !== "other") files.push(file);
  if (files.length === 0) return undefined;
  const checkpoints = completeCheckpoints(files);
  const present = new Set(files.filter((file) => file.kind === "commit").map((file) => file.version));
  const latest = files[files.length - 1].version;
  const earliest = present.has(0) ? 0 : checkpoints[0]?.version;
  const version = wanted ?? latest;
  if (earliest !== undefined && !(Number.isInteger(version) && version >= earliest && version <= latest)) {
    throw new Pg2DeltaError("NOT_FOUND", `${storage.location} has no version ${version}`, {
      remedy: `Choose a version from ${earliest} to ${latest}.`,
    });
  }

  // A checkpoint only repeats the commits, so a damaged one is skipped while an older start remains.
  let failure: Pg2DeltaError | undefined;
  for (const checkpoint of [...checkpoints.filter((each) => each.version <= version).reverse(), undefined]) {
    const commits: Action[][] = [];
    for await (const next of readCommits(storage, (checkpoint?.version ?? -1) + 1, version)) {
      if (!next.actions) throw failure ?? missing(storage, commitPath(next.version));
      commits.push(next.actions);
    }
    try {
      return await replay(storage, version, commits, checkpoint && readState(storage, checkpoint));
    } catch (error) {
      if (!hasCode(error, "DAMAGED_FILE")) throw error;
      failure ??= error;
    }
  }
  throw failure;
}

type CheckpointState = Promise<{ checkpoint: Checkpoint; actions: Action[] }>;

async function readState(storage: Storage, checkpoint: Checkpoint): CheckpointState {
  const { actions, tombstones } = await (await import("./checkpoint-reader.js")).readCheckpoint(storage, checkpoint);
  return { checkpoint: { ...checkpoint, tombstones }, actions };
}

async function replay(
  storage: Storage,
  version: number,
  commits: Action[][],
  start?: CheckpointState,
): Promise<Snapshot> {
  const { checkpoint, actions = [] } = (await start) ?? {};
  try {
    return new Snapshot(version, [actions, ...commits], undefined, checkpoint);
  } catch (error) {
    throw damaged(storage, LOG_FOLDER, error);
  }
}
