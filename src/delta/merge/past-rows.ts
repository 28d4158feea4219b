import { type Batch, BatchBuilder, pick, rowsOf, rowsWhere, take } from "../../columnar/batch.js";
import { Bitmap } from "../../columnar/bitmap.js";
import { ABSENT } from "../../columnar/cell-index.js";
import { Column, ColumnBuilder } from "../../columnar/column.js";
import { constant } from "../../columnar/values.js";
import type { DataFile, RowGroup, TableFiles } from "../read/data-file.js";
import { addedColumns, type MergeLayout } from "../schema/definition.js";
import { holdings, latestVersionTime, VALID_FROM, VALID_TO } from "../schema/keep.js";
import { allIndexes, indexesOf } from "../schema/layout.js";
import type { MemoryBudget } from "../write/memory.js";
import type { RowWriter } from "../write/row-writer.js";
import type { ChangeObserver } from "./change-feed.js";
import { checksums } from "./checksum.js";
import type { ConvertedTable } from "./convert-table.js";
import type { FileEdits } from "./file-edits.js";
import { ALTERED, DIFFERENT, type Matches, MISSING, SAME, Target } from "./target.js";

const NULL = new Uint8Array();

export interface PastRowsOptions {
  /** Undefined for a first load. No reader has seen its rows, so none of them is kept. */
  converted: ConvertedTable | undefined;
  /** When the source was read. */
  at: Date;
  memory: MemoryBudget;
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
  readonly #checksums: (data: Batch) => Promise<Column>;
  /** The query's columns that the stored rows have no value for. */
  readonly #added: number[];
  /** Under `keep: deleted`, the deleted rows. One gives way when its key returns. */
  readonly #deleted: Target | undefined;
  readonly #closing = new Map<DataFile, Bitmap>();

  constructor(table: TableFiles & { layout: MergeLayout }, edits: FileEdits, options: PastRowsOptions) {
    const { converted, at, memory } = options;
    const { layout } = table;
    this.#layout = layout;
    this.#edits = edits;
    this.#isFirstLoad = !converted;
    // A clock that was set back must not make versions overlap.
    const time = Math.max(at.getTime(), converted ? latestVersionTime(converted.snapshot) + 1 : 0);
    this.#time = constant({ kind: "timestamp" }, new Date(time), 1).cell(0);
    const last = indexesOf(layout, addedColumns(table.snapshot, layout));
    this.#checksums = (data) => checksums(data, last);
    this.#added = allIndexes(layout).filter(
      (index) => converted && index < layout.dataColumns && !converted.sources[index],
    );
    if (converted && !this.#keepsHistory && layout.key.length > 0) {
      const files = converted.snapshot.files.filter((add) => holdings(add, layout.closedAt) === "past");
      this.#deleted = new Target(table, files, false, memory);
    }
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
    const doubtful = rowsWhere(states.length, (row) => states[row] === ALTERED || gainsValue(row));
    for (const row of doubtful) states[row] = DIFFERENT;
    if (this.#deleted) await this.#restore(this.#deleted, round, isNew);
    if (!this.#keepsHistory || this.#isFirstLoad) return revision(matches, isNew);

    // Neither a new column's first value nor the repair of another writer's edit is a change in the source.
    const amended = new Map<number, number>();
    if (doubtful.length > 0) {
      const stored = await this.#storedRows(target, matches, doubtful);
      const sums = [stored[system.checksum], await this.#checksums(stored.slice(0, dataColumns))];
      for (const [place, row] of doubtful.entries()) {
        if (sums.some((sum) => sum.sameCell(place, compared[dataColumns], row))) amended.set(row, place);
      }
      for (let index = dataColumns; index < system.checksum; index++) {
        rows[index] = overlay(rows[index], stored[index], amended);
      }
    }
    for (const row of rowsWhere(states.length, (it) => states[it] === DIFFERENT && !amended.has(it))) {
      this.close(target.files[files[row]], positions[row]);
      isNew[row] = 1;
    }
    return revision(matches, isNew);
  }

  /** Moves a current row to the past. */
  close(file: DataFile, position: number): void {
    if (this.#isFirstLoad) {
      this.#edits.delete(file, position);
      return;
    }
    this.#edits.supersede(file, position);
    const positions = this.#closing.get(file) ?? new Bitmap();
    positions.add(position);
    this.#closing.set(file, positions);
  }

  /** Writes the closed rows. To the change feed, closing is an update. */
  async write(writer: RowWriter, feed: ChangeObserver | undefined, signal?: AbortSignal): Promise<void> {
    const [closedAt] = indexesOf(this.#layout, [this.#layout.closedAt as string]);
    for (const [file, positions] of this.#closing) {
      for await (const { batch } of this.#rowsAt(file, positions)) {
        signal?.throwIfAborted();
        const closed = batch.with(closedAt, Column.repeat(this.#time, rowsOf(batch)));
        await writer.write(closed);
        await feed?.record(
          "update_postimage",
          closed,
          rowsWhere(rowsOf(closed), () => true),
        );
      }
    }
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

  /** The stored rows that `rows` of a round were matched with, in that order. */
  async #storedRows(target: Target, { files, positions }: Matches, rows: Uint32Array): Promise<Batch> {
    const byFile = new Map<number, Map<number, number>>();
    for (const [place, row] of rows.entries()) {
      byFile.set(files[row], (byFile.get(files[row]) ?? new Map()).set(positions[row], place));
    }
    const found = new BatchBuilder(this.#layout.fields.length);
    const order = new Uint32Array(rows.length);
    for (const [number, places] of byFile) {
      const wanted = new Bitmap();
      for (const position of places.keys()) wanted.add(position);
      for await (const { batch, at } of this.#rowsAt(target.files[number], wanted)) {
        for (const [row, position] of at.entries()) order[places.get(position) as number] = found.rows + row;
        found.append(batch);
      }
    }
    return take(found.batch(), order);
  }

  async *#rowsAt(file: DataFile, positions: Bitmap): AsyncGenerator<{ batch: Batch; at: number[] }> {
    const within = ({ start, rows }: RowGroup): number[] => positions.between(start, start + rows);
    for await (const group of file.scan(allIndexes(this.#layout), (it) => within(it).length > 0)) {
      const at = within(group);
      const rows = Uint32Array.from(at, (position) => position - group.start);
      yield { batch: take(group.columns, rows), at };
    }
  }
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
