import type { TableConfig } from "../../config/tables.js";
import type { Strategy, TableReport } from "../../pipeline/report.js";
import type { Reason } from "../../query/reason.js";

export interface PlanCheck {
  name:
    | "server"
    | "wal_level"
    | "slot"
    | "replication"
    | "free_slot"
    | "transactions"
    | "plugin"
    | "idle_slot"
    | "replica"
    | "retain"
    | "wal_cap"
    | "publication"
    | "lake"
    | "catalog"
    | "webhook"
    | "run";
  /** A sync would stop at a check that `failed`, and go on after a `warning`. */
  status: "ok" | "warning" | "failed";
  message: string;
  remedy?: string;
}

export interface PlannedColumn {
  name: string;
  lake_name: string;
  postgres_type: string;
  delta_type: string;
}

export interface PlannedSource {
  table: string;
  /** How each rule finds the keys that a change affects; empty if the table is not followed. */
  followed_by: string[];
  /** If it has a link index: the columns that this copies into the lake. */
  link_index?: string[];
  /** The used columns, if the lake may keep a digest of them so as to skip updates of the others. */
  digests?: string[];
}

/** What syncing does to a table, on this run and on later ones. */
export interface TableEffect {
  /** How changes arrive once it is loaded. `mixed`: some by key, and those of `reconciles_if` by a reconcile. */
  upkeep: "incremental" | "mixed" | "reconcile" | "window";
  key: string[];
  /** Set for a union: how many schemas it has now. */
  tenants?: number;
  partition_by: string[];
  writes: string;
  deletes: string;
  history: string;
  schema_changes: string;
  columns: PlannedColumn[];
  /** How the next sync changes the columns of the table that is in the lake. */
  column_changes: string[];
  sources: PlannedSource[];
  /** While there is any, every run reconciles. */
  reconciles_always: Reason[];
  /** Ordinary row changes that would force a reconcile. */
  reconciles_if: Reason[];
  /** The hand-written rules that are taken on trust. */
  risks: string[];
  warnings: string[];
}

export interface TablePlan extends Pick<TableReport, "name" | "reason" | "remedy" | "error"> {
  mode: TableConfig["mode"];
  /** What a sync would report now; null if the table or the set-up fails first. */
  strategy: Strategy | null;
  /** Row events in the slot, on the tables that it reads. */
  pending_changes: number;
  /** Null if the table fails. */
  effect: TableEffect | null;
}

export interface PlanReport {
  /** What a sync would exit with, as far as can be told without reading rows. */
  exit_code: 0 | 1 | 2 | 3;
  checks: PlanCheck[];
  tables: TablePlan[];
  /** The database's tables that no lake table reads, by their SQL names. */
  left_out: string[];
  /** The lake's tables that this pipeline wrote and syncs no more. */
  orphans: string[];
}
