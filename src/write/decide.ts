/**
 * write/ brings one lake table to a snapshot: a decision, then the lookups that make it a `WritePlan`, then its steps.
 * This file decides, by pure functions of what a turn observed. Anything short of certainty compares the whole table.
 */

import type { Coverage } from "../capture/gaps.js";
import { fenceAhead } from "../capture/inserts.js";
import { KeysUnknown } from "../capture/keys-unknown.js";
import type { PendingChanges } from "../capture/pending.js";
import type { SchemaDiff } from "../delta/schema/diff.js";
import { hasCode } from "../errors.js";
import { storableMessage } from "../postgres/failures.js";
import type { MvccSnapshot } from "../postgres/snapshot.js";
import type { Analysis } from "../query/analysis.js";
import { dayChange, partitionsChanged, redefinition, zoneChange } from "../query/migrations.js";
import type { Doubt, Reason } from "../query/reason.js";
import { tenantRule } from "../query/union.js";
import { newTenants, staleTenants } from "../query/union-changes.js";
import type { Strategy } from "../state/state.js";
import { propertiesDigest } from "../tables/definition.js";
import type { PreparedTable, TableRequest } from "../tables/prepare.js";
import { followsSlot } from "../tables/prepare.js";
import { reconcileRecovers } from "../tables/recovery.js";

export interface Facts
  extends Pick<PreparedTable, "config" | "request" | "doubt" | "saved" | "cursor" | "phase" | "analysis"> {
  readonly coverage: Coverage;
  readonly changes: Pick<PendingChanges, "keys" | "byRule" | "inserts" | "unknown" | "truncated">;
  /** Known once the log is read. */
  readonly schema?: SchemaDiff;
}

/**
 * `all` compares every row, and `keys` those that changed. `window` compares a window's rows, `backfill` those of
 * `--where`, and `source` writes every row that the source has, and deletes none.
 * `tenants` compares some of a union's. `append` adds the new rows of a table with no key.
 */
export type StepKind = "all" | "keys" | "append" | "tenants" | "window" | "backfill" | "source";

export interface Decision {
  steps: StepKind[];
  /** For the step `tenants`, beside those that the slot names. */
  tenants?: string[];
  audit?: boolean;
  /** Why the table is reconciled, if it is. */
  reason?: Reason;
}

/** With `trusting`, it passes over the doubts that are `unexplained`. */
export function decide(facts: Facts, snapshot: MvccSnapshot, trusting = false): Decision {
  const { phase, config, analysis } = facts;
  if (phase.kind === "new") return { steps: ["all"] };
  const { full, where } = phase.kind === "following" ? facts.request : ({} as TableRequest);
  if (full && !where) return { steps: ["all"], audit: true, reason: { reason: "--full was given" } };
  const doubt = [...doubtsAbout(facts, snapshot)].find(({ unexplained }) => !(trusting && unexplained));
  const audit = full || doubt?.audit;
  const reason = doubt && { reason: doubt.reason, remedy: doubt.remedy };
  if (doubt && config.mode !== "window") return { steps: ["all"], audit, reason };

  // The rows before a window may exist nowhere else, so no doubt deletes them.
  const steps: StepKind[] =
    config.mode === "cdc" ? ["keys"] : doubt && analysis.key.length > 0 ? ["source", "window"] : ["window"];
  const tenants = tenantsToCompare(facts, snapshot);
  if (tenants) steps.unshift("tenants");
  if (!where) return { steps: hasAppends(facts) ? [...steps, "append"] : steps, tenants, audit, reason };
  // A backfill would write some of those rows too.
  if (hasAppends(facts))
    return { steps: ["all"], audit, reason: { reason: "--full was given, and the table has new rows and no key" } };
  return { steps: [...steps, "backfill"], tenants, audit, reason: { reason: "--full was given, with --where" } };
}

/** The name under which a decision is reported. */
export function strategyOf({ phase }: Facts, { steps, reason }: Decision): Strategy {
  if (phase.kind !== "following") return "initial";
  return reason ? "reconcile" : steps.includes("window") ? "window" : "incremental";
}

export function describeDecision(
  facts: Facts,
  decision: Decision,
): { strategy: Strategy; reason: string | null; remedy: string | null } {
  const strategy = strategyOf(facts, decision);
  const { reason = null, remedy = null } = (strategy === "reconcile" && decision.reason) || {};
  return { strategy, reason, remedy };
}

/** Whether the table is in step already, so that it needs no connection, no lock and no look at its log. */
export function isIdle(
  table: Facts & Pick<PreparedTable, "definition" | "isScheduled">,
  snapshot: MvccSnapshot,
): boolean {
  const { config, saved, analysis, changes, definition } = table;
  if (changes.keys > 0 || hasAppends(table) || saved?.properties !== propertiesDigest(config, definition.comments))
    return false;
  // Only a round or a change of its own moves its clock, so that others' commits cost it nothing.
  if (analysis.moving && table.isScheduled) return false;
  if (isReshaped(table) || partitionsChanged(saved.analysis, analysis)) return false;
  const decision = decide(table, snapshot);
  return strategyOf(table, decision) === "incremental" && !decision.tenants;
}

/** Whether every turn must read the table again, whatever the slot says. */
export function isUnfollowed(table: Pick<Facts, "config" | "analysis" | "coverage">): boolean {
  return !followsSlot(table) || everyTurnReason(table) !== undefined;
}

/** What a failed attempt teaches, if another decision could succeed. */
export function doubtAfter({ config }: Facts, { steps, audit }: Decision, error: unknown): Doubt | undefined {
  if (error instanceof KeysUnknown) return error.reason;
  // These tables may hold rows that the source no longer has, so only the user may choose to rebuild them.
  if (hasCode(error, "DAMAGED_FILE") && !audit && config.mode !== "window" && config.keep === "current")
    return { reason: error.message, audit: true };
  if (steps.includes("append") && reconcileRecovers("append", error))
    return { reason: `its inserted rows cannot be appended: ${storableMessage(error)}` };
  if (steps.includes("keys") && reconcileRecovers("fetch by key", error))
    return { reason: `its changed keys cannot be fetched: ${storableMessage(error)}` };
  return undefined;
}

/** What may have changed the query's result since the last sync, with no change in the slot. */
export function redefinitionReason({ cursor, analysis }: Pick<Facts, "cursor" | "analysis">): Reason | undefined {
  const reason = cursor && redefinition(cursor.analysis, analysis);
  return reason ? { reason: cursor.owed ?? reason } : undefined;
}

/** Why the slot's keys may not be the whole of what differs, the most telling first. */
function* doubtsAbout(facts: Facts, snapshot: MvccSnapshot): Generator<Doubt> {
  const { config, phase, changes, coverage, cursor, doubt } = facts;
  const unexplained = (reason: Reason | undefined): Doubt | undefined => reason && { ...reason, unexplained: true };
  if (phase.kind === "following" && phase.drift) yield { reason: phase.drift, audit: true, unexplained: true };
  if (doubt) yield doubt;
  if (config.mode === "full") yield { reason: "its mode is full" };
  // A new partition, a GRANT or a reload by TRUNCATE is no reason to touch the rows before the window.
  const found =
    config.mode === "window"
      ? [isReshaped(facts) && redefinitionReason(facts)]
      : [
          changes.truncated && changes.unknown,
          redefinitionReason(facts),
          unexplained(everyTurnReason(facts)),
          unexplained(coverage.gap),
          changes.unknown,
          fenceAhead(cursor?.fence, snapshot),
          phase.kind === "following" && fenceAhead(phase.fence, snapshot),
          !cursor?.awaitedFor && hasLateCommit(facts, snapshot) && LATE_COMMIT,
          continuedColumn(facts),
          unexplained(facts.analysis.moving && cursor && !cursor.clock ? NO_CLOCK : undefined),
          phase.kind === "following" && cursor && dayChange(cursor.analysis, facts.analysis),
        ];
  for (const reason of found) if (reason) yield reason;
}

const NO_CLOCK = { reason: "its filter moves with the clock, and the last sync did not record the time" };

const LATE_COMMIT = {
  reason: "a transaction that was open when following began has ended, and the slot may lack its changes",
};

function hasLateCommit({ cursor }: Facts, snapshot: MvccSnapshot): boolean {
  return cursor?.awaited.some((xid) => snapshot.sees(xid)) ?? false;
}

/** A doubt about some tenants of a union is none about the others. Undefined if there is no such doubt. */
function tenantsToCompare(facts: Facts, snapshot: MvccSnapshot): string[] | undefined {
  const { config, cursor, analysis, coverage, changes } = facts;
  const rule = tenantRule(analysis);
  if (!rule) return undefined;
  const late = (hasLateCommit(facts, snapshot) && cursor?.awaitedFor) || [];
  const tenants =
    config.mode === "window"
      ? newTenants(cursor?.analysis, analysis)
      : [...staleTenants(cursor?.analysis, analysis), ...(coverage.republished ?? []), ...late];
  return tenants.length > 0 || changes.byRule().has(rule) ? [...new Set(tenants)] : undefined;
}

function hasAppends({ cursor, analysis, changes }: Facts): boolean {
  return !!analysis.appends && (changes.inserts.count > 0 || partitionsChanged(cursor?.analysis, analysis));
}

function everyTurnReason({ analysis, coverage }: Pick<Facts, "analysis" | "coverage">): Reason | undefined {
  return analysis.blindSpots[0] ?? coverage.unpublished[0];
}

function isReshaped({ cursor, analysis }: Facts): boolean {
  const shape = ({ definition, columns, key }: Analysis): string => JSON.stringify([definition, columns, key]);
  if (!cursor || cursor.analysis === analysis) return false;
  return shape(cursor.analysis) !== shape(analysis) || zoneChange(cursor.analysis, analysis) !== undefined;
}

/** A new column is null in every row of the source. In the lake it is not, if it continues a dropped one of its name. */
function continuedColumn({ cursor, analysis, schema }: Facts): Reason | undefined {
  const known = new Set(cursor?.analysis.columns.map(({ name }) => name));
  const column = analysis.columns.find(({ name }, index) => !known.has(name) && schema?.conversion?.sources[index]);
  return column && { reason: `the new column ${column.name} continues a dropped one, whose values were kept` };
}
