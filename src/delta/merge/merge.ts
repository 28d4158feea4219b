/**
 * MERGE by key. Source rows are looked up in the table (target.ts) and compared by checksum. New rows go to new files,
 * and the files that hold changed rows are rewritten or given a deletion vector (file-edits.ts).
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#add-file-and-remove-file
 */

import { type Batch, combine, pick, rowsOf, rowsWhere, take, tap } from "../../columnar/batch.js";
import { ABSENT, CellIndex } from "../../columnar/cell-index.js";
import { Column } from "../../columnar/column.js";
import { constant } from "../../columnar/values.js";
import type { Operation } from "../log/commit.js";
import { removeAction } from "../log/paths.js";
import { assertWritable } from "../log/protocol.js";
import { liveRows } from "../log/row-count.js";
import type { DataFile } from "../read/data-file.js";
import type { SchemaChange } from "../schema/columns.js";
import { diffColumns } from "../schema/columns.js";
import {
  addedColumns,
  definingActions,
  layoutFor,
  type MergeLayout,
  type SystemColumn,
  type TableDefinition,
} from "../schema/definition.js";
import { holdings } from "../schema/keep.js";
import { indexesOf } from "../schema/layout.js";
import type { Transaction } from "../transaction.js";
import { type MemoryBudget, memoryBudget } from "../write/memory.js";
import { RowWriter } from "../write/row-writer.js";
import { ChangeFeed, type ChangeObserver } from "./change-feed.js";
import { ChangedColumns } from "./changed-columns.js";
import { type ConvertedTable, dropInterimFiles } from "./convert-table.js";
import { FileEdits } from "./file-edits.js";
import { keyFilter } from "./key-filter.js";
import { KeyGuard } from "./key-guard.js";
import type { KnownKeys } from "./known-keys.js";
import { PastRows } from "./past-rows.js";
import { MISSING, SAME, Target, type TargetTable, type Unmatched } from "./target.js";
import { recordWholeFiles } from "./whole-file-feed.js";

export interface MergeCounts {
  inserted: number;
  updated: number;
  deleted: number;
  unchanged: number;
}

export interface MergeOptions {
  /** Recompute checksums from the lake's values, instead of trusting the stored ones. */
  audit?: boolean;
  /** Drop what cannot be read. Only for an audit that is given every row of the source. */
  tolerant?: boolean;
  signal?: AbortSignal;
  /** From 0 to 1, its part of the memory when merges run side by side. */
  memoryShare?: number;
  /** From `convertTable`. Without it, a row that is replaced or deleted is not kept, as befits a first load. */
  converted?: ConvertedTable;
  /** When the source was read, which is when past rows end and new versions start. */
  at?: Date;
  /** The data columns in which a difference by rounding is no new version. */
  floatSums?: number[];
  /** What earlier merges learnt of the table's files. */
  knownKeys?: KnownKeys;
}

/**
 * One MERGE by key, in bounded memory: `upsert` the source's rows, delete what it no longer has, `finish`, and commit
 * the transaction. Until then the table is untouched.
 */
export class Merge {
  readonly counts: MergeCounts = { inserted: 0, updated: 0, deleted: 0, unchanged: 0 };
  readonly layout: MergeLayout;
  readonly target: Target;
  readonly #change: Exclude<SchemaChange, "extended">;
  readonly #pairsRows: boolean;
  readonly #transaction: Transaction;
  readonly #writer: RowWriter;
  readonly #edits: FileEdits;
  readonly #feed: ChangeObserver | undefined;
  readonly #past: PastRows | undefined;
  readonly #converted: ConvertedTable | undefined;
  readonly #memory: MemoryBudget;
  readonly #hasFeed: boolean;
  readonly #signal: AbortSignal | undefined;
  readonly #now = constant({ kind: "timestamp" }, new Date(), 1).cell(0);

  constructor(transaction: Transaction, wanted: TableDefinition, options: MergeOptions = {}) {
    const { storage, base } = transaction;
    const { converted, at = new Date(), audit = false, floatSums = [] } = options;
    const { snapshot, definition } = converted ?? { snapshot: base, definition: wanted };
    const memory = memoryBudget(options.memoryShare);
    if (snapshot) assertWritable(snapshot);
    const layout = layoutFor(definition, snapshot);
    const table = {
      storage,
      snapshot,
      layout,
      tolerant: options.tolerant,
      knownKeys: options.knownKeys,
    } as TargetTable;
    this.layout = layout;
    this.#signal = options.signal;
    const change = snapshot ? diffColumns(snapshot, layout).kind : "replaced";
    // Old files read as null in an added column, and their checksums still hold.
    this.#change = change === "extended" ? "none" : change;
    this.#pairsRows = change === "none" || (change !== "replaced" && layout.key.length > 0);
    this.#transaction = transaction;
    this.#transaction.add(...definingActions(snapshot, definition));
    this.#writer = new RowWriter(transaction, layout, memory);
    // An audit trusts no stored checksum, and past rows are edited in other ways than a merge's.
    const trustsChecksums = !audit && !layout.closedAt;
    const changed = new ChangedColumns(layout, indexesOf(layout, addedColumns(snapshot, layout)));
    this.#edits = new FileEdits(transaction, layout, memory, trustsChecksums ? changed : undefined);
    this.#past = layout.closedAt
      ? new PastRows(table, this.#edits, { converted, at, audit, memory, floatSums })
      : undefined;
    this.#converted = converted;
    this.#memory = memory;
    this.#hasFeed = definition.changeFeed;
    // Across a schema change the rows that are not merged change too, so `finish` records whole files instead.
    const sameColumns = this.#change === "none" && (converted?.outdated ?? "none") === "none";
    this.#feed = definition.changeFeed && sameColumns ? new ChangeFeed(transaction, layout, memory) : undefined;

    const files = snapshot && this.#change !== "replaced" ? snapshot.files : [];
    const kept = files.filter((add) => holdings(add, layout.closedAt) !== "past");
    this.target = new Target(table, kept, audit, memory);
    if (snapshot && this.#change === "replaced") {
      for (const add of snapshot.files) transaction.add({ remove: removeAction(add, true) });
      this.counts.deleted = liveRows(snapshot);
    }
  }

  /** The rows that it takes from the table so far. Where new columns leave no way to pair old rows with new ones, the net loss. */
  get lostRows(): number {
    const { inserted, deleted } = this.counts;
    return this.#pairsRows ? deleted : Math.max(0, deleted - inserted);
  }

  /** `batches` hold the data's columns, sorted by key. No key may come twice, in one call or across calls. */
  async upsert(batches: AsyncIterable<Batch>): Promise<void> {
    const key = indexesOf(this.layout, this.layout.key);
    const guard = new KeyGuard(pick(this.layout.fields, key));
    for await (const round of this.target.rounds(batches)) {
      this.#signal?.throwIfAborted();
      guard.check(pick(round, key));
      const rows = this.#withSystemColumns(round);
      if (this.target.files.length > 0 || this.#feed || this.#converted) await this.#upsertRound(round, rows);
      else {
        this.counts.inserted += rowsOf(rows);
        await this.#writer.write(rows);
      }
    }
  }

  /** Adds rows to a table with no key, whether or not it has their like. */
  async append(batches: AsyncIterable<Batch>): Promise<void> {
    for await (const round of this.target.rounds(batches)) {
      this.#signal?.throwIfAborted();
      const all = rowsWhere(rowsOf(round), () => true);
      // A copy, since the next round takes this one's memory.
      const rows = take(this.#withSystemColumns(round), all);
      this.counts.inserted += all.length;
      await this.#feed?.record("insert", rows, all);
      await this.#writer.write(rows);
    }
  }

  /**
   * Upserts `batches`, and deletes those of `keys` that they lack. Returns the keys that were on neither side.
   * `onOther` is called before a row whose key is not among `keys`.
   */
  async replaceKeys(keys: Batch, batches: AsyncIterable<Batch>, onOther?: () => void): Promise<Batch> {
    const key = indexesOf(this.layout, this.layout.key);
    const index = new CellIndex(combine(keys));
    const returned = new Uint8Array(rowsOf(keys));
    await this.upsert(
      tap(batches, (batch) => {
        const cells = combine(pick(batch, key));
        for (let row = 0; row < cells.rows; row++) {
          const found = index.find(cells, row);
          if (found !== ABSENT) returned[found] = 1;
          else onOther?.();
        }
      }),
    );
    const gone = rowsWhere(returned.length, (row) => index.firsts[row] === row && !returned[row]);
    return this.deleteKeys(take(keys, gone));
  }

  /** Deletes the rows with these keys, except any that were upserted. Returns the keys that matched no row. */
  async deleteKeys(keys: Batch): Promise<Batch> {
    if (rowsOf(keys) === 0) return keys;
    const { files, positions } = await this.target.locate(keys);
    const found = rowsWhere(files.length, (row) => files[row] !== ABSENT);
    for (const row of found) this.#delete(this.target.files[files[row]], positions[row]);
    this.counts.deleted += found.length;
    return take(
      keys,
      rowsWhere(files.length, (row) => files[row] === ABSENT),
    );
  }

  /** Deletes the rows that have one of `values` in the columns `indexes`, except any that were upserted. */
  async deleteMatching(indexes: number[], values: Batch): Promise<void> {
    const wanted = new CellIndex(combine(values));
    for await (const found of this.target.unmatched(indexes, keyFilter(this.layout, indexes, values))) {
      const cells = combine(found.columns);
      this.deleteRows({ ...found, rows: found.rows.filter((row) => wanted.find(cells, row) !== ABSENT) });
    }
  }

  /** Deletes rows that `target.unmatched` gave. */
  deleteRows({ file, start, rows }: Omit<Unmatched, "columns">): void {
    for (const row of rows) {
      file.matched.add(start + row);
      this.#delete(file, start + row);
    }
    this.counts.deleted += rows.length;
  }

  /** Deletes every row that was not upserted. */
  async deleteUnmatched(): Promise<void> {
    for await (const rows of this.target.unmatched([])) this.deleteRows(rows);
  }

  /** Writes what is left to write and makes it durable. If nothing changed, it has added no action. */
  async finish(): Promise<void> {
    for (const file of this.target.files) {
      // Once the property is off, Trino ignores the deletion vectors of a checkpoint, and returns their rows.
      const strayVector = file.add.deletionVector && !this.layout.deletionVectors;
      // Files are matched to the schema by name, so an old one would bring a dropped column back if it returned.
      if (file.damaged || strayVector || this.#change === "evolved") this.#edits.forceRewrite(file);
    }
    await this.#past?.write(this.#writer, this.#feed, this.#signal);
    await this.#writer.close();
    await this.#edits.apply(this.#feed, this.#signal);
    await this.#feed?.close();
    await this.#transaction.settle();
    if (this.#converted) await dropInterimFiles(this.#transaction);
    if (this.#hasFeed) await recordWholeFiles(this.#transaction, this.layout, this.#memory, this.#converted?.sources);
  }

  #delete(file: DataFile, position: number): void {
    if (this.#past) this.#past.delete(file, position);
    else this.#edits.delete(file, position);
  }

  /** A round as rows of the table. */
  #withSystemColumns(round: Batch): Batch {
    const { dataColumns, system } = this.layout;
    const values: Record<SystemColumn, Column> = {
      checksum: round[dataColumns],
      ingestedAt: Column.repeat(this.#now, rowsOf(round)),
    };
    const rows = round.slice(0, dataColumns);
    for (const [role, index] of Object.entries(system)) rows[index] = values[role as SystemColumn];
    this.#past?.fill(rows);
    return rows;
  }

  async #upsertRound(round: Batch, rows: Batch): Promise<void> {
    const count = rowsOf(rows);
    const revised = await this.#past?.match(this.target, round, rows);
    const { files, positions, states } = revised ?? (await this.target.match(round));
    const fileOf = (row: number): DataFile => this.target.files[files[row]];
    const isSame = (row: number): boolean => states[row] === SAME && this.#change === "none";
    const inserted = rowsWhere(count, (row) => states[row] === MISSING);
    const updated = rowsWhere(count, (row) => states[row] !== MISSING && !isSame(row));
    for (const row of updated) this.#edits.supersede(fileOf(row), positions[row]);
    this.counts.inserted += inserted.length;
    this.counts.updated += updated.length;
    this.counts.unchanged += count - inserted.length - updated.length;
    await this.#feed?.record("insert", rows, revised?.added ?? inserted);
    await this.#feed?.record("update_postimage", rows, revised?.replacing ?? updated);

    const partition = indexesOf(this.layout, this.layout.partitionBy);
    const room = this.#edits.hasRoomFor(rows);
    const stays = new Uint8Array(count);
    for (const row of room ? updated : []) {
      const file = fileOf(row);
      if (file.copyable && partition.every((index) => rows[index].sameCell(row, file.partitionCell(index), 0)))
        stays[row] = 1;
    }
    this.#edits.replace(
      rows,
      updated.filter((row) => stays[row]),
      fileOf,
      positions,
    );
    const moved = rowsWhere(count, (row) => !stays[row] && !isSame(row));
    await this.#writer.write(moved.length === count ? rows : take(rows, moved));
  }
}

/** For the commit's `commitInfo`, under Spark's names. */
export function describeMerge(
  { inserted, updated, deleted }: MergeCounts,
  parameters: Record<string, string> = {},
): Operation {
  return {
    operation: "MERGE",
    operationParameters: parameters,
    operationMetrics: {
      numTargetRowsInserted: String(inserted),
      numTargetRowsUpdated: String(updated),
      numTargetRowsDeleted: String(deleted),
    },
  };
}
