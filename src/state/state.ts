import type { ErrorCode } from "../errors.js";
import type { Cost } from "../postgres/meter.js";
import type { Analysis } from "../query/analysis.js";
import type { Reason } from "../query/reason.js";
import type { Growth } from "./growth.js";

/** state/ holds what a pipeline stores beside its tables. What an earlier release stored passes through upgrade.ts. */
export const STATE_FORMAT = 2;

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
  /** By table, the changes that the slot has given and the table has yet to merge. */
  backlogs: Record<string, Span[]>;
}

/** Where some rows stand in the slot: those of a table, of a staged load, or of a version that a job is writing. */
export interface Cursor {
  /** Every commit before this position is in them. */
  lsn: string;
  /** They may also hold commits up to here, as when `lsn` had to stop short of one that was not yet visible. */
  ahead?: string | "unknown";
  /** The snapshot that they equal. Tables with the same one form a consistent cut. */
  pass?: Pass;
  /** If the table appends: that snapshot, as Postgres prints it. What it sees is not appended again. */
  fence?: string;
  /** With a moving filter: the instant at which they equal the query. */
  clock?: string;
  timeline: number;
  serverStartedAt: string;
  /** How the slot saw their sources: the plugin and, with pgoutput, their place in the publication. */
  capture: string;
  /** By oid, each partition's part in that, so that the others can be checked once it has gone. */
  stamps?: Record<number, string>;
  /** Transactions that were open when capture began, whose changes may never be decoded. */
  awaited: number[];
  /** Set if only these tenants of a union can lack those changes. */
  awaitedFor?: string[];
  /** Why the next turn must reconcile, if it must. */
  owed?: string;
  /** Reused for as long as the definition and the catalog's fingerprint stay the same. */
  analysis: Analysis;
  rows: number;
  /** The link indexes, each at the version that shows the same snapshot. */
  links?: RecordedLinks;
}

/** A table as its last successful sync left it. */
export interface TableState extends Cursor {
  delta: RecordedVersion;
  /** The pass before, which is the latest cut while a turn is committing; and its version, unless that is `delta`'s. */
  previousPass?: Pass;
  previousVersion?: number;
  /** Earlier passes that it shares with tables that have `sync_every`. */
  spacedPasses?: PastPass[];
  /** What the next version would have lost, when `max_deleted` last refused it. */
  held?: Loss;
  /** Its moving filter's edges were last found by a scan, so in a watch only a round moves its clock. */
  scansEdges?: true;
  /** From `iceberg: true` until what it published has been removed; and while its catalog entry fails. */
  published?: Publication;
  /** A digest of what the catalog was last told of it. */
  announced?: string;
  /** With `mode: window`. */
  late?: LateBounds;
  /** Since its first load. */
  growth?: Growth;
  cost?: RecordedCost;
  /** A digest of the settings that become table properties. */
  properties: string;
  /** Its `table:`, by which a run with no file tells whether it had other settings. */
  mirrors?: string;
  /** It was discovered, and its source table has since been dropped or renamed. */
  dropped?: true;
  /** Then, if its rows live on in the source: why it follows them no more. */
  stopped?: string;

  strategy: Strategy;
  /** ISO times. */
  lastSuccess: string;
  lastChange: string;
  lastVacuum: string;
}

export interface Publication {
  /** Why the last attempt failed. */
  failure?: { code: ErrorCode; message: string; remedy?: string };
}

/** What a table's successful syncs have cost Postgres. One with nothing to do is not counted. */
export interface RecordedCost {
  last: Cost;
  total: Cost;
  /** The rows read for its last load or reconcile, and how many its sources had then. */
  whole?: { rows: number; size: number };
  /** A sync has said that its fetches are dear. */
  warned?: true;
}

/** For each transaction that was open at a snapshot, the least value that it may give the watermark column, in microseconds. */
export type LateBounds = Record<string, number>;

/** Names the snapshot of one turn. A position alone is not enough: two snapshots can share one. */
export interface Pass {
  lsn: string;
  time: string;
  /** The longest `sync_every` among the tables that took part, in milliseconds. */
  spacing?: number;
}

/** A pass, and the table's version at it. Without `version`, that is the current one. */
export interface PastPass {
  pass: Pass;
  version?: number;
}

/** How many of a table's current rows a version loses. */
export interface Loss {
  lost: number;
  rows: number;
}

/** The changes that the slot gave for a table over a stretch of the WAL. It starts where the span before it ends. */
export interface Span {
  /** The snapshot that it starts at. It belongs to a table that is at that one, or whose earlier span leads to it. */
  after: Pass;
  /** Every commit before this position is in it, or was before it. */
  to: string;
  /** As in `Cursor`, at its end, if it is for inserted rows. */
  fence?: string;
  ahead?: string;
  timeline: number;
  serverStartedAt: string;
  /** Row changes, as `PendingChanges` counts them. */
  events: number;
  /** Why the changed keys are not known. Then it has no segment. */
  unknown?: Reason;
  segments: Segment[];
}

/** Distinct keys, or inserted rows, in files of the backlog's folder. */
export interface Segment {
  keys: number;
  /** Of inserted rows. */
  bytes?: number;
  /** Each is named by the digest of its bytes. */
  files: string[];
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
  return { format: STATE_FORMAT, source, tables: Object.create(null), undelivered: [], backlogs: Object.create(null) };
}
