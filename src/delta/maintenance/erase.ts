/**
 * Removes every trace of some rows from a table's folder. Commits and their statistics cannot be edited, so the log is
 * cut: it starts again at a checkpoint of a version without the rows, and all that the version does not need is deleted.
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#metadata-cleanup
 */
import { Bitmap } from "../../columnar/bitmap.js";
import { forEachLimited } from "../../concurrency.js";
import { hasCode, Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import type { Storage } from "../../storage/storage.js";
import { vectorLogPath } from "../deletion-vectors/deletion-vector.js";
import type { Action, Add } from "../log/actions.js";
import { writeCheckpoint } from "../log/checkpoint-writer.js";
import { checkpointPath, LAST_CHECKPOINT, LOG_FOLDER, listLog, readCommits } from "../log/files.js";
import { dataPath, pathInTable } from "../log/paths.js";
import { assertVacuumable, assertWritable } from "../log/protocol.js";
import { loadSnapshot, Snapshot } from "../log/snapshot.js";
import { DataFile } from "../read/data-file.js";
import type { Condition } from "../read/rows.js";
import { scanFile } from "../read/scan.js";
import { mayHold } from "../read/statistics.js";
import { layoutOf } from "../schema/layout.js";
import { sameValue, type Value } from "../schema/value.js";
import { Transaction } from "../transaction.js";
import { rewrite } from "../write/rewrite.js";
import { fold, isTableData, tableFiles } from "./vacuum.js";

/** The operation of the commit at which a cut log starts. */
const CUT_OPERATION = "ERASE";
const REQUESTS_AT_ONCE = 16;

/** Where the rows that meet some conditions are. */
export interface Traces {
  /** The live files that hold them, each with their positions. A deletion vector may hide them. */
  live: Map<Add, number[]>;
  /** Whether an older file holds them too, or `unknown` if the files that would tell are gone or unreadable. */
  past: "found" | "unknown" | "none";
}

/** Changes nothing. Reads only the conditions' columns, of the files that statistics do not rule out. */
export async function findTraces(
  storage: Storage,
  snapshot: Snapshot,
  conditions: Condition[],
  { signal }: Runtime = {},
): Promise<Traces> {
  const positionsIn = async (add: Add, nullMatches: boolean): Promise<number[]> => {
    signal?.throwIfAborted();
    if (!conditions.every(({ field, value }) => mayHold(snapshot, add, field, value))) return [];
    const matches = (cell: Value, value: Value): boolean => sameValue(cell, value) || (nullMatches && cell === null);
    const names = conditions.map(({ field }) => field.name);
    const positions: number[] = [];
    let first = 0;
    for await (const { rows, columns } of scanFile(storage, snapshot, add, names, { physical: true })) {
      for (let row = 0; row < rows; row++) {
        if (conditions.every(({ value }, column) => matches(columns[column][row], value))) positions.push(first + row);
      }
      first += rows;
    }
    return positions;
  };

  const live = new Map<Add, number[]>();
  for (const add of snapshot.files) {
    const positions = await positionsIn(add, false);
    if (positions.length > 0) live.set(add, positions);
  }
  const older = await olderFiles(storage, snapshot, conditions);
  let past: Traces["past"] = older.complete ? "none" : "unknown";
  for (const add of older.files) {
    try {
      // A file that lacks the column reads as null there, and may hold the rows under another name.
      if ((await positionsIn(add, true)).length > 0) return { live, past: "found" };
    } catch {
      signal?.throwIfAborted();
      past = "unknown";
    }
  }
  return { live, past };
}

/**
 * The data files that are not live: those that the log once added, and those that no commit names. Change files need no
 * look, since their rows were in data files. They are `complete` if nothing else in the log can hold a value.
 */
async function olderFiles(
  storage: Storage,
  snapshot: Snapshot,
  conditions: Condition[],
): Promise<{ files: Add[]; complete: boolean }> {
  const first = await firstLogVersion(storage);
  const files = new Map<string, Add>();
  const changeFiles = new Set<string>();
  const note = (add: Add): unknown => files.set(fold(pathInTable(storage, add.path) ?? add.path), add);
  const shape = ({ schemaString, partitionColumns }: Snapshot["metadata"]): string => {
    const { fields }: Snapshot["schema"] = JSON.parse(schemaString);
    const types = conditions.map(({ field }) => fields.find(({ name }) => name === field.name)?.type);
    return JSON.stringify([types, partitionColumns]);
  };
  // A reason can quote a key, from `--where` or from an error.
  const quotesValue = ({ commitInfo }: Action): boolean => {
    const { reason = "", predicate = "" } = commitInfo?.operationParameters ?? {};
    return conditions.some(({ value }) => `${reason}${predicate}`.includes(String(value)));
  };

  let complete = true;
  for await (const { version, actions } of readCommits(storage, first, snapshot.version)) {
    const isCut = actions?.some(({ commitInfo }) => commitInfo?.operation === CUT_OPERATION);
    if (!actions || (version === first && version > 0 && !isCut)) complete = false;
    if (version === first && isCut) for (const add of (await loadSnapshot(storage, version))?.files ?? []) note(add);
    // An erasure was interrupted before it had deleted the older log.
    if (version > first && isCut) complete = false;
    for (const action of actions ?? []) {
      if (action.add) note(action.add);
      if (action.cdc) changeFiles.add(fold(pathInTable(storage, action.cdc.path) ?? ""));
      if (quotesValue(action) || (action.metaData && shape(action.metaData) !== shape(snapshot.metadata)))
        complete = false;
    }
  }
  for (const { path, size, modified } of await tableFiles(storage, snapshot.metadata.partitionColumns)) {
    if (!path.endsWith(".parquet") || files.has(fold(path)) || changeFiles.has(fold(path))) continue;
    const logPath = path.split("/").map(encodeURIComponent).join("/");
    note({ path: logPath, size, modificationTime: modified, partitionValues: {}, dataChange: false });
  }
  if ((await strayFiles(storage)).length > 0) complete = false;
  for (const path of neededFiles(storage, snapshot)) files.delete(path);
  return { files: [...files.values()], complete };
}

export async function firstLogVersion(storage: Storage): Promise<number> {
  for await (const { version } of listLog(storage)) return version;
  return 0;
}

/** Commits a version whose files no longer hold the rows; none if they do not. `rows` counts those that were visible. */
export async function dropRows(
  storage: Storage,
  snapshot: Snapshot,
  { live }: Traces,
  options: Runtime & { fileSize?: number },
): Promise<{ snapshot: Snapshot; rows: number }> {
  assertWritable(snapshot);
  if (live.size === 0) return { snapshot, rows: 0 };
  const layout = layoutOf(snapshot, options.fileSize);
  const edits = [...live].map(([add, positions]) => ({
    file: new DataFile({ storage, snapshot, layout }, add),
    positions,
  }));
  let rows = 0;
  for (const { file, positions } of edits) {
    await file.open();
    rows += positions.filter((position) => !file.deleted.has(position)).length;
  }
  const transaction = new Transaction(storage, snapshot, { dataChange: rows > 0 });
  await transaction.write(async () => {
    for (const { file, positions } of edits) {
      options.signal?.throwIfAborted();
      const dropped = new Bitmap();
      for (const position of positions) if (!file.deleted.has(position)) dropped.add(position);
      await rewrite(transaction, layout, file, { dropped });
    }
  });
  const operation = { operation: "DELETE", operationMetrics: { numDeletedRows: String(rows) } };
  return { snapshot: await transaction.commit(operation, options), rows };
}

/**
 * Leaves one version, equal to `base`, and deletes the rest. `onCommit` is called before anything is deleted. The table
 * is readable at every step, and an interrupted cut is finished by making another.
 */
export async function cutHistory(
  storage: Storage,
  base: Snapshot,
  options: Runtime & { onCommit?: (snapshot: Snapshot) => Promise<void> },
): Promise<{ snapshot: Snapshot; deleted: number; unknownFiles: string[] }> {
  assertVacuumable(base);
  // Listed before the commit, whose metaData makes every writer that is at work by now fail. So none can commit a
  // listed file, or a copy of an old one.
  const found = (await tableFiles(storage, base.metadata.partitionColumns, { formerPartitions: true })).map(
    ({ path }) => path,
  );
  const strays = await strayFiles(storage);
  const transaction = new Transaction(storage, base, { dataChange: false });
  transaction.add({ metaData: base.metadata });
  const committed = await transaction.commit({ operation: CUT_OPERATION }, options);
  await options.onCommit?.(committed);

  // With no tombstones, whose paths and partition values can name a person too.
  const { version, protocol, metadata, transactions, domains, files } = committed;
  const state: Action[] = [
    { protocol },
    { metaData: metadata },
    ...Array.from(transactions.values(), (txn) => ({ txn })),
    ...Array.from(domains.values(), (domainMetadata) => ({ domainMetadata })),
    ...files.map((add) => ({ add })),
  ];
  await writeCheckpoint(storage, new Snapshot(version, [state]));
  const snapshot = await readBack(storage, committed);

  const log: string[] = [];
  for await (const file of listLog(storage)) {
    const otherCheckpoint = file.kind === "checkpoint" && file.path !== checkpointPath(version);
    if (file.version < version || (file.version === version && otherCheckpoint)) log.push(file.path);
  }
  const needed = neededFiles(storage, snapshot);
  const unneeded = found.filter((path) => !needed.has(fold(path)));
  const data = [...unneeded.filter(isTableData), ...strays];
  // Oldest first and one at a time, so that the log never has a gap.
  for (const path of log) {
    options.signal?.throwIfAborted();
    await storage.delete(path);
  }
  await forEachLimited(data, REQUESTS_AT_ONCE, async (path) => {
    options.signal?.throwIfAborted();
    await storage.delete(path);
  });
  await storage.removeEmptyFolders?.();
  return { snapshot, deleted: log.length + data.length, unknownFiles: unneeded.filter((path) => !isTableData(path)) };
}

/** The checkpoint is about to be the only record of the table, so it is read before anything is deleted. */
async function readBack(storage: Storage, committed: Snapshot): Promise<Snapshot> {
  const snapshot = await loadSnapshot(storage, committed.version).catch((error) => {
    if (!hasCode(error, "DAMAGED_FILE")) throw error;
  });
  if (snapshot?.checkpoint?.version === committed.version && snapshot.files.length === committed.files.length)
    return snapshot;
  throw new Pg2DeltaError("STORAGE_ERROR", `${storage.location}: the new checkpoint does not read back`, {
    remedy: "Nothing was deleted. Check the storage, and run the command again.",
  });
}

function neededFiles(storage: Storage, { files }: Snapshot): Set<string> {
  const paths = files.flatMap(({ path, deletionVector }) =>
    [path, (deletionVector && vectorLogPath(deletionVector)) ?? []].flat(),
  );
  return new Set(paths.map((path) => fold(dataPath(storage, path))));
}

/** In the log's folder, what is no version: a commit that a crash left half written, or another engine's sidecars. */
async function strayFiles(storage: Storage): Promise<string[]> {
  const paths: string[] = [];
  for await (const { path } of storage.list(LOG_FOLDER, { recursive: true })) {
    if (path !== LAST_CHECKPOINT && !/^[^/]+\/\d{20}\./.test(path)) paths.push(path);
  }
  return paths;
}
