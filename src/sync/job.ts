import { PendingChanges } from "../capture/changes.js";
import type { TableConfig } from "../config/tables.js";
import { type TableDefinition, validateDefinition } from "../delta/schema/definition.js";
import { asPg2DeltaError, type Pg2DeltaError } from "../errors.js";
import { definitionDigest, definitionOf } from "../pipeline/definition.js";
import { LakeTable } from "../pipeline/lake-table.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { TableState } from "../pipeline/state.js";
import type { Analysis } from "../query/analysis.js";
import type { Reason } from "../query/reason.js";
import { emptyReport, type TableReport } from "./report.js";

/** One table's part in a run. Each step fills in more of it, or fails it and leaves the others to go on. */
export class Job {
  readonly pipeline: Pipeline;
  readonly config: TableConfig;
  readonly saved: TableState | undefined;
  readonly table: LakeTable;
  readonly report: TableReport;
  failure: Pg2DeltaError | undefined;

  /** How the slot sees its sources now, as in `TableState`. */
  capture = "";
  /** Why the slot may lack changes that the table needs. */
  gap: Reason | undefined;
  /** Its sources that the publication leaves out. */
  unpublished: Reason[] = [];
  awaited: number[];
  changes = new PendingChanges();
  /** Whether this run changed its rows or its columns. */
  committed = false;
  /** The partitions that this run wrote to, by `partitionId`. */
  readonly touched = new Set<string>();

  #analysis: Analysis | undefined;

  constructor(pipeline: Pipeline, config: TableConfig, adopt: boolean) {
    const { state, lake } = pipeline;
    this.pipeline = pipeline;
    this.config = config;
    this.saved = state.tables[config.name];
    const owner = { source: state.source, slot: pipeline.config.source.slot, adopt };
    this.table = new LakeTable(lake.at(config.name), owner, this.saved?.delta);
    this.report = emptyReport(config.name, this.saved?.delta.version ?? null);
    this.awaited = this.saved?.awaited ?? [];
    if (this.saved?.analysis.definition === definitionDigest(config)) this.#analysis = this.saved.analysis;
  }

  get followsSlot(): boolean {
    return this.config.mode === "cdc";
  }

  /** Only once `prepare` has succeeded. */
  get analysis(): Analysis {
    return this.#analysis as Analysis;
  }

  get definition(): TableDefinition {
    const { state, config } = this.pipeline;
    return definitionOf(this.config, this.analysis, { source: state.source, slot: config.source.slot });
  }

  /** Whether the analysis is the one that the state kept. */
  get recalled(): boolean {
    return this.#analysis === this.saved?.analysis;
  }

  /** Checks all that can be checked without reading a row. Call it outside a transaction. */
  async prepare(): Promise<void> {
    const { session, server } = this.pipeline;
    await this.table.inspect();
    this.#analysis ??= await (await import("../query/analysis.js")).analyse(session, this.config, server.role);
    validateDefinition(this.definition);
  }

  /** Has the next `prepare` ask Postgres again. */
  forgetAnalysis(): void {
    this.#analysis = undefined;
  }

  /** Runs a step unless an earlier one failed. Only a lost connection or an interruption ends the whole run. */
  async attempt(step: (job: Job) => Promise<void>): Promise<void> {
    if (this.failure) return;
    try {
      await step(this);
    } catch (error) {
      const { session, runtime } = this.pipeline;
      runtime.signal?.throwIfAborted();
      if (session.main.failure) throw session.main.failure;
      this.fail(asPg2DeltaError(error).within(`table ${this.config.name}`));
    }
  }

  fail(failure: Pg2DeltaError): void {
    this.failure = failure;
    this.report.error = failure.toJSON();
  }
}

export function healthy(jobs: Job[]): Job[] {
  return jobs.filter((job) => !job.failure);
}
