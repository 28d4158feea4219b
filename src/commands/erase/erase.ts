/** `erase` removes every trace of one row from a lake table and from the pipeline's records; see docs/personal-data.md. */

import type { Config } from "../../config/schema.js";
import { loadSnapshot, type Snapshot } from "../../delta/log/snapshot.js";
import { cutHistory, dropRows, firstLogVersion } from "../../delta/maintenance/erase.js";
import { findTraces } from "../../delta/maintenance/traces.js";
import { ICEBERG_FOLDER } from "../../delta/schema/field-ids.js";
import { currentRows } from "../../delta/schema/keep.js";
import { FILE_SUFFIX } from "../../delta/schema/layout.js";
import { interruptible, Pg2DeltaError } from "../../errors.js";
import { Pipeline } from "../../pipeline/pipeline.js";
import { SyncError, type TableReport } from "../../pipeline/report.js";
import type { PipelineOptions } from "../../pipeline/session.js";
import { removeFiles } from "../../storage/remove.js";
import type { Context } from "../../tables/context.js";
import { publishing } from "../../tables/publishing.js";
import { listSome } from "../../units.js";
import { sync } from "../sync.js";
import { parseKey } from "./key.js";
import { forgetRecords } from "./records.js";
import { type Search, search } from "./search.js";

export interface EraseOptions extends PipelineOptions {
  table: string;
  /** The key's value, or its values in order, as text; or `column=value` for each. */
  key: string | string[];
  /** The key's columns that are null in this row. `key` has the others. */
  nullColumns?: string[];
  /** Report what would be done, and change nothing. */
  dryRun?: boolean;
  /** Told what will be done before anything is; it may throw to prevent that. */
  beforeErase?: (plan: EraseReport) => Promise<void>;
}

/** It does not repeat the key, since reports end up in logs. */
export interface EraseReport {
  table: string;
  dry_run: boolean;
  /** Whether the table's files hold the row. `unknown`: not those that remain, but the log or a first load may. */
  found: "yes" | "unknown" | "no";
  /** The versions that can no longer be read afterwards; null if the history stays. */
  unreadable_versions: { first: number; last: number } | null;
  /** The table's version afterwards; null if it has none yet. */
  version: number | null;
  /** Of the latest version, past rows under `keep` included. */
  rows_removed: number;
  files_rewritten: number;
  files_deleted: number;
  /** The other lake tables that read one of the same source tables, and so may hold the same data. */
  related_tables: string[];
  /** Those of them that have left the configuration, so that no sync deletes the row there. */
  unsynced_tables: string[];
}

const FOUND = { rows: "yes", quoted: "unknown", unknown: "unknown", nothing: "no" } as const;

/** After a crash or any failure, call it again. */
export function erase(config: Config, options: EraseOptions): Promise<EraseReport> {
  const { table, key, nullColumns = [], dryRun = false, beforeErase, ...runtime } = options;
  return interruptible(runtime.signal, async () => {
    // Asked with no lock and no connection, so that a watch goes on while a person reads the question.
    const planned = await Pipeline.inspect(config, { ...runtime, lock: false }, (context) =>
      search(context, table, (it) => parseKey(it, [key].flat(), nullColumns)),
    );
    const plan = { ...(await reportOf(planned)), dry_run: dryRun };
    if (dryRun) return plan;
    await beforeErase?.(plan);

    // The source lacked the row before this sync began, so the sync deletes it with the rest of its transaction.
    const { tables } = await sync(config, runtime).catch((error) => {
      if (!(error instanceof SyncError)) throw error;
      runtime.logger?.warn(`the sync before the erasure failed: ${error.message}`);
      return error.report;
    });
    return Pipeline.inspect(config, { ...runtime, lock: true }, (context) => eraseAfterSync(context, planned, tables));
  });
}

async function reportOf({ name, lake, snapshot, traces, related, unsynced }: Search): Promise<EraseReport> {
  const cuts = snapshot && traces.found !== "nothing";
  return {
    table: name,
    dry_run: false,
    found: FOUND[traces.found],
    unreadable_versions: cuts ? { first: await firstLogVersion(lake.storage), last: snapshot.version } : null,
    version: snapshot?.version ?? null,
    rows_removed: 0,
    files_rewritten: traces.live.size,
    files_deleted: 0,
    related_tables: related,
    unsynced_tables: unsynced,
  };
}

async function eraseAfterSync(context: Context, planned: Search, tables: TableReport[]): Promise<EraseReport> {
  const found = await search(context, planned.name, () => planned.key);
  const { name, lake, snapshot, traces, related } = found;
  assertDeleted(found, tables.find((table) => table.name === name)?.error);
  if (planned.traces.found === "nothing") {
    // The sync's vacuum may have taken files, but those were searched.
    if (traces.found === "unknown") traces.found = "nothing";
    if (traces.found !== "nothing")
      throw new Pg2DeltaError("SOURCE_CHANGED", `the key reached ${name} after the search, and nothing was erased`, {
        remedy: "Run erase again.",
      });
  } else if (planned.traces.found === "rows") traces.found = "rows";

  const synced = tables.filter(({ error }) => !error).map((table) => table.name);
  await forgetRecords(context, name, { related, synced });
  if (!snapshot)
    await removeFiles(lake.storage, (path) => path.endsWith(FILE_SUFFIX) || path.startsWith(`${ICEBERG_FOLDER}/`));
  const report = await reportOf(found);
  if (!snapshot || !report.unreadable_versions) return report;
  const { version, deleted } = await eraseFromTable(context, found, snapshot);
  await assertErased(context, found);
  return {
    ...report,
    unreadable_versions: { ...report.unreadable_versions, last: version - 1 },
    version,
    rows_removed: Math.max(planned.traces.visible, traces.visible),
    files_deleted: deleted,
  };
}

/**
 * Removing a current row commits a part of a transaction. That is done only where no sync will delete it unasked:
 * releasing a held table would let all its other deletes through.
 */
function assertDeleted({ name, config, traces }: Search, failure: TableReport["error"]): void {
  if (traces.current === 0 || !config || (failure ? failure.code === "TOO_MANY_DELETES" : config.mode === "window"))
    return;
  const { code = "SOURCE_CHANGED", remedy = `Run sync --full --table ${name}.` } = failure ?? {};
  const cause = failure?.message ?? "it missed the delete";
  throw new Pg2DeltaError(code, `nothing was erased, since the sync left the row in ${name}: ${cause}`, {
    remedy: `${remedy}\nThen run erase again.`,
  });
}

async function eraseFromTable(
  { state, runtime, config: pipeline }: Context,
  { name, config, lake, traces, drifted }: Search,
  base: Snapshot,
): Promise<{ version: number; deleted: number }> {
  const dropped = await dropRows(lake.storage, base, traces.live, { ...runtime, fileSize: config?.file_size });
  const onCommit = async (snapshot: Snapshot): Promise<void> => {
    // A table that the state had lost track of is left for the next sync to audit.
    if (drifted) return;
    state.amend(name, {
      delta: await lake.versionOf(snapshot),
      rows: currentRows(snapshot),
      previousPass: undefined,
      // The message of a failure may name a partition.
      published: state.table(name)?.published && {},
      spacedPasses: undefined,
      // Without a current row, the table equals no snapshot that others share.
      ...(traces.current > 0 && (!config || state.table(name)?.held) && { pass: undefined }),
    });
    if (dropped.rows > 0 && pipeline.on_change) state.addUndelivered(name);
    await state.save();
  };
  const { snapshot, deleted, unknownFiles } = await cutHistory(lake.storage, dropped.snapshot, {
    ...publishing(pipeline, name, runtime),
    onCommit,
  });
  if (unknownFiles.length > 0) {
    runtime.logger?.warn(
      `${lake.storage.location} holds other files, which were not searched: ${listSome(unknownFiles)}`,
    );
  }
  return { version: snapshot.version, deleted };
}

/** Searches the folder anew, since a store may acknowledge a delete that it does not carry out. */
async function assertErased({ runtime }: Context, { lake: { storage }, parts }: Search): Promise<void> {
  const snapshot = await loadSnapshot(storage);
  if (snapshot && (await findTraces(storage, snapshot, parts, runtime)).found === "nothing") return;
  throw new Pg2DeltaError("STORAGE_ERROR", `${storage.location} may still hold the row after the erasure`, {
    remedy: "Stop any other writer of this table, check that the store deletes files, and run erase again.",
  });
}
