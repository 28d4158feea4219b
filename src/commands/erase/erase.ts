/** `erase` removes every trace of one row from a lake table and from the pipeline's records; see docs/personal-data.md. */
import type { Config } from "../../config/schema.js";
import type { TableConfig } from "../../config/tables.js";
import { isTable } from "../../delta/log/is-table.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import { cutHistory, dropRows, findTraces, firstLogVersion, type Traces } from "../../delta/maintenance/erase.js";
import { condition } from "../../delta/read/rows.js";
import { currentRows } from "../../delta/schema/keep.js";
import { FILE_SUFFIX, layoutOf } from "../../delta/schema/layout.js";
import { interruptible } from "../../errors.js";
import { Journal } from "../../health/journal.js";
import { LakeTable } from "../../pipeline/lake-table.js";
import { linksFolder } from "../../pipeline/link-folder.js";
import { ManifestStore } from "../../pipeline/manifest.js";
import {
  exclusively,
  openPipeline,
  type Pipeline,
  type PipelineOptions,
  withSession,
} from "../../pipeline/pipeline.js";
import { stateFolder } from "../../pipeline/state.js";
import type { Analysis } from "../../query/analysis.js";
import type { Storage } from "../../storage/storage.js";
import { listSome } from "../../units.js";
import { unknownName } from "../../unknown-name.js";
import { keyValues, notTheKey } from "../key-argument.js";
import { analyseForErasure, assertGone } from "./source-check.js";

export interface EraseOptions extends PipelineOptions {
  table: string;
  /** The key's value, or its values in order, as text; or `column=value` for each. */
  key: string | string[];
  /** Report what would be done, and change nothing. */
  dryRun?: boolean;
  /** Told what will be done before anything is; it may throw to prevent that. */
  beforeErase?: (plan: EraseReport) => Promise<void>;
}

/** It does not repeat the key, since reports end up in logs. */
export interface EraseReport {
  table: string;
  dry_run: boolean;
  /** Whether the table's files hold the row. `unknown`: not those that remain, but the log may. */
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
}

/** The row, and where it was found. */
interface Search {
  /** Undefined for a table that has left the configuration, and so has no source. */
  config: TableConfig | undefined;
  lake: LakeTable;
  drifted: boolean;
  snapshot: Snapshot | undefined;
  traces: Traces;
  plan: EraseReport;
}

/** After a crash or any failure, call it again. */
export function erase(config: Config, options: EraseOptions): Promise<EraseReport> {
  return interruptible(options.signal, () =>
    withSession(config, options, async (session) => {
      const open = (): Promise<Pipeline> => openPipeline(session, config, options);
      // Asked without the lock, so that a watch goes on while a person reads the question.
      if (options.dryRun || options.beforeErase) {
        const { plan } = await search(await open(), options);
        if (options.dryRun) return plan;
        await options.beforeErase?.(plan);
      }
      return exclusively(session, config, async () => {
        const pipeline = await open();
        const found = await search(pipeline, options);
        await forgetRecords(pipeline, options, found);
        return { ...found.plan, ...(await eraseFromTable(pipeline, found)) };
      });
    }),
  );
}

async function search(pipeline: Pipeline, { table: name, key: given, dryRun = false }: EraseOptions): Promise<Search> {
  const { state, runtime } = pipeline;
  const config = pipeline.config.tables.find((table) => table.name === name);
  if (!config && !((await pipeline.lake.folders()).includes(name) && (await isTable(pipeline.lake.at(name))))) {
    throw unknownName(
      "NOT_FOUND",
      "the lake",
      "table",
      name,
      pipeline.config.tables.map((table) => table.name),
    );
  }
  const owner = { source: state.source, slot: pipeline.config.source.slot, adopt: false };
  const lake = new LakeTable(pipeline.lake.at(name), owner, state.table(name)?.delta);
  const { snapshot, drift } = await lake.load();
  const analysis = config && (await analyseForErasure(pipeline, config));

  let key = parseKey(name, snapshot, analysis, [given].flat());
  const conditions = () => Object.entries(key).map(([column, value]) => condition(snapshot as Snapshot, column, value));
  if (config && analysis) key = await assertGone(pipeline, config, analysis, key);
  const traces: Traces = snapshot
    ? await findTraces(lake.storage, snapshot, conditions(), runtime)
    : { live: new Map(), past: "none" };

  const found = traces.live.size > 0 || traces.past === "found" ? "yes" : traces.past === "unknown" ? "unknown" : "no";
  const cuts = snapshot && found !== "no";
  const plan: EraseReport = {
    table: name,
    dry_run: dryRun,
    found,
    unreadable_versions: cuts ? { first: await firstLogVersion(lake.storage), last: snapshot.version } : null,
    version: snapshot?.version ?? null,
    rows_removed: 0,
    files_rewritten: traces.live.size,
    files_deleted: 0,
    related_tables: relatedTables(pipeline, name, analysis ?? state.table(name)?.analysis),
  };
  return { config, lake, drifted: drift !== undefined, snapshot, traces, plan };
}

/** Only a table with no key is searched by other columns: elsewhere the source could have the row under another value. */
function parseKey(
  name: string,
  snapshot: Snapshot | undefined,
  analysis: Analysis | undefined,
  given: string[],
): Record<string, string> {
  const queried = analysis?.columns.map(({ lakeName }) => lakeName) ?? [];
  const columns = snapshot?.schema.fields.map((field) => field.name) ?? queried;
  const key = snapshot ? layoutOf(snapshot).key : (analysis?.key.map((index) => queried[index]) ?? []);
  const values = keyValues({ name, columns, key }, given);
  const named = Object.keys(values);
  if (key.length > 0 && (named.length !== key.length || key.some((column) => !named.includes(column))))
    throw notTheKey(name, key);
  return values;
}

function relatedTables({ config, state }: Pipeline, name: string, analysis: Analysis | undefined): string[] {
  const read = new Set(analysis?.relations.map(({ oid }) => oid));
  const isRelated = (other: string): boolean =>
    state.table(other)?.analysis.relations.some(({ oid }) => read.has(oid)) ?? false;
  return config.tables.map((table) => table.name).filter((other) => other !== name && isRelated(other));
}

/** What the pipeline keeps beside the table. None of it is searched: all that could hold the row is dropped. */
async function forgetRecords(pipeline: Pipeline, options: EraseOptions, { lake, snapshot }: Search): Promise<void> {
  const { config } = pipeline;
  await new ManifestStore(pipeline.lake, config.source.slot, options.table).remove();
  const records = pipeline.lake.at(stateFolder(config.source.slot));
  // A link index is keyed by its source table's rows. Without it, a change to that table reconciles and builds it again.
  await removeFiles(pipeline.lake.at(linksFolder(config.source.slot, options.table)), () => true);
  // What a crash left: the files of a first load, or a half-written record.
  if (!snapshot) await removeFiles(lake.storage, (path) => path.endsWith(FILE_SUFFIX));
  for await (const { path } of records.list("")) if (path.endsWith(".tmp")) await records.delete(path);
  await (await Journal.open(config, options)).forget(options.table);
}

async function removeFiles(storage: Storage, unwanted: (path: string) => boolean): Promise<void> {
  for await (const { path } of storage.list("", { recursive: true })) if (unwanted(path)) await storage.delete(path);
  await storage.removeEmptyFolders?.();
}

async function eraseFromTable(pipeline: Pipeline, found: Search): Promise<Partial<EraseReport>> {
  const { state, runtime } = pipeline;
  const { config, lake, traces, plan } = found;
  if (!found.snapshot || !plan.unreadable_versions) return {};
  const dropped = await dropRows(lake.storage, found.snapshot, traces, { ...runtime, fileSize: config?.file_size });
  const onCommit = async (snapshot: Snapshot): Promise<void> => {
    // A table that the state had lost track of is left for the next sync to audit.
    if (found.drifted) return;
    state.amend(plan.table, {
      delta: await lake.versionOf(snapshot),
      rows: currentRows(snapshot),
      previousPass: undefined,
    });
    if (dropped.rows > 0 && pipeline.config.on_change) state.addUndelivered(plan.table);
    await state.save();
  };
  const { snapshot, deleted, unknownFiles } = await cutHistory(lake.storage, dropped.snapshot, {
    ...runtime,
    onCommit,
  });
  if (unknownFiles.length > 0) {
    runtime.logger?.warn(
      `${lake.storage.location} holds other files, which were not searched: ${listSome(unknownFiles)}`,
    );
  }
  return {
    unreadable_versions: { ...plan.unreadable_versions, last: snapshot.version - 1 },
    version: snapshot.version,
    rows_removed: dropped.rows,
    files_deleted: deleted,
  };
}
