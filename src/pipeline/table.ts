/** What a pipeline remembers of a table between turns. All of it is a hint: each turn checks the state and the lake. */

import type { TableConfig } from "../config/tables.js";
import type { Pg2DeltaError } from "../errors.js";
import type { Analysis } from "../query/analysis.js";
import type { Doubt } from "../query/reason.js";
import type { Cursor } from "../state/state.js";
import type { StateStore } from "../state/store.js";
import type { KnownLog } from "../tables/lake-table.js";
import type { Phase, TableRequest } from "../tables/prepare.js";
import type { Background } from "./background.js";
import type { TableReport } from "./report.js";
import { Timing } from "./schedule.js";

export class Table extends Timing {
  config: TableConfig;
  /** As the last turn found it. */
  phase: Phase = { kind: "new" };
  /** What the user asked for it, until that is done. */
  request: TableRequest;
  job: Job | undefined;
  /** It takes no turn until a job has ended. */
  postponed = false;
  /** Every turn reads it again, so the slot owes it nothing. */
  unfollowed = false;
  /** Cleared until the next round by a maintenance job. Else a vacuum that stays due would follow itself for ever. */
  mayVacuum = true;
  /** Spare the next turn an analysis, a replay of the log, and an attempt that has failed. */
  analysis: Analysis | undefined;
  log: KnownLog | undefined;
  doubt: Doubt | undefined;
  /** The commit that this round has published, or has failed to. */
  published: string | null | undefined;
  /** As `Entry.loaded`. */
  loaded: string | undefined;
  /** What was done to it since the last report. */
  report: TableReport | undefined;

  constructor(config: TableConfig, request: TableRequest) {
    super();
    this.config = config;
    this.request = request;
  }

  get name(): string {
    return this.config.name;
  }

  /** Whether `max_deleted` refused its last attempt. */
  get isHeld(): boolean {
    return this.failure?.code === "TOO_MANY_DELETES";
  }

  /** Where it stands in the slot, or will once its job has ended; not counting its backlog. */
  cursorIn(state: StateStore): Cursor | undefined {
    return this.job?.cursor ?? (this.phase.kind === "loading" ? this.phase.manifest.state : state.table(this.name));
  }

  isDue(now: number): boolean {
    return !this.job && !this.postponed && this.dueAt <= now;
  }
}

/** How a piece of work on a table ended. */
export interface Outcome {
  report: TableReport;
  error?: Pg2DeltaError;
}

/** Work on one table that goes on beside the turns. The pipeline keeps the slot's lock until it has ended. */
export interface Job {
  kind: "ranges" | "write" | "maintenance";
  /** Where the table will stand in the slot afterwards. Without it, the slot waits for the job. */
  cursor?: Cursor;
  work: Background<Outcome>;
}

/** Told when a piece of work begins and ends. `table` is set for a job. */
export type OnWork = (work: { stage: "tables" | "on_change"; table?: string }, isRunning: boolean) => void;

/** What the user asks of the first round. */
export interface SyncRequest {
  /** Compare every row with the lake's real values. */
  full?: boolean;
  /** Let the tables lose more rows than `max_deleted`. */
  allowDeletes?: boolean;
  /** With `full` or `allowDeletes`: only these tables. The others still get their pending changes. */
  tables?: string[];
  /** With `full`: only the rows that meet this SQL condition. */
  where?: string;
  /** Take over tables, or a slot, that this pipeline did not create. */
  adopt?: boolean;
}
