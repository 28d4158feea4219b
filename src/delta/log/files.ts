import type { Entry, Storage } from "../../storage/storage.js";
import type { Action } from "./actions.js";
import { damaged } from "./damage.js";

export const LOG_FOLDER = "_delta_log";
export const LAST_CHECKPOINT = `${LOG_FOLDER}/_last_checkpoint`;

const READ_AT_ONCE = 32;

/** The files that together hold a table's state at one version. */
export interface Checkpoint {
  version: number;
  paths: string[];
  /** How many tombstones it holds, once it has been read. */
  tombstones?: number;
}

export interface LogFile extends Entry {
  version: number;
  kind: "commit" | "checkpoint" | "other";
  /** How many files make up this checkpoint. */
  parts: number;
}

function versionPrefix(version: number): string {
  return `${LOG_FOLDER}/${String(version).padStart(20, "0")}`;
}

export function commitPath(version: number): string {
  return `${versionPrefix(version)}.json`;
}

export function checkpointPath(version: number): string {
  return `${versionPrefix(version)}.checkpoint.parquet`;
}

/** Whether a file of a table is written once: a commit, a checkpoint, a data file or a deletion vector. */
export function isImmutable(path: string): boolean {
  return /(?:\.parquet|\.bin|^_delta_log\/\d{20}\.json)$/.test(path);
}

/** The actions of one version; undefined if the log does not hold it. */
export async function readCommit(storage: Storage, version: number): Promise<Action[] | undefined> {
  return readActions(storage, commitPath(version));
}

/** The versions from `first` to `last`, in order, fetched several at a time. */
export async function* readCommits(
  storage: Storage,
  first: number,
  last: number,
): AsyncIterable<{ version: number; actions: Action[] | undefined }> {
  for (let next = first; next <= last; next += READ_AT_ONCE) {
    const versions = Array.from({ length: Math.min(READ_AT_ONCE, last - next + 1) }, (_, at) => next + at);
    yield* await Promise.all(
      versions.map(async (version) => ({ version, actions: await readCommit(storage, version) })),
    );
  }
}

/** Reads a file of one JSON action a line. */
export async function readActions(storage: Storage, path: string): Promise<Action[] | undefined> {
  const bytes = await storage.read(path);
  if (!bytes) return undefined;
  try {
    const actions = Array.from(linesOf(bytes), parseAction);
    if (actions.length === 0) throw new Error("it is empty");
    return actions;
  } catch (error) {
    throw damaged(storage, path, error);
  }
}

/** Without the blank ones. A commit of very many files is never made into one string, here or in `encodeCommit`. */
function* linesOf(bytes: Buffer): Generator<string> {
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    end = bytes.indexOf("\n", start) + 1 || bytes.length;
    const line = bytes.toString("utf8", start, end);
    if (line.trim() !== "") yield line;
  }
}

function parseAction(line: string): Action {
  const action = JSON.parse(line);
  // Some writers store an absent field as null.
  dropNulls(action);
  for (const body of Object.values(action)) dropNulls(body as Record<string, unknown>);
  if (action.add?.deletionVector) dropNulls(action.add.deletionVector);
  if (action.remove?.deletionVector) dropNulls(action.remove.deletionVector);
  // JSON.parse rounds an int64. Quotes within strings are escaped, so only the real key can match.
  if (action.txn) action.txn.version = BigInt(/[{,]\s*"version"\s*:\s*(-?\d+)/.exec(line)?.[1] ?? action.txn.version);
  return action;
}

function dropNulls(fields: Record<string, unknown>): void {
  for (const name in fields) if (fields[name] === null) delete fields[name];
}

export function encodeCommit(actions: Action[]): Buffer {
  return Buffer.concat(actions.map((action) => Buffer.from(`${encodeAction(action)}\n`)));
}

function encodeAction(action: Action): string {
  if (!action.txn) return JSON.stringify(action);
  const { version, ...rest } = action.txn;
  return `{"txn":${JSON.stringify(rest).slice(0, -1)},"version":${version}}}`;
}

/** The log's numbered files from a version on, oldest first. */
export async function* listLog(storage: Storage, from = 0): AsyncIterable<LogFile> {
  for await (const entry of storage.list(LOG_FOLDER, { after: versionPrefix(from) })) {
    const [, digits, suffix] = /\/(\d{20})\.(.+)$/.exec(entry.path) ?? [];
    if (!digits) continue;
    const checkpoint = /^checkpoint\.(?:parquet|\d{10}\.(\d{10})\.parquet|[\w-]{36}\.(?:json|parquet))$/.exec(suffix);
    const kind = suffix === "json" ? "commit" : checkpoint && entry.size > 0 ? "checkpoint" : "other";
    yield { ...entry, version: Number(digits), kind, parts: Number(checkpoint?.[1] ?? 1) };
  }
}

/** The checkpoints that have all their parts, oldest first. */
export function completeCheckpoints(files: LogFile[]): Checkpoint[] {
  const begun = new Map<string, string[]>();
  const complete: Checkpoint[] = [];
  for (const { kind, version, parts, path } of files) {
    if (kind !== "checkpoint") continue;
    const key = parts === 1 ? path : `${version}/${parts}`;
    const paths = [...(begun.get(key) ?? []), path];
    begun.set(key, paths);
    if (paths.length === parts) complete.push({ version, paths });
  }
  return complete;
}

/** The version that `_last_checkpoint` names. It is only a hint: it may be stale, half written or absent. */
export async function lastCheckpointVersion(storage: Storage): Promise<number | undefined> {
  const bytes = await storage.read(LAST_CHECKPOINT);
  try {
    const version = bytes && JSON.parse(bytes.toString()).version;
    return Number.isSafeInteger(version) && version >= 0 ? version : undefined;
  } catch {
    return undefined;
  }
}
