import type { Analysis } from "../query/analysis.js";
import type { Growth } from "./growth.js";

export const STATE_FORMAT = 1;

/** The folder of the lake that holds a folder for each pipeline. */
export const STATE_ROOT = "_pg2delta";

/** How a run brings a table in step. */
export type Strategy = "initial" | "incremental" | "reconcile" | "window";

/** What a pipeline remembers between runs. Losing it costs one reconcile. */
export interface State {
  format: typeof STATE_FORMAT;
  /** `<system identifier>/<database>`. */
  source: string;
  tables: Record<string, TableState>;
  /** The tables with changes that `on_change` has yet to succeed for. */
  undelivered: string[];
}

/** A table as its last successful sync left it. */
export interface TableState {
  /** Every commit before this position is in the table. */
  lsn: string;
  /** The table also holds commits beyond `lsn`, which had to stop short of one that was not yet visible. */
  aheadOfLsn: boolean;
  /** Then it holds no commit beyond this position. Older versions of pg2delta did not record it. */
  aheadTo?: string;
  timeline: number;
  serverStartedAt: string;
  /** How the slot saw its sources: the plugin and, with pgoutput, their place in the publication. */
  capture: string;
  /** Transactions that were open when capture began, whose changes may never be decoded. */
  awaited: number[];
  /** Why the next run must reconcile, if it must. */
  owed?: string;

  delta: RecordedVersion;
  /** The snapshot that `delta` equals. Tables with the same one form a consistent cut. */
  pass?: Pass;
  /** The one before, which is the latest cut while a run is committing; and its version, unless that is `delta`'s. */
  previousPass?: Pass;
  previousVersion?: number;
  rows: number;
  /** Its link indexes, each at the version that shows the same snapshot. */
  links?: RecordedLinks;
  /** Since its first load. */
  growth?: Growth;
  /** A digest of the settings that become table properties. */
  properties: string;
  /** Its `table:`, so that commands given no configuration know what the lake mirrors. */
  mirrors?: string;
  /** It was discovered, and its source table has since been dropped or renamed. */
  dropped?: true;
  /** Reused for as long as the definition and the catalog's fingerprint stay the same. */
  analysis: Analysis;

  strategy: Strategy;
  /** ISO times. */
  lastSuccess: string;
  lastChange: string;
  lastVacuum: string;
}

/** Names the snapshot of one pass of a run. */
export interface Pass {
  lsn: string;
  time: string;
}

/** Tells one version of one Delta table from any other. */
export interface RecordedVersion {
  id: string;
  version: number;
  /** A digest of that version's commit file; null if clean-up has removed it. */
  commit: string | null;
}

/** By the name of the index's folder. */
export type RecordedLinks = Record<string, RecordedVersion & { rows: number; lastVacuum: string }>;

/** The folder of the lake that holds a pipeline's own files. */
export function stateFolder(slot: string): string {
  return `${STATE_ROOT}/${slot}`;
}

export function statePath(slot: string): string {
  return `${stateFolder(slot)}/state.json`;
}

export function emptyState(source: string): State {
  return { format: STATE_FORMAT, source, tables: Object.create(null), undelivered: [] };
}
