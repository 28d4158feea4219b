import { digest } from "../digest.js";
import { Pg2DeltaError } from "../errors.js";
import type { Analysis } from "../query/analysis.js";
import type { Logger } from "../runtime.js";
import type { Storage } from "../storage/storage.js";

const STATE_FORMAT = 1;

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
  /** A checksum, set on writing, which shows damage that leaves valid JSON. */
  seal?: string;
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
  rows: number;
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

/** Tells one version of one Delta table from any other. */
export interface RecordedVersion {
  id: string;
  version: number;
  /** A digest of that version's commit file; null if clean-up has removed it. */
  commit: string | null;
}

/** The folder of the lake that holds a pipeline's own files. */
export function stateFolder(slot: string): string {
  return `${STATE_ROOT}/${slot}`;
}

export function statePath(slot: string): string {
  return `${stateFolder(slot)}/state.json`;
}

/** Undefined when there is none, or none that can be believed. */
export async function readState(lake: Storage, slot: string, logger?: Logger): Promise<State | undefined> {
  const bytes = await lake.read(statePath(slot));
  if (!bytes) return undefined;
  const state = parse(bytes);
  const file = `${lake.location}/${statePath(slot)}`;
  if (state && state.format > STATE_FORMAT) {
    throw new Pg2DeltaError("UNSUPPORTED_FEATURE", `${file} has format ${state.format}, from a newer pg2delta`, {
      remedy: "Upgrade pg2delta.",
    });
  }
  // A table may be named `constructor`.
  if (isWhole(state)) return { ...state, tables: Object.assign(Object.create(null), state.tables) };
  logger?.warn(`${file} is damaged, and is ignored`);
  return undefined;
}

export function emptyState(source: string): State {
  return { format: STATE_FORMAT, source, tables: Object.create(null), undelivered: [] };
}

export function writeState(lake: Storage, slot: string, state: State): Promise<void> {
  return lake.put(statePath(slot), Buffer.from(`${JSON.stringify({ ...state, seal: sealOf(state) })}\n`));
}

function parse(bytes: Buffer): State | undefined {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
}

function isWhole(state: State | undefined): state is State {
  if (state?.format !== STATE_FORMAT || !state.tables || !Array.isArray(state.undelivered)) return false;
  return state.seal === sealOf(state);
}

/** A digest of what decides which changes reach a table. */
function sealOf({ tables }: State): string {
  return digest(Object.entries(tables).map(([name, it]) => [name, it?.lsn, it?.awaited, it?.delta, it?.analysis]));
}
