import { BatchBuilder } from "../../columnar/batch.js";
import { safeColumnName } from "../../columnar/names.js";
import type { Config } from "../../config/schema.js";
import { selectTables } from "../../config/select.js";
import type { Check } from "../../config/tables.js";
import { dataPath } from "../../delta/log/paths.js";
import { loadSnapshot, type Snapshot } from "../../delta/log/snapshot.js";
import type { SchemaDiff } from "../../delta/schema/diff.js";
import { isUnchanged } from "../../delta/schema/diff.js";
import { DeltaTable } from "../../delta/table.js";
import { interruptible, Pg2DeltaError } from "../../errors.js";
import { type ObservedTable, observe, setUpTables } from "../../pipeline/observe.js";
import { Pipeline } from "../../pipeline/pipeline.js";
import type { PipelineOptions } from "../../pipeline/session.js";
import type { SharedSnapshot } from "../../postgres/shared-snapshot.js";
import type { Wanted } from "../../query/key-sql.js";
import { readQuery } from "../../query/reader.js";
import type { Storage } from "../../storage/storage.js";
import type { Context } from "../../tables/context.js";
import { mapTables, TableFailure } from "../../tables/failure.js";
import { recoveryOf } from "../../tables/recovery.js";
import { appendedRows } from "../../write/append.js";
import { decide, doubtAfter, redefinitionReason } from "../../write/decide.js";
import type { LoadedTable, WritePlan } from "../../write/plan.js";
import { planWrite, withLog } from "../../write/plan.js";
import type { Scope } from "../../write/scope.js";
import { likelyCauses } from "./causes.js";
import { acceptedValues, notNull, orphans, unique } from "./checks.js";
import { compare, type PendingKeys, pendingInserts, SAMPLE_KEYS, type Verifying } from "./compare.js";
import { LakeColumns } from "./lake-columns.js";
import { checkPastRows } from "./past-rows.js";
import {
  type CheckResult,
  emptyComparison,
  isWrong,
  resultOf,
  type TableVerification,
  type VerifyReport,
} from "./report.js";
import { checkSlices } from "./slices.js";
import { unequalTotals } from "./totals.js";

export interface VerifyOptions extends PipelineOptions {
  /** Only these tables. */
  tables?: string[];
}

/** Compares the lake's values with the source at one snapshot, and runs the declared checks. Changes nothing. */
export function verify(config: Config, options: VerifyOptions = {}): Promise<VerifyReport> {
  return interruptible(options.signal, () => verifyLake(config, options));
}

/** A table with all that a later sync could change in the lake already read. */
interface PinnedTable extends LoadedTable {
  /** The tables that its checks refer to, by name. */
  parents: Map<string, DeltaTable>;
  pending: PendingKeys;
  /** Its window, if it has one. */
  scope?: Scope;
  tenants?: Verifying["tenants"];
  note?: string;
}

function verifyLake(config: Config, options: VerifyOptions): Promise<VerifyReport> {
  return Pipeline.inspect(config, { ...options, lock: true }, async (whole, unlock) => {
    const context = { ...whole, config: { ...whole.config, tables: selectTables(whole.config, options.tables) } };
    const readOnly = { create: false };
    const tables = await observe(context, await setUpTables(context, readOnly), readOnly, async (seen) => {
      const pinned = await mapTables(context, seen.tables, (table) => pin(context, seen.snapshot, table));
      // Neither the snapshot nor a version of a table changes, so syncs may run during the long part.
      await unlock();
      const found: TableVerification[] = [];
      for (const each of pinned) {
        const [table] = await mapTables(context, [each], (it) => verifyTable(context, seen.snapshot, it));
        found.push(table instanceof TableFailure ? asFinding(context, table) : table);
      }
      return found;
    });
    const judged = tables.every((table) => table.judged);
    return { ok: judged && !tables.some(isWrong), judged, tables };
  });
}

async function pin({ lake }: Context, shared: SharedSnapshot, observed: ObservedTable): Promise<PinnedTable> {
  // A version equals a moving filter at its own clock.
  const table = { ...(await withLog(observed)), clock: observed.cursor?.clock };
  const parents = new Map<string, DeltaTable>();
  if (!table.schema || !isUnchanged(table.schema)) return { ...table, parents, pending: "all" };
  for (const { to } of table.config.checks.flatMap(({ relationships }) => relationships ?? []))
    parents.set(to, await DeltaTable.open(lake.at(to)));
  return { ...table, parents, ...(await pendingRows(table, shared)) };
}

/** A repeated key is a finding like any other, and must not hide those in the other tables. */
function asFinding({ state }: Context, { config: { name }, error }: TableFailure): TableVerification {
  if (recoveryOf(error) !== "fix the data") throw error;
  return {
    ...uncompared(name, state.table(name)?.delta.version),
    status: "different",
    note: null,
    error: error.toJSON(),
  };
}

async function verifyTable(
  { runtime }: Context,
  shared: SharedSnapshot,
  table: PinnedTable,
): Promise<TableVerification> {
  const { config, saved, analysis, base: snapshot, schema, phase, pending, scope, tenants, parents } = table;
  const unread = uncompared(config.name, snapshot?.version);
  if (!snapshot && !saved && config.discovered)
    return { ...unread, status: "pending", note: "it is new, and the next sync loads it" };
  if (!snapshot)
    return { ...unread, status: "different", note: saved ? "its folder is gone" : "it has never been synced" };
  if (!schema || !isUnchanged(schema)) {
    const extended = saved && saved.analysis.columns.length < analysis.columns.length;
    const cause = redefinitionReason(table)?.reason ?? (extended ? "its source has a new column" : undefined);
    const note = `its columns are not the query's${cause ? `, since ${cause}` : ""}; no rows were compared${cause ? ", so sync and verify again" : ""}`;
    return { ...unread, status: cause ? "pending" : "different", judged: !cause, note };
  }

  const reading = { onProgress: runtime.onProgress, expectedRows: saved?.rows };
  const found = await readQuery(shared, table, reading, async (reader): Promise<TableVerification> => {
    const verifying = { table, snapshot, layout: schema.layout, reader, scope, tenants, signal: runtime.signal };
    const { samples, ...comparison } = await compare(verifying, pending);
    const { missing, extra, differing, damaged } = comparison;
    const stale = missing.count + extra.count + differing.count > 0 && damaged.length === 0;
    const wrong = stale || damaged.length > 0;
    const behind = comparison.pending.count > 0;
    const status = wrong ? "different" : behind ? "pending" : "equal";

    const checks: CheckResult[] = [];
    for await (const result of checkPastRows(table.lake.storage, snapshot)) checks.push(result);
    checks.push(...(await checkSlices(verifying, samples)));
    for (const check of config.checks)
      for await (const result of runCheck(verifying, parents, behind, check)) checks.push(result);
    const notes = [
      (status !== "equal" || scope) && table.note,
      stale && likelyCauses(analysis, phase.kind === "following" ? phase.drift : undefined, comparison),
    ];
    const judged = wrong || !behind || pending !== "all";
    return {
      ...unread,
      ...comparison,
      status,
      judged,
      note: notes.flat().filter(Boolean).join("; ") || null,
      checks,
    };
  });
  const read = [{ storage: table.lake.storage, snapshot }, ...parents.values()];
  if (!isWrong(found) || !(await Promise.all(read.map(wasVacuumed))).includes(true)) return found;
  const note = "its files expired while they were read; raise `retain`, and verify again";
  return { ...unread, status: "pending", judged: false, note };
}

/** Whether a file of this version has since been replaced and deleted, which is no damage. */
async function wasVacuumed({ storage, snapshot }: { storage: Storage; snapshot: Snapshot }): Promise<boolean> {
  const live = new Set(((await loadSnapshot(storage)) ?? snapshot).files.map(({ path }) => path));
  for (const { path } of snapshot.files)
    if (!live.has(path) && !(await storage.stat(dataPath(storage, path)))) return true;
  return false;
}

function uncompared(name: string, version: number | undefined): Omit<TableVerification, "status" | "note"> {
  return { name, judged: true, version: version ?? null, ...emptyComparison(), checks: [] };
}

/** The rows that the next sync's plan would write for a change that the slot shows. */
async function pendingRows(
  table: LoadedTable,
  shared: SharedSnapshot,
): Promise<Pick<PinnedTable, "pending" | "scope" | "tenants" | "note">> {
  if (table.config.mode === "full")
    return { pending: undefined, note: "no slot follows it, so a change since the last sync counts as a difference" };
  const { plan } = await planWrite(table, shared, true);
  const [first] = plan.steps;
  if (first?.kind !== "scope" || !first.tenants) return pendingIn(plan, table, shared);
  return {
    ...(await pendingIn({ ...plan, steps: plan.steps.slice(1) }, table, shared)),
    tenants: new Set(first.tenants),
  };
}

async function pendingIn(
  { steps, reason }: WritePlan,
  table: LoadedTable,
  shared: SharedSnapshot,
): ReturnType<typeof pendingRows> {
  const scope = steps.flatMap((step) => (step.kind === "scope" && step.scope) || []).at(0);
  if (scope && table.config.mode === "window")
    return { pending: undefined, scope, note: "only its window was compared; sync first, since no slot follows it" };
  if (steps.some(({ kind }) => kind !== "keys" && kind !== "append")) {
    const cause = reason?.reason ?? "the partitions of its source changed";
    return { pending: "all", note: `${cause}; any row may be pending, so sync and verify again` };
  }
  // The likely cause of a difference; `likelyCauses` tells of drift.
  const note = decide({ ...table, phase: { kind: "following" } }, shared.mvcc).reason?.reason;
  const [step] = steps;
  if (step?.kind === "append") {
    const files = {
      storage: table.lake.storage,
      snapshot: table.base as Snapshot,
      layout: (table.schema as SchemaDiff).layout,
    };
    try {
      return {
        pending: await readQuery(shared, table, {}, (reader) =>
          pendingInserts(files, appendedRows(table, step, reader)),
        ),
        note,
      };
    } catch (error) {
      const doubt = doubtAfter(table, { steps: ["append"] }, error);
      if (!doubt) throw error;
      return pendingRows({ ...table, doubt }, shared);
    }
  }
  if (step?.kind !== "keys") return { pending: undefined, note };
  const keys = new BatchBuilder(step.keys.columns.length);
  const sample: Wanted = { ...step.keys, values: [] };
  await readQuery(shared, table, {}, async (reader) => {
    for await (const batch of step.keys.batches(reader)) {
      keys.append(batch.keys);
      sample.values = batch.texts.slice(0, SAMPLE_KEYS);
    }
  });
  return { pending: { keys: keys.batch(), sample }, note };
}

/** `behind`: the table has pending changes, which may explain unequal totals. */
async function* runCheck(
  verifying: Verifying,
  parents: PinnedTable["parents"],
  behind: boolean,
  check: Check,
): AsyncGenerator<CheckResult> {
  const { table, snapshot } = verifying;
  const read = (names: string[]): LakeColumns => new LakeColumns(table.lake.storage, snapshot, names);
  const withKey = (name: string): LakeColumns => read([...new Set([name, ...table.definition.key])]);
  if (check.unique) yield resultOf(`unique(${check.unique.join(", ")})`, await unique(read(check.unique)));
  for (const name of check.not_null ?? []) yield resultOf(`not_null(${name})`, await notNull(withKey(name)));
  for (const [name, values] of Object.entries(check.accepted_values ?? {})) {
    const sourceType = table.analysis.columns.find(({ lakeName }) => lakeName === safeColumnName(name))?.source.name;
    yield resultOf(`accepted_values(${name})`, await acceptedValues(withKey(name), values, sourceType));
  }
  if (check.relationships) {
    const { column, to, field } = check.relationships;
    const label = `relationships(${column.join(", ")} to ${to}.${field.join(", ")})`;
    if (column.length !== field.length) {
      throw new Pg2DeltaError("CONFIG_INVALID", `${label} has unequal lists`, {
        remedy: "Give one field for each column.",
      });
    }
    const parent = parents.get(to) as DeltaTable;
    yield resultOf(label, await orphans(read(column), new LakeColumns(parent.storage, parent.snapshot, field)));
  }
  for (const name of [...(check.row_count ? [undefined] : []), ...(check.sums ?? [])]) {
    const result = resultOf(name === undefined ? "row_count" : `sums(${name})`, await unequalTotals(verifying, name));
    yield behind && result.status === "failed" ? { ...result, status: "pending" } : result;
  }
}
