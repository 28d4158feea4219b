/** Writes ranges of a first load, each read in a short transaction of its own. It runs on any thread or machine. */

import { setTimeout as sleep } from "node:timers/promises";
import { rowsOf, tap } from "../../columnar/batch.js";
import { Merge } from "../../delta/merge/merge.js";
import type { TableDefinition } from "../../delta/schema/definition.js";
import { Transaction } from "../../delta/transaction.js";
import { asPg2DeltaError } from "../../errors.js";
import type { Connection } from "../../postgres/connection.js";
import { isRecoveryConflict } from "../../postgres/failures.js";
import { inShortTries, lockStatement } from "../../postgres/locks.js";
import { Meter } from "../../postgres/meter.js";
import { BEGIN_READING } from "../../postgres/snapshot.js";
import { assertReadable, type ReadableServers } from "../../postgres/standby.js";
import { locateBadText, refusedBytes } from "../../query/bad-text.js";
import { assertCurrent, assertNamesHeld } from "../../query/catalog-changes.js";
import type { KeyRange } from "../../query/key-order.js";
import type { AnalysedQuery, QueryReader } from "../../query/reader.js";
import type { Receipt } from "../../state/manifest.js";
import { type Emit, RangeReader } from "./range-reader.js";

/** How often a range is read while a replica keeps cancelling it. */
const MOST_ATTEMPTS = 5;
const FIRST_PAUSE_MS = 200;
/** A range is cut to fill about one file in each partition. This slack spares it a second, tiny one. */
const FILE_SIZE_SLACK = 1.5;

export interface WriteJob extends AnalysedQuery {
  /** `Manifest.id`. */
  load: string;
  definition: TableDefinition;
  range: KeyRange;
  servers: ReadableServers;
}

/** `emit` is told of rows as they are read, and given their count back, negative, if they must be read again. */
export class RangeWriter extends RangeReader<WriteJob, number, Receipt> {
  async run(job: WriteJob, emit: Emit<number>): Promise<Receipt> {
    const meter = new Meter();
    for (let attempt = 1; ; attempt++) {
      const reader = await this.readerFor(job);
      try {
        return await this.#write(job, reader, meter, emit);
      } catch (error) {
        await reader.connection.query("rollback").catch(() => {});
        const bytes = refusedBytes(error);
        if (bytes) throw await locateBadText(reader, bytes, asPg2DeltaError(error)).catch(() => error);
        if (!isRecoveryConflict(error) || attempt === MOST_ATTEMPTS) throw error;
      }
      await emit(-reader.fetched);
      await sleep(FIRST_PAUSE_MS * 2 ** (attempt - 1), undefined, { signal: this.signal });
    }
  }

  async #write(job: WriteJob, reader: QueryReader, meter: Meter, emit: Emit<number>): Promise<Receipt> {
    const { connection } = reader;
    const { memoryShare } = this.setup;
    await assertReadable(connection, job.servers);
    await this.#begin(connection, job);
    const transaction = new Transaction((await this.lake()).at(job.config.name), undefined, {
      fileTag: job.load,
      memoryShare,
    });
    const definition = { ...job.definition, fileSize: FILE_SIZE_SLACK * job.definition.fileSize, changeFeed: false };
    const merge = new Merge(transaction, definition, { signal: this.signal, memoryShare });
    return transaction.write(async () => {
      const rows = tap(reader.range(job.range), (batch) => void emit(rowsOf(batch)));
      await meter.during(connection, job.analysis.relations, () => merge.upsert(rows));
      await assertNamesHeld(connection, job.analysis);
      await connection.query("rollback");
      const replayed = await assertReadable(connection, job.servers);
      await merge.finish();
      const files = transaction.actions.flatMap(({ add }) => add ?? []);
      return { files, rows: reader.fetched, replaced: reader.replacements.tallies, cost: meter.cost, replayed };
    });
  }

  /** The locks come before the snapshot, so the catalog that it sees is the one that the rows are read by. */
  async #begin(connection: Connection, { analysis }: AnalysedQuery): Promise<void> {
    let previousTry = "";
    await inShortTries(this.setup.config.source.lock_timeout.ms, (limit) => {
      const begin = `${previousTry} ${BEGIN_READING}`;
      previousTry = "rollback;";
      return connection.query(`${begin}; ${limit}; ${lockStatement(analysis.lock)}`);
    }).catch(async (error) => {
      // The table may be gone from under its name.
      await connection.query("rollback");
      await assertCurrent(connection, analysis);
      throw error;
    });
    await assertCurrent(connection, analysis);
  }
}
