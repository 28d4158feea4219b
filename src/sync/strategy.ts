/** A table's third phase: how to bring it in step. These are pure functions of what was observed. */
import { KeysUnknown } from "../capture/keys-unknown.js";
import type { TableConfig } from "../config/tables.js";
import { hasCode, messageOf } from "../errors.js";
import { propertiesDigest } from "../pipeline/definition.js";
import { reconcileRecovers } from "../pipeline/recovery.js";
import type { Strategy } from "../pipeline/state.js";
import type { MvccSnapshot } from "../postgres/snapshot.js";
import type { Analysis } from "../query/analysis.js";
import { newPartitions, redefinition } from "../query/migrations.js";
import type { Reason } from "../query/reason.js";
import type { ObservedTable } from "./observe.js";

export interface Decision extends Partial<Reason> {
  strategy: Strategy;
  /** Compute checksums again from the lake's values, instead of trusting the stored ones. */
  audit?: boolean;
}

/** `--full` and `--where`, as they apply to one table. */
export interface FullRequest {
  full?: boolean;
  where?: string;
}

export type TableFacts = Pick<ObservedTable, "config" | "saved" | "analysis" | "lakeStatus" | "coverage" | "changes"> &
  Partial<Pick<ObservedTable, "definition">>;

/** Anything short of certainty about the changed keys means comparing the whole table. */
export function chooseStrategy(table: TableFacts, snapshot: MvccSnapshot, { full, where }: FullRequest = {}): Decision {
  const { exists, drift } = table.lakeStatus;
  if (!exists) return { strategy: "initial" };
  if (full && !where) return { strategy: "reconcile", reason: "--full was given", audit: true };
  if (drift) return { strategy: "reconcile", reason: drift, audit: true };
  const reason = whyKeysFallShort(table, snapshot);
  if (reason) return { strategy: "reconcile", ...reason, audit: full };
  return { strategy: table.config.mode === "window" ? "window" : "incremental" };
}

/** Whether the table is in step already, so that it needs no connection, no lock and no look at its log. */
export function isIdle(table: TableFacts, snapshot: MvccSnapshot, { full }: FullRequest): boolean {
  if (
    full ||
    table.changes.keys > 0 ||
    table.saved?.properties !== propertiesDigest(table.config, table.definition?.comments)
  )
    return false;
  const { saved, analysis } = table;
  const grew = isReshaped(table) || newPartitions(saved.analysis, analysis).length > 0;
  return !grew && chooseStrategy(table, snapshot).strategy === "incremental";
}

/** What to try when a decision has failed with `error`, if anything. */
export function fallback(config: TableConfig, { strategy, audit }: Decision, error: unknown): Decision | undefined {
  if (error instanceof KeysUnknown) return { strategy: "reconcile", ...error.reason };
  // These tables may hold rows that the source no longer has, so only the user may choose to rebuild them.
  if (hasCode(error, "DAMAGED_FILE") && !audit && config.mode !== "window" && config.keep === "current") {
    return { strategy: "reconcile", reason: error.message, audit: true };
  }
  if (strategy === "incremental" && reconcileRecovers("fetch by key", error)) {
    return { strategy: "reconcile", reason: `its changed keys cannot be fetched: ${messageOf(error)}` };
  }
  return undefined;
}

/** Why every run must reconcile the table, if so. */
export function everyRunReason({ analysis, coverage }: TableFacts): Reason | undefined {
  return analysis.blindSpots[0] ?? coverage.unpublished[0];
}

/** What may have changed the query's result since the last sync, with no change in the slot. */
export function redefinitionReason({ saved, analysis }: TableFacts): Reason | undefined {
  const reason = saved && redefinition(saved.analysis, analysis);
  return reason ? { reason } : undefined;
}

/** Why the slot's keys are not the whole of what changed in the source, if they are not. */
function whyKeysFallShort(table: TableFacts, snapshot: MvccSnapshot): Reason | undefined {
  const { config, changes, coverage } = table;
  if (config.mode === "full") return { reason: "its mode is full" };
  // A new partition, a GRANT or a reload by TRUNCATE is no reason to touch the rows before the window.
  if (config.mode === "window") return isReshaped(table) ? redefinitionReason(table) : undefined;
  if (changes.truncated) return changes.unknown;
  return (
    redefinitionReason(table) ?? everyRunReason(table) ?? coverage.gap ?? changes.unknown ?? lateCommit(table, snapshot)
  );
}

function isReshaped({ saved, analysis }: TableFacts): boolean {
  const shape = ({ definition, columns, key }: Analysis): string => JSON.stringify([definition, columns, key]);
  return saved !== undefined && saved.analysis !== analysis && shape(saved.analysis) !== shape(analysis);
}

function lateCommit({ saved }: TableFacts, snapshot: MvccSnapshot): Reason | undefined {
  if (!saved?.awaited.some((xid) => snapshot.sees(xid))) return undefined;
  return { reason: "a transaction that was open when following began has ended, and the slot may lack its changes" };
}
