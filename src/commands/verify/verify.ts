import { changedKeys } from "../../capture/changed-keys.js";
import { safeColumnName } from "../../columnar/names.js";
import type { Config } from "../../config/schema.js";
import { selectTables } from "../../config/select.js";
import type { Check } from "../../config/tables.js";
import type { Snapshot } from "../../delta/log/snapshot.js";
import { layoutFor, schemaChange } from "../../delta/schema/definition.js";
import { DeltaTable } from "../../delta/table.js";
import { interruptible, Pg2DeltaError } from "../../errors.js";
import { exclusively, openPipeline, type PipelineOptions, withSession } from "../../pipeline/pipeline.js";
import { Source } from "../../query/reader.js";
import { fallback } from "../../sync/apply.js";
import type { Job } from "../../sync/job.js";
import { observe } from "../../sync/observe.js";
import type { Scope } from "../../sync/scope.js";
import { redefinition } from "../../sync/strategy.js";
import { Watermark, windowScope } from "../../sync/window.js";
import { acceptedValues, notNull, orphans, unique } from "./checks.js";
import { compare, type PendingKeys } from "./compare.js";
import { LakeColumns } from "./lake-columns.js";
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
      const pipeline = await openPipeline(
        session,
        { ...config, tables: selectTables(config, options.tables) },
        options,
      );
      const tables: TableVerification[] = [];
      await observe(pipeline, { create: false }, async ({ jobs }) => {
        for (const job of jobs) {
          await job.attempt(async () => void tables.push(await verifyTable(job)));
          if (!job.failure) continue;
          // A repeated or null key is a finding like any other, and must not hide those in the other tables.
          if (job.failure.exitCode !== 3) throw job.failure;
          tables.push({ ...uncompared(job), status: "different", note: null, error: job.failure.toJSON() });
        }
      });
      const isSound = ({ status, checks }: TableVerification): boolean =>
        status !== "different" && checks.every((check) => check.status !== "failed");
      return { ok: tables.every(isSound), tables };
    }),
  );
}

async function verifyTable(job: Job): Promise<TableVerification> {
  const { config, table } = job;
  await table.load();
  const { snapshot } = table;
  const unread = uncompared(job);
  if (!snapshot)
    return { ...unread, status: "different", note: job.saved ? "its folder is gone" : "it has never been synced" };
  if (schemaChange(snapshot, layoutFor(job.definition)) !== "none") {
    const cause = redefinition(job)?.reason;
    const note = `its columns are not the query's${cause ? `, since ${cause}` : ""}; no rows were compared`;
    return { ...unread, status: cause ? "pending" : "different", note };
  }

  const source = new Source(job);
  const scope = config.mode === "window" ? await windowScope(job, new Watermark(job).stored) : undefined;
  const { pending, note } = await pendingChanges(job, source);
  const comparison = await compare(job, snapshot, source, pending, scope);
  const { missing, extra, differing, damaged } = comparison;
  const wrong = missing.count + extra.count + differing.count + damaged.length > 0;
  const status = wrong ? "different" : comparison.pending.count > 0 ? "pending" : "equal";

  const checks: CheckResult[] = [];
  const context = { job, snapshot, source, scope, behind: comparison.pending.count > 0 };
  for (const check of config.checks) for await (const result of runCheck(context, check)) checks.push(result);
  return { ...unread, ...comparison, status, note: status === "equal" && !scope ? null : (note ?? null), checks };
}

function uncompared({ config, table }: Job): Omit<TableVerification, "status" | "note"> {
  return { name: config.name, version: table.snapshot?.version ?? null, ...emptyComparison(), checks: [] };
}

async function pendingChanges(job: Job, source: Source): Promise<{ pending: PendingKeys; note?: string }> {
  const { config, changes, pipeline } = job;
  if (config.mode === "window")
    return { pending: undefined, note: "only its window was compared; sync first, since no slot follows it" };
  if (config.mode === "full")
    return { pending: undefined, note: "no slot follows it, so a change since the last sync counts as a difference" };
  let unknown = changes.unknown ?? redefinition(job);
  try {
    const known = !unknown && changes.keys > 0;
    const changed = known ? await pipeline.session.main.savepoint(() => changedKeys(job, source)) : undefined;
    if (!unknown)
      return { pending: changed?.keys, note: (job.gap ?? job.analysis.blindSpots[0] ?? job.unpublished[0])?.reason };
  } catch (error) {
    const reason = fallback(job, { strategy: "incremental" }, error)?.reason;
    if (!reason) throw error;
    unknown = { reason };
  }
  return { pending: "all", note: `${unknown.reason}; any row may be pending, so sync and verify again` };
}

interface CheckContext {
  job: Job;
  snapshot: Snapshot;
  source: Source;
  scope: Scope | undefined;
  behind: boolean;
}

async function* runCheck(
  { job, snapshot, source, scope, behind }: CheckContext,
  check: Check,
): AsyncGenerator<CheckResult> {
  const read = (names: string[]): LakeColumns => new LakeColumns(job.table.storage, snapshot, names);
  const withKey = (name: string): LakeColumns => read([...new Set([name, ...job.definition.key])]);
  if (check.unique) yield resultOf(`unique(${check.unique.join(", ")})`, await unique(read(check.unique)));
  for (const name of check.not_null ?? []) yield resultOf(`not_null(${name})`, await notNull(withKey(name)));
  for (const [name, values] of Object.entries(check.accepted_values ?? {})) {
    const sourceType = job.analysis.columns.find(({ lakeName }) => lakeName === safeColumnName(name))?.source.name;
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
    const parent = await DeltaTable.open(job.pipeline.lake.at(to));
    yield resultOf(label, await orphans(read(column), new LakeColumns(parent.storage, parent.snapshot, field)));
  }
  for (const name of [...(check.row_count ? [undefined] : []), ...(check.sums ?? [])]) {
    const result = resultOf(
      name === undefined ? "row_count" : `sums(${name})`,
      await unequalTotals(job, snapshot, source, scope, name),
    );
    yield behind && result.status === "failed" ? { ...result, status: "pending" } : result;
  }
}
