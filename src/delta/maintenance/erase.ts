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
import type { Action, Add } from "../log/actions.js";
import { writeCheckpoint } from "../log/checkpoint-writer.js";
import { checkpointPath, LAST_CHECKPOINT, LOG_FOLDER, listLog } from "../log/files.js";
import { assertVacuumable, assertWritable } from "../log/protocol.js";
import { loadSnapshot, Snapshot } from "../log/snapshot.js";
import { DataFile } from "../read/data-file.js";
import { layoutOf } from "../schema/layout.js";
import { Transaction } from "../transaction.js";
import { rewrite } from "../write/rewrite.js";
import { ListedFiles } from "./listed-files.js";
import { type PublishOptions, publish } from "./publish.js";
import { isTableData, tableFiles } from "./vacuum.js";

/** The operation of the commit at which a cut log starts. */
export const CUT_OPERATION = "ERASE";
const REQUESTS_AT_ONCE = 16;

export async function firstLogVersion(storage: Storage): Promise<number> {
  for await (const { version } of listLog(storage)) return version;
  return 0;
}

/** Rewrites some files without the rows at these positions, or behind a vector. `rows` counts those that were visible. */
export async function dropRows(
  storage: Storage,
  snapshot: Snapshot,
  live: Map<Add, number[]>,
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
  options: PublishOptions & { onCommit?: (snapshot: Snapshot) => Promise<void> },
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
  // While the old log is there, an erasure that stops here is found to be unfinished.
  await publish(storage, committed, { ...options, mode: "purge" });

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
  const listed = new ListedFiles(storage, found);
  for (const add of snapshot.files) listed.mark(add, "needed");
  const unneeded = found.filter((_, index) => !listed.mayBeNeeded(index));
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

/** In the log's folder, what is no version: a commit that a crash left half written, or another engine's sidecars. */
export async function strayFiles(storage: Storage): Promise<string[]> {
  const paths: string[] = [];
  for await (const { path } of storage.list(LOG_FOLDER, { recursive: true })) {
    if (path !== LAST_CHECKPOINT && !/^[^/]+\/\d{20}\./.test(path)) paths.push(path);
  }
  return paths;
}
