/** From a decision to a `WritePlan`, by the lookups that find its rows. `sync` executes it; `plan` and `verify` read it. */

import type { ChangedKeys } from "../capture/changed-keys.js";
import { changedKeys } from "../capture/changed-keys.js";
import type { CoveredTable } from "../capture/gaps.js";
import { assertExactText, KeysUnknown } from "../capture/keys-unknown.js";
import type { PendingChanges } from "../capture/pending.js";
import { unknownChange } from "../capture/subscriptions.js";
import { rowsOf } from "../columnar/batch.js";
import type { Action } from "../delta/log/actions.js";
import { Snapshot } from "../delta/log/snapshot.js";
import { Merge } from "../delta/merge/merge.js";
import { definingActions } from "../delta/schema/definition.js";
import { diffSchema } from "../delta/schema/diff.js";
import { Transaction } from "../delta/transaction.js";
import { digest } from "../digest.js";
import type { SharedSnapshot } from "../postgres/shared-snapshot.js";
import type { SourceRelation } from "../query/analysis.js";
import { partitionsChanged } from "../query/migrations.js";
import type { QueryReader } from "../query/reader.js";
import { readQuery } from "../query/reader.js";
import type { Doubt } from "../query/reason.js";
import type { StagedFiles } from "../state/manifest.js";
import type { Decision, Facts, StepKind } from "./decide.js";
import { decide, doubtAfter } from "./decide.js";
import { crossedKeys, crossingSince, edgeSteps } from "./edges.js";
import type { AppendStep } from "./partitions.js";
import { partitionSteps } from "./partitions.js";
import type { Scope, ScopeStep } from "./scope.js";
import { whereScope } from "./scope.js";
import { tenantStep } from "./tenants.js";
import { assertHistoryFits, Watermark, windowScope } from "./window.js";

/** A table as a turn observed it, with its log read. */
export interface LoadedTable extends CoveredTable, Pick<Facts, "schema"> {
  readonly changes: PendingChanges;
  /** What is merged into: nothing, a first load's staged files, or the table's newest version. */
  readonly base: Snapshot | undefined;
}

export type Step = { kind: "all" } | { kind: "keys"; keys: ChangedKeys } | AppendStep | ScopeStep;

export interface WritePlan extends Omit<Decision, "steps"> {
  /** Scopes come first, since keys cannot be left out of a later fetch. */
  steps: Step[];
}

export async function withLog<Table extends Omit<LoadedTable, "base">>(table: Table): Promise<Table & LoadedTable> {
  const { phase, definition } = table;
  if (phase.kind === "loading" && phase.staged) return { ...table, base: stagedSnapshot(phase.staged) };
  const { snapshot: base, drift, fence } = await table.lake.load();
  if (!base) return { ...table, base, phase: { kind: "new" } };
  return { ...table, base, phase: { kind: "following", drift, fence }, schema: diffSchema(base, definition) };
}

/** The staged files as something to merge into. It is in no log. */
function stagedSnapshot({ receipts, definition }: StagedFiles): Snapshot {
  const files = receipts.flatMap((receipt) => receipt.files.map((add): Action => ({ add })));
  return Snapshot.uncommitted([...definingActions(undefined, { ...definition, changeFeed: false }), ...files]);
}

/** Makes `attempt` at each decision in turn, for as long as a failure leads to a safer one. */
export async function withFallback<T>(
  table: LoadedTable,
  options: { snapshot: SharedSnapshot; trusting?: boolean; onDoubt?(doubt: Doubt): void },
  attempt: (decision: Decision) => Promise<T>,
): Promise<T> {
  const decision = decide(table, options.snapshot.mvcc, options.trusting);
  if (table.base && decision.steps.includes("window") && !options.trusting) assertHistoryFits(table, table.base);
  try {
    return await attempt(decision);
  } catch (error) {
    const doubt = doubtAfter(table, decision, error);
    const next = doubt && decide({ ...table, doubt }, options.snapshot.mvcc, options.trusting);
    if (!doubt || digest([next?.steps, !next?.audit]) === digest([decision.steps, !decision.audit])) throw error;
    options.onDoubt?.(doubt);
    return withFallback({ ...table, doubt }, options, attempt);
  }
}

/** Goes as far as a sync does before it fetches a row. */
export function planWrite(
  table: LoadedTable,
  snapshot: SharedSnapshot,
  trusting = false,
): Promise<{ decision: Decision; plan: WritePlan }> {
  return withFallback(table, { snapshot, trusting }, async (decision) => {
    const { steps } = decision;
    if (steps.includes("all")) return { decision, plan: { ...decision, steps: [{ kind: "all" }] } };
    const { changes, cursor, analysis } = table;
    const isEmpty =
      steps.join() === "keys" &&
      changes.keys === 0 &&
      !analysis.moving &&
      !partitionsChanged(cursor?.analysis, analysis);
    if (isEmpty) return { decision, plan: { ...decision, steps: [] } };
    return { decision, plan: await readQuery(snapshot, table, {}, (reader) => resolve(table, decision, reader)) };
  });
}

/** Throws `KeysUnknown` if the changed keys turn out not to be known after all. */
export async function resolve(table: LoadedTable, decision: Decision, reader: QueryReader): Promise<WritePlan> {
  const has = (kind: StepKind): boolean => decision.steps.includes(kind);
  // A mistyped --where is reported even when there is no use for it.
  const backfill = table.request.where === undefined ? undefined : await whereScope(reader, table.request.where);
  const steps: Step[] = [];
  const addScope = (scope: Scope): void =>
    void steps.push({ kind: "scope", condition: scope.read ?? scope.condition, scope });
  if (has("all")) steps.push({ kind: "all" });
  if (has("tenants")) steps.push(await tenantStep(table, decision, reader));
  if (has("source")) steps.push({ kind: "scope", condition: "true" });
  if (has("window")) addScope(await windowScope(reader, new Watermark(table, table.base)));
  if (has("backfill") && backfill) addScope(backfill);
  if (has("keys")) {
    const crossing = await crossingSince(table.cursor?.clock, reader);
    const crossed = crossing && reader.key.length > 0 ? await crossedKeys(table, crossing, reader) : undefined;
    // With no key, the changes of a union only name tenants.
    const hasKeys = table.changes.keys > 0 && reader.key.length > 0;
    const keys = hasKeys || crossed?.size ? await changedKeys(table, reader, crossed) : undefined;
    await assertNoHiddenMove(table, reader);
    if (crossing && !crossed) steps.push(...(await edgeSteps(crossing, reader)));
    steps.push(...(await partitionSteps(table.cursor?.analysis, reader)));
    if (has("append") && !steps.some(({ kind }) => kind === "append")) steps.push({ kind: "append" });
    if (keys) steps.push({ kind: "keys", keys });
  }
  return { ...decision, steps };
}

/** Checks that the lake holds every key that an UPDATE claimed was there; capture/hidden-moves.ts has the reason. */
async function assertNoHiddenMove(table: LoadedTable, reader: QueryReader): Promise<void> {
  const { changes, phase } = table;
  const assumed = changes.presence?.assumed ?? [];
  if (assumed.length === 0) return;
  await assertExactText(reader, assumed);
  const keys = await reader.lakeKeys(assumed);
  // A merge that is never finished writes nothing.
  const trial = new Merge(new Transaction(table.lake.storage, table.base), table.definition);
  // Staged rows are newer than the peek's first change, and rows with a backlog older, so neither tells what was there.
  if (!keys || phase.kind === "loading" || changes.hasBacklog || rowsOf(await trial.deleteKeys(keys)) > 0)
    throw new KeysUnknown(unknownChange(table.analysis.origin as SourceRelation, "identity"));
}
