import { type Batch, BatchBuilder, combine, pick, rowsOf, rowsWhere, take } from "../../columnar/batch.js";
import { Bitmap } from "../../columnar/bitmap.js";
import { ABSENT, CellIndex } from "../../columnar/cell-index.js";
import type { Column } from "../../columnar/column.js";
import { forEachLimited } from "../../concurrency.js";
import type { Add } from "../log/actions.js";
import { DataFile, type RowGroup, type TableFiles } from "../read/data-file.js";
import { OpenFooters } from "../read/open-footers.js";
import { addedColumns, type MergeLayout } from "../schema/definition.js";
import { allIndexes, indexesOf } from "../schema/layout.js";
import { memoryBudget } from "../write/memory.js";
import { checksums } from "./checksum.js";
import { keyFilter } from "./key-filter.js";
import { duplicateKey } from "./key-guard.js";
import { type GroupKeys, UnfinishedGroups } from "./unfinished-groups.js";

const FILES_AT_ONCE = 8;

export class TargetFile extends DataFile {
  /** The rows that a source row or key has been matched with. */
  readonly matched = new Bitmap();

  isUnmatched(position: number): boolean {
    return !this.matched.has(position) && !this.deleted.has(position);
  }

  /** Then it need not be opened again. */
  get isFullyMatched(): boolean {
    return this.matched.size + this.deleted.size === this.shape?.rows;
  }

  hasUnmatchedRows({ start, rows }: RowGroup): boolean {
    for (let position = start; position < start + rows; position++) if (this.isUnmatched(position)) return true;
    return false;
  }
}

/** For each source row, its row in the lake. */
export interface Matches {
  /** An index into `Target.files`, or `ABSENT`. */
  files: Int32Array;
  positions: Uint32Array;
  states: Uint8Array;
}

export const MISSING = 0;
export const SAME = 1;
export const DIFFERENT = 2;
/** The lake row's values do not match its stored checksum. Only an audit sees this. */
export const ALTERED = 3;

export interface Unmatched {
  file: TargetFile;
  start: number;
  /** The row group's rows that are live and were never matched. */
  rows: Uint32Array;
  columns: Column[];
}

/** The target of a merge, in which source rows are looked up. It keeps one bit for each lake row, and no keys. */
export class Target {
  readonly files: TargetFile[];
  readonly #layout: MergeLayout;
  readonly #key: number[];
  readonly #checksum: number;
  readonly #added: number[];
  readonly #audit: boolean;
  readonly #roundBytes: number;
  readonly #unfinished: UnfinishedGroups;
  #absent: CellIndex | undefined;

  /** With `audit`, checksums are recomputed from the lake's values. */
  constructor(table: TableFiles & { layout: MergeLayout }, adds: Add[], audit: boolean, memory = memoryBudget()) {
    this.#roundBytes = memory.round;
    this.#unfinished = new UnfinishedGroups(memory.round);
    const files = { ...table, footers: new OpenFooters(memory.share) };
    this.files = adds.map((add) => new TargetFile(files, add));
    this.#layout = table.layout;
    this.#key = indexesOf(table.layout, table.layout.key);
    this.#checksum = table.layout.system.checksum;
    this.#added = indexesOf(table.layout, addedColumns(table.snapshot, table.layout));
    this.#audit = audit;
  }

  /** Spares the search for these keys. If the table does hold one of them, a merge will double its row. */
  assumeAbsent(keys: Batch): void {
    this.#absent = new CellIndex(combine(keys));
  }

  /** Gathers batches of the data columns into rounds, each matched in one pass. A round ends with its checksums. */
  async *rounds(batches: AsyncIterable<Batch>): AsyncGenerator<Batch> {
    const round = new BatchBuilder(this.#layout.dataColumns + 1);
    for await (const batch of batches) {
      const summed = [...batch, await checksums(batch, this.#added)];
      if (this.files.length === 0) yield summed;
      else round.append(summed);
      if (round.size < this.#roundBytes) continue;
      yield round.batch();
      round.clear();
    }
    if (round.rows > 0) yield round.batch();
  }

  /** Without a key, a row is matched with any unmatched row of the same checksum. */
  match(round: Batch): Promise<Matches> {
    if (this.#key.length > 0) return this.#search(this.#key, pick(round, this.#key), round);
    return this.#search([this.#checksum], [round[this.#layout.dataColumns]], round);
  }

  /** Finds the unmatched rows that have these keys, which are distinct and not null. */
  locate(keys: Batch): Promise<Matches> {
    return this.#search(this.#key, keys);
  }

  /** `wanted` may rule out a whole file, or one of its row groups. */
  async *unmatched(
    indexes: number[],
    wanted: (file: DataFile, group?: RowGroup) => boolean = () => true,
  ): AsyncGenerator<Unmatched> {
    // An audit reads every column even here, so that no damage goes unseen.
    const read = this.#audit ? allIndexes(this.#layout) : indexes;
    for (const file of this.files.filter((it) => !it.isFullyMatched && wanted(it))) {
      const needed = (group: RowGroup): boolean => wanted(file, group) && file.hasUnmatchedRows(group);
      for await (const { start, rows, columns } of file.scan(read, needed)) {
        const left = rowsWhere(rows, (row) => file.isUnmatched(start + row));
        if (left.length > 0) yield { file, start, rows: left, columns: this.#audit ? pick(columns, indexes) : columns };
      }
    }
  }

  async #search(identity: number[], keys: Batch, round?: Batch): Promise<Matches> {
    const count = rowsOf(keys);
    const matches = {
      files: new Int32Array(count).fill(ABSENT),
      positions: new Uint32Array(count),
      states: new Uint8Array(count),
    };
    const waiting = this.#queueByKey(keys);
    const isSought = this.#soughtAmong(keys);
    const sought = rowsWhere(count, isSought);
    if (sought.length === 0) return matches;
    const mayHold = keyFilter(this.#layout, this.#key, sought.length < count ? take(keys, sought) : keys);
    const sums = round?.[this.#layout.dataColumns];
    const auditing = this.#audit && sums !== undefined;
    const read = auditing ? allIndexes(this.#layout) : [...new Set(sums ? [...identity, this.#checksum] : identity)];
    let remaining = sought.length;

    /** Returns how many of the group's rows it matched. */
    const searchGroup = (number: number, { start, rows, keys: theirs, stored, actual }: GroupKeys): number => {
      const file = this.files[number];
      const before = file.matched.size;
      for (let row = 0; row < rows && remaining > 0; row++) {
        const ours = file.isUnmatched(start + row) ? waiting(theirs, row) : ABSENT;
        if (ours === ABSENT) continue;
        file.matched.add(start + row);
        matches.files[ours] = number;
        matches.positions[ours] = start + row;
        if (auditing && !actual.sameCell(row, stored, row)) matches.states[ours] = ALTERED;
        else matches.states[ours] = sums?.sameCell(ours, actual, row) ? SAME : DIFFERENT;
        if (isSought(ours)) remaining--;
      }
      return file.matched.size - before;
    };
    // Each partition has a row group that the end of a round cuts through. It is kept, so as not to be read again.
    const carried = round ? this.#unfinished.takeAll() : new Map<number, GroupKeys[]>();
    const searchFile = async (number: number): Promise<void> => {
      const file = this.files[number];
      const search = (group: GroupKeys): void => {
        if (searchGroup(number, group) > 0 && round && file.hasUnmatchedRows(group))
          this.#unfinished.keep(number, group);
      };
      const known = carried.get(number) ?? [];
      for (const group of known) search(group);
      const wanted = (group: RowGroup): boolean =>
        remaining > 0 &&
        !known.some(({ start }) => start === group.start) &&
        mayHold((index) => file.range(index, group)) &&
        file.hasUnmatchedRows(group);
      for await (const { start, rows, columns } of remaining > 0 && !file.isFullyMatched
        ? file.scan(read, wanted)
        : []) {
        const stored = columns[read.indexOf(this.#checksum)];
        const actual = auditing ? await checksums(columns.slice(0, this.#layout.dataColumns), this.#added) : stored;
        const theirs = identity.map((index) => (index === this.#checksum ? actual : columns[read.indexOf(index)]));
        search({ start, rows, keys: combine(theirs), stored, actual });
      }
    };
    const candidates = [...this.files.keys()].filter((number) => mayHold((index) => this.files[number].range(index)));
    // A row seldom changes partition, and once all are found the other partitions need not be opened.
    const isLikely = round ? this.#inPartitionsOf(round) : () => true;
    const likely = new Set(candidates.filter((number) => isLikely(this.files[number])));
    await forEachLimited(likely, FILES_AT_ONCE, searchFile);
    await forEachLimited(
      candidates.filter((number) => !likely.has(number)),
      FILES_AT_ONCE,
      searchFile,
    );
    return matches;
  }

  #soughtAmong(keys: Batch): (row: number) => boolean {
    const absent = this.#absent;
    if (!absent) return () => true;
    const cells = combine(keys);
    return (row) => absent.find(cells, row) === ABSENT;
  }

  /** Hands out, for a lake row's key, a source row with that key that has no match yet. */
  #queueByKey(keys: Batch): (column: Column, row: number) => number {
    const index = new CellIndex(combine(keys));
    const heads = new Int32Array(index.firsts.length).fill(ABSENT);
    const next = new Int32Array(index.firsts.length);
    for (let row = heads.length - 1; row >= 0; row--) {
      const first = index.firsts[row];
      if (first !== row && this.#key.length > 0) throw duplicateKey(pick(this.#layout.fields, this.#key), keys, row);
      next[row] = heads[first];
      heads[first] = row;
    }
    return (column, row) => {
      const first = index.find(column, row);
      const head = first === ABSENT ? ABSENT : heads[first];
      if (head !== ABSENT) heads[first] = next[head];
      return head;
    };
  }

  #inPartitionsOf(round: Batch): (file: TargetFile) => boolean {
    const indexes = indexesOf(this.#layout, this.#layout.partitionBy);
    if (indexes.length === 0) return () => true;
    const present = new CellIndex(combine(pick(round, indexes)));
    return (file) => present.find(combine(indexes.map((index) => file.partitionCell(index))), 0) !== ABSENT;
  }
}
