import { safeColumnName } from "../../columnar/names.js";
import type { Config } from "../../config/schema.js";
import { selectTables } from "../../config/select.js";
import type { Check } from "../../config/tables.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import { hasColumnsOf } from "../../delta/schema/conversion.js";
import { DeltaTable } from "../../delta/table.js";
import { interruptible, Pg2DeltaError } from "../../errors.js";
import {
  exclusively,
  openPipeline,
  type Pipeline,
  type PipelineOptions,
  withSession,
} from "../../pipeline/pipeline.js";
import { recoveryOf } from "../../pipeline/recovery.js";
import { mapTables, TableFailure } from "../../pipeline/table-failure.js";
import type { SharedSnapshot } from "../../postgres/shared-snapshot.js";
import type { Analysis } from "../../query/analysis.js";
import { type QueryReader, readQuery } from "../../query/reader.js";
import { trustedTables } from "../../query/rules.js";
import type { Storage } from "../../storage/storage.js";
import { type ObservedTable, observe } from "../../sync/observe.js";
import { pendingRows } from "../../sync/pending-rows.js";
import { everyRunReason, fallback, redefinitionReason } from "../../sync/strategy.js";
import { Watermark, windowScope } from "../../sync/window.js";
import { acceptedValues, notNull, orphans, unique } from "./checks.js";
import { compare, type PendingKeys, type Verifying } from "./compare.js";
import { LakeColumns } from "./lake-columns.js";
import { checkPastRows } from "./past-rows.js";
import { type CheckResult, emptyComparison, resultOf, type TableVerification, type VerifyReport } from "./report.js";
import { unequalTotals } from "./totals.js";

export interface VerifyOptions extends PipelineOptions {
  /** Only these tables. */
  tables?: string[];
}

/** Compares the lake's values with the source at one snapshot, and runs the declared checks. Changes nothing. */
export function verify(config: Config, options: VerifyOptions = {}): Promise<VerifyReport> {
  return interruptible(options.signal, () => verifyLake(config, options));
}

function verifyLake(config: Config, options: VerifyOptions): Promise<VerifyReport> {
  // Under the lock, no sync can take the lake past our snapshot.
  return withSession(config, options, (session) =>
    exclusively(session, config, async () => {
      const whole = await openPipeline(session, config, options);
      const pipeline = { ...whole, config: { ...whole.config, tables: selectTables(whole.config, options.tables) } };
      const tables = await observe(pipeline, { create: false }, async (seen) => {
        const found: TableVerification[] = [];
        for (const observed of seen.tables) {
          const [table] = await mapTables(pipeline, [observed], (each) => verifyTable(pipeline, seen.snapshot, each));
          found.push(table instanceof TableFailure ? asFinding(pipeline, table) : table);
        }
        return found;
      });
      const isSound = ({ status, checks }: TableVerification): boolean =>
        status !== "different" && checks.every((check) => check.status !== "failed");
      return { ok: tables.every(isSound), judged: tables.every(({ judged }) => judged), tables };
    }),
  );
}

/** A repeated or null key is a finding like any other, and must not hide those in the other tables. */
function asFinding({ state }: Pipeline, { config: { name }, error }: TableFailure): TableVerification {
  if (recoveryOf(error) !== "fix the data") throw error;
  return {
    ...uncompared(name, state.table(name)?.delta.version),
    status: "different",
    note: null,
    error: error.toJSON(),
  };
}

async function verifyTable(
  { lake, runtime }: Pipeline,
  shared: SharedSnapshot,
  table: ObservedTable,
): Promise<TableVerification> {
  const { config, saved, analysis } = table;
  const { snapshot } = await table.lake.load();
  const unread = uncompared(config.name, snapshot?.version);
  if (!snapshot && !saved && config.discovered)
    return { ...unread, status: "pending", note: "it is new, and the next sync loads it" };
  if (!snapshot)
    return { ...unread, status: "different", note: saved ? "its folder is gone" : "it has never been synced" };
  if (!hasColumnsOf(snapshot, table.definition)) {
    const extended = saved && saved.analysis.columns.length < analysis.columns.length;
    const cause = redefinitionReason(table)?.reason ?? (extended ? "its source has a new column" : undefined);
    const note = `its columns are not the query's${cause ? `, since ${cause}` : ""}; no rows were compared`;
    return { ...unread, status: cause ? "pending" : "different", judged: !cause, note };
  }

  return readQuery(shared, table, { onProgress: runtime.onProgress, expectedRows: saved?.rows }, async (reader) => {
    const scope =
      config.mode === "window" ? await windowScope(reader, new Watermark(analysis, snapshot).stored) : undefined;
    const verifying = { table, snapshot, reader, scope, signal: runtime.signal };
    const { pending, note } = await pendingKeys(table, snapshot, reader);
    const comparison = await compare(verifying, pending);
    const { missing, extra, differing, damaged } = comparison;
    const stale = missing.count + extra.count + differing.count > 0 && damaged.length === 0;
    const wrong = stale || damaged.length > 0;
    const behind = comparison.pending.count > 0;
    const status = wrong ? "different" : behind ? "pending" : "equal";

    const checks: CheckResult[] = [];
    for await (const result of checkPastRows(table.lake.storage, snapshot)) checks.push(result);
    for (const check of config.checks)
      for await (const result of runCheck(verifying, lake, behind, check)) checks.push(result);
    const judged = wrong || !behind || pending !== "all";
    return {
      ...unread,
      ...comparison,
      status,
      judged,
      note: status === "equal" && !scope ? null : (note ?? (stale ? suspectRules(analysis) : null)),
      checks,
    };
  });
}

/** Only a hand-written rule for a table that cannot be traced is able to miss a row. */
function suspectRules(analysis: Analysis): string | null {
  const tables = [...new Set(trustedTables(analysis).map(({ table }) => table))];
  if (tables.length === 0) return null;
  return `the follow rule for ${tables.join(" or ")} is the likely cause: correct or remove it, and sync`;
}

function uncompared(name: string, version: number | undefined): Omit<TableVerification, "status" | "note"> {
  return { name, judged: true, version: version ?? null, ...emptyComparison(), checks: [] };
}

async function pendingKeys(
  table: ObservedTable,
  snapshot: Snapshot,
  reader: QueryReader,
): Promise<{ pending: PendingKeys; note?: string }> {
  const { config, changes } = table;
  if (config.mode === "window")
    return { pending: undefined, note: "only its window was compared; sync first, since no slot follows it" };
  if (config.mode === "full")
    return { pending: undefined, note: "no slot follows it, so a change since the last sync counts as a difference" };
  let unknown = changes.unknown ?? redefinitionReason(table);
  try {
    if (!unknown) {
      const { changed, attached } = await reader.connection.savepoint(() => pendingRows(table, snapshot, reader));
      if (!attached) return { pending: changed?.keys, note: (table.coverage.gap ?? everyRunReason(table))?.reason };
      unknown = { reason: "its source has a new partition" };
    }
  } catch (error) {
    const reason = fallback(config, { strategy: "incremental" }, error)?.reason;
    if (!reason) throw error;
    unknown = { reason };
  }
  return { pending: "all", note: `${unknown.reason}; any row may be pending, so sync and verify again` };
}

/** `behind`: the table has pending changes, which may explain unequal totals. */
async function* runCheck(
  verifying: Verifying,
  lake: Storage,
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
    const parent = await DeltaTable.open(lake.at(to));
    yield resultOf(label, await orphans(read(column), new LakeColumns(parent.storage, parent.snapshot, field)));
  }
  for (const name of [...(check.row_count ? [undefined] : []), ...(check.sums ?? [])]) {
    const result = resultOf(name === undefined ? "row_count" : `sums(${name})`, await unequalTotals(verifying, name));
    yield behind && result.status === "failed" ? { ...result, status: "pending" } : result;
  }
}
