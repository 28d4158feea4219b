/** Compares ranges of the source with a lake table, under the run's snapshot. It runs on any thread, and writes nothing. */

import { pick, rowsOf, rowsWhere, take } from "../../columnar/batch.js";
import type { Action, Add } from "../../delta/log/actions.js";
import { Snapshot } from "../../delta/log/snapshot.js";
import { KeyGuard } from "../../delta/merge/key-guard.js";
import { SAME, Target } from "../../delta/merge/target.js";
import type { MergeLayout } from "../../delta/schema/definition.js";
import { indexesOf } from "../../delta/schema/layout.js";
import { memoryBudget } from "../../delta/write/memory.js";
import { lockStatement } from "../../postgres/locks.js";
import { type Cost, Meter } from "../../postgres/meter.js";
import { BEGIN_READING } from "../../postgres/snapshot.js";
import { literal } from "../../postgres/sql.js";
import type { KeyRange } from "../../query/key-order.js";
import type { AnalysedQuery, QueryReader } from "../../query/reader.js";
import type { Tally } from "../../query/replacements.js";
import type { Storage } from "../../storage/storage.js";
import { type Emit, RangeReader, type WorkerSetup } from "./range-reader.js";

export interface CompareSetup extends WorkerSetup {
  query: AnalysedQuery;
  /** From `pg_export_snapshot`. */
  snapshotId: string;
  /** The lake table's protocol and metadata, and the files of the merge's target, in its order. */
  defining: Action[];
  files: Add[];
  layout: MergeLayout;
  audit: boolean;
  tolerant: boolean;
}

/** What one round of source rows came to. */
export interface Compared {
  /** The lake rows that equal theirs: indexes into `CompareSetup.files`, and positions in those. */
  same: { files: Uint32Array; positions: Uint32Array };
  /** The other source rows, as the parts of a `Batch`. */
  differing: { bytes: Uint8Array; offsets: Uint32Array }[];
}

export interface ComparedRange {
  replaced: Tally[];
  /** If it was read on a connection that the task does not measure. */
  cost?: Cost;
}

/** Compares one range for each call. */
export function comparing(
  setup: CompareSetup,
  storage: Storage,
): (reader: QueryReader, range: KeyRange, emit: Emit<Compared>) => Promise<ComparedRange> {
  const { layout, tolerant } = setup;
  const table = { storage, snapshot: new Snapshot(0, [setup.defining]), layout, tolerant };
  const target = new Target(table, setup.files, setup.audit, memoryBudget(setup.memoryShare));
  const key = indexesOf(layout, layout.key);
  return async (reader, range, emit) => {
    const guard = new KeyGuard(pick(layout.fields, key));
    for await (const round of target.rounds(reader.range(range))) {
      guard.check(pick(round, key));
      const { files, positions, states } = await target.match(round);
      const same = rowsWhere(rowsOf(round), (row) => states[row] === SAME);
      const others = rowsWhere(rowsOf(round), (row) => states[row] !== SAME);
      await emit({
        same: { files: same.map((row) => files[row]), positions: same.map((row) => positions[row]) },
        differing: take(round.slice(0, layout.dataColumns), others).map(({ bytes, offsets }) => ({ bytes, offsets })),
      });
    }
    return { replaced: reader.replacements.tallies };
  };
}

/** A worker thread's. The task that started it holds the table's lock throughout, and checks the catalog afterwards. */
export class RangeComparer extends RangeReader<KeyRange, Compared, ComparedRange, CompareSetup> {
  #compare: ReturnType<typeof comparing> | undefined;
  /** The server process that is in the snapshot. */
  #entered: number | undefined;

  override async connected<T>(work: (pid: number) => Promise<T>): Promise<T> {
    const { query, snapshotId } = this.setup;
    const { connection } = await this.readerFor(query);
    // To wait would be to queue behind DDL that itself waits for the task.
    const lock = `${lockStatement(query.analysis.lock)} nowait`;
    if (this.#entered !== connection.pid)
      await connection.query(`${BEGIN_READING}; set transaction snapshot ${literal(snapshotId)}; ${lock}`);
    this.#entered = connection.pid;
    return work(connection.pid);
  }

  async run(range: KeyRange, emit: Emit<Compared>): Promise<ComparedRange> {
    const { query } = this.setup;
    this.#compare ??= comparing(this.setup, (await this.lake()).at(query.config.name));
    const compare = this.#compare;
    return this.connected(async () => {
      const [reader, meter] = [await this.readerFor(query), new Meter()];
      const result = await meter.during(reader.connection, query.analysis.relations, () =>
        compare(reader, range, emit),
      );
      return { ...result, cost: meter.cost };
    });
  }
}
