import { type Batch, combine, pick, rowsOf, rowsWhere, take } from "../../columnar/batch.js";
import { Bitmap } from "../../columnar/bitmap.js";
import { ABSENT, CellIndex } from "../../columnar/cell-index.js";
import { Column, ColumnBuilder } from "../../columnar/column.js";
import { constant } from "../../columnar/values.js";
import type { DataFile, TableFiles } from "../read/data-file.js";
import { addedColumns, type MergeLayout } from "../schema/definition.js";
import { holdings, latestVersionTime, VALID_FROM, VALID_TO } from "../schema/keep.js";
import { allIndexes, indexesOf } from "../schema/layout.js";
import type { MemoryBudget } from "../write/memory.js";
import type { RowWriter } from "../write/row-writer.js";
import type { ChangeObserver } from "./change-feed.js";
import { checksums } from "./checksum.js";
import type { ConvertedTable } from "./convert-table.js";
import type { FileEdits } from "./file-edits.js";
import { differingColumns, rowsAt, storedRows } from "./stored-rows.js";
import { ALTERED, DIFFERENT, type Matches, MISSING, SAME, Target } from "./target.js";

const NULL = new Uint8Array();

export interface PastRowsOptions {
  /** Undefined for a first load. No reader has seen its rows, so none of them is kept. */
  converted: ConvertedTable | undefined;
  /** When the source was read. */
  at: Date;
  /** Another writer may have changed the table. */
  audit: boolean;
  memory: MemoryBudget;
  floatSums: number[];
}

/** What a round does to the table's rows, current and past. */
export interface Revision extends Matches {
  /** The round's rows that are new keys or new versions. */
  added: Uint32Array;
  /** Those that take the place of a stored row. */
  replacing: Uint32Array;
}

/** A merge's part in `keep: deleted` and `keep: history`: it closes the rows that would otherwise be dropped. */
export class PastRows {
  readonly #layout: MergeLayout;
  readonly #edits: FileEdits;
  readonly #isFirstLoad: boolean;
  readonly #time: Buffer;
  readonly #floatSums: number[];
  readonly #checksums: (data: Batch) => Promise<Column>;
  /** The query's columns that the stored rows have no value for. */
  readonly #added: number[];
  /** Under `keep: deleted`, the deleted rows. One gives way when its key returns. */
  readonly #deleted: Target | undefined;
  /** In an audit, the current rows once more, among which to find what another writer has doubled. */
  readonly #copies: Target | undefined;
  /** The rows whose key has a new version, and those whose key is gone. */
  readonly #replaced = new Map<DataFile, Bitmap>();
  readonly #gone = new Map<DataFile, Bitmap>();

  constructor(table: TableFiles & { layout: MergeLayout }, edits: FileEdits, options: PastRowsOptions) {
    const { converted, at, audit, memory } = options;
    const { layout } = table;
    this.#layout = layout;
    this.#edits = edits;
    this.#floatSums = options.floatSums;
    this.#isFirstLoad = !converted;
    // A clock that was set back must not make versions overlap.
    const time = Math.max(
      at.getTime(),
      converted && this.#keepsHistory ? latestVersionTime(converted.snapshot) + 1 : 0,
    );
    this.#time = constant({ kind: "timestamp" }, new Date(time), 1).cell(0);
    const last = indexesOf(layout, addedColumns(table.snapshot, layout));
    this.#checksums = (data) => checksums(data, last);
    this.#added = allIndexes(layout).filter(
      (index) => converted && index < layout.dataColumns && !converted.sources[index],
    );
    if (!converted || layout.key.length === 0) return;
    const targetOf = (rows: "current" | "past"): Target => {
      const files = converted.snapshot.files.filter((add) => holdings(add, layout.closedAt) === rows);
      return new Target(table, files, false, memory);
    };
    if (!this.#keepsHistory) this.#deleted = targetOf("past");
    if (audit) this.#copies = targetOf("current");
  }

  get #keepsHistory(): boolean {
    return this.#layout.closedAt === VALID_TO;
  }

  /** Gives new rows the columns between the query's and the checksum. */
  fill(rows: Batch): void {
    const { fields, dataColumns, system } = this.#layout;
    for (let index = dataColumns; index < system.checksum; index++) {
      const opens = this.#keepsHistory && fields[index].name === VALID_FROM;
      rows[index] = Column.repeat(opens ? this.#time : NULL, rowsOf(rows));
    }
  }

  /**
   * Matches a round, and closes the versions that it ends. `rows` is the round as rows of the table; those that only
   * amend a version take over its start.
   */
  async match(target: Target, round: Batch, rows: Batch): Promise<Revision> {
    const { dataColumns, system } = this.#layout;
    const compared = await this.#withoutAddedColumns(round);
    const matches = await target.match(compared);
    const { files, positions, states } = matches;
    const isNew = states.map((state) => Number(state === MISSING));
    const gainsValue = (row: number): boolean =>
      states[row] === SAME && !compared[dataColumns].sameCell(row, round[dataColumns], row);
    const mayBeRounding = (row: number): boolean => states[row] === DIFFERENT && this.#floatSums.length > 0;
    const doubtful = rowsWhere(
      states.length,
      (row) => states[row] === ALTERED || gainsValue(row) || mayBeRounding(row),
    );
    for (const row of doubtful) states[row] = DIFFERENT;
    if (this.#deleted) await this.#restore(this.#deleted, round, isNew);
    if (!this.#keepsHistory || this.#isFirstLoad) return revision(matches, isNew);

    // None is a change in the source: a new column's first value, a sum in another order, the repair of a foreign edit.
    const amended = new Map<number, number>();
    const foreign = new Set<number>();
    if (doubtful.length > 0) {
      const stored = await storedRows(target, this.#layout, matches, doubtful);
      const sums = stored[system.checksum];
      for (const [place, row] of doubtful.entries()) {
        const differing = differingColumns(this.#layout, this.#floatSums, [stored, place], [compared, row]);
        if (sums.isNull(place)) foreign.add(row);
        else if (differing.length === 0 || sums.sameCell(place, compared[dataColumns], row)) amended.set(row, place);
      }
      for (let index = dataColumns; index < system.checksum; index++) {
        rows[index] = overlay(rows[index], stored[index], amended);
      }
    }
    const ends = (row: number): boolean => states[row] === DIFFERENT && !amended.has(row) && !foreign.has(row);
    for (const row of rowsWhere(states.length, ends)) {
      mark(this.#replaced, target.files[files[row]], positions[row]);
      isNew[row] = 1;
    }
    return revision(matches, isNew);
  }

  /** For a row that the source no longer has. */
  delete(file: DataFile, position: number): void {
    if (this.#isFirstLoad) this.#edits.delete(file, position);
    else mark(this.#gone, file, position);
  }

  /** Moves the closed rows to the past, before the edits are applied. To the change feed, closing is an update. */
  async write(writer: RowWriter, feed: ChangeObserver | undefined, signal?: AbortSignal): Promise<void> {
    const [closedAt] = indexesOf(this.#layout, [this.#layout.closedAt as string]);
    const close = async (rows: Batch): Promise<void> => {
      signal?.throwIfAborted();
      const closed = rows.with(closedAt, Column.repeat(this.#time, rowsOf(rows)));
      const all = rowsWhere(rowsOf(closed), () => true);
      await writer.write(closed);
      await feed?.record("update_postimage", closed, all);
    };
    for (const [file, positions] of this.#replaced) {
      for await (const { batch } of rowsAt(file, this.#layout, positions)) await close(batch);
    }
    const findStrays = this.#strayFinder();
    for (const [file, positions] of this.#gone) {
      for await (const { batch, at } of rowsAt(file, this.#layout, positions)) {
        const isStray = await findStrays(batch);
        for (const [row, position] of at.entries()) {
          if (isStray(row)) this.#edits.delete(file, position);
          else this.#edits.supersede(file, position);
        }
        await close(
          take(
            batch,
            rowsWhere(at.length, (row) => !isStray(row)),
          ),
        );
      }
    }
  }

  /**
   * Among rows that the source lacks, finds those that were never its rows: another writer made them up, or copied them
   * from a row that is still there. To keep them would give a key two versions at one time.
   */
  #strayFinder(): (rows: Batch) => Promise<(row: number) => boolean> {
    const { dataColumns, system, key } = this.#layout;
    const gone = new Map(Array.from(this.#gone, ([file, positions]) => [file.add, positions]));
    for (const file of this.#copies?.files ?? []) {
      for (const position of gone.get(file.add)?.between() ?? []) file.matched.add(position);
    }
    const doubled = new Set<string>();
    return async (rows) => {
      const sums = rows[system.checksum];
      if (!this.#copies) return (row) => sums.isNull(row);
      const keys = pick(rows, indexesOf(this.#layout, key));
      const { firsts } = new CellIndex(combine(keys));
      const distinct = rowsWhere(sums.rows, (row) => firsts[row] === row);
      const { states } = await this.#copies.match(take([...rows.slice(0, dataColumns), sums], distinct));
      const sumAt = (row: number): string => sums.cell(row).toString("latin1");
      for (const [place, row] of distinct.entries()) if (states[place] === SAME) doubled.add(sumAt(row));
      return (row) => sums.isNull(row) || doubled.has(sumAt(row));
    };
  }

  /** The round with the checksums that its rows would have if the added columns were null, as the stored rows' are. */
  async #withoutAddedColumns(round: Batch): Promise<Batch> {
    if (this.#added.length === 0) return round;
    const data = round.slice(0, this.#layout.dataColumns);
    for (const index of this.#added) data[index] = Column.repeat(NULL, rowsOf(round));
    return round.with(data.length, await this.#checksums(data));
  }

  /** Drops the deleted rows whose keys are back. */
  async #restore(deleted: Target, round: Batch, isNew: Uint8Array): Promise<void> {
    const inserted = rowsWhere(isNew.length, (row) => isNew[row] === 1);
    if (inserted.length === 0) return;
    const keys = take(pick(round, indexesOf(this.#layout, this.#layout.key)), inserted);
    const { files, positions } = await deleted.locate(keys);
    for (const place of rowsWhere(files.length, (it) => files[it] !== ABSENT)) {
      this.#edits.supersede(deleted.files[files[place]], positions[place]);
      isNew[inserted[place]] = 0;
    }
  }
}

function mark(rows: Map<DataFile, Bitmap>, file: DataFile, position: number): void {
  const positions = rows.get(file) ?? new Bitmap();
  positions.add(position);
  rows.set(file, positions);
}

function revision(matches: Matches, isNew: Uint8Array): Revision {
  return {
    ...matches,
    added: rowsWhere(isNew.length, (row) => isNew[row] === 1),
    replacing: rowsWhere(isNew.length, (row) => !isNew[row] && matches.states[row] !== SAME),
  };
}

/** `column`, with each row that `places` has taken from that place in `other`. */
function overlay(column: Column, other: Column, places: Map<number, number>): Column {
  const out = new ColumnBuilder();
  for (let row = 0; row < column.rows; row++) {
    const place = places.get(row);
    if (place === undefined) out.appendRange(column, row, row + 1);
    else out.appendRange(other, place, place + 1);
  }
  return out.column();
}
