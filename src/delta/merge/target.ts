import { type Batch, BatchBuilder, combine, pick, rowsOf, rowsWhere, sizeOf, take } from "../../columnar/batch.js";
import { Bitmap } from "../../columnar/bitmap.js";
import { ABSENT, CellIndex } from "../../columnar/cell-index.js";
import type { Column } from "../../columnar/column.js";
import type { Rank } from "../../columnar/order.js";
import { forEachLimited } from "../../concurrency.js";
import type { Add } from "../log/actions.js";
import { DataFile, type RowGroup, type TableFiles } from "../read/data-file.js";
import { OpenFooters } from "../read/open-footers.js";
import { addedColumns, type MergeLayout } from "../schema/definition.js";
import { allIndexes, indexesOf } from "../schema/layout.js";
import { memoryBudget } from "../write/memory.js";
import { checksums } from "./checksum.js";
import { type KeyFilter, keyFilter } from "./key-filter.js";
import { duplicateKey } from "./key-guard.js";
import type { KnownKeys } from "./known-keys.js";
import { type GroupKeys, UnfinishedGroups } from "./unfinished-groups.js";

const FILES_AT_ONCE = 8;
/** Fewer are matched by hash at once. */
const MANY_ROWS = 1000;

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

export interface TargetTable extends TableFiles {
  layout: MergeLayout;
  knownKeys?: KnownKeys;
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

/** One lookup of source rows. Without a `round` only their keys are known. */
interface Search {
  /** The columns that `keys` are. */
  identity: number[];
  keys: Batch;
  round: Batch | undefined;
  matches: Matches;
}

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
  readonly #known: KnownKeys | undefined;
  /** Tells its key from another table's, or an earlier one of its own. */
  readonly #keyName: string;
  #absent: CellIndex | undefined;

  /** With `audit`, checksums are recomputed from the lake's values. */
  constructor(table: TargetTable, adds: Add[], audit: boolean, memory = memoryBudget()) {
    this.#roundBytes = memory.round;
    this.#unfinished = new UnfinishedGroups(memory.round);
    const files = { ...table, footers: new OpenFooters(memory.share) };
    this.files = adds.map((add) => new TargetFile(files, add));
    this.#layout = table.layout;
    this.#key = indexesOf(table.layout, table.layout.key);
    this.#known = table.knownKeys;
    this.#keyName = JSON.stringify([table.storage.location, pick(table.layout.fields, this.#key)]);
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
    let round: BatchBuilder | undefined;
    for await (const batch of batches) {
      const summed = [...batch, await checksums(batch, this.#added)];
      // A batch that would fill a round by itself is not worth a copy.
      if (this.files.length === 0 || sizeOf(summed) >= this.#roundBytes) {
        if (round?.rows) yield round.batch();
        round?.clear();
        yield summed;
        continue;
      }
      if (!round) {
        round = new BatchBuilder(summed.length);
        round.expect(summed, this.#roundBytes);
      }
      round.append(summed);
      if (round.size < this.#roundBytes) continue;
      yield round.batch();
      round.clear();
    }
    if (round?.rows) yield round.batch();
  }

  /** Without a key, a row is matched with any unmatched row of the same checksum. */
  match(round: Batch): Promise<Matches> {
    if (this.#key.length > 0) return this.#search(this.#key, pick(round, this.#key), round);
    return this.#search([this.#checksum], [round[this.#layout.dataColumns]], round);
  }

  /** Finds the unmatched rows that have these keys, which are distinct. */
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
    const search = { identity, keys, round, matches };
    if (round && count >= MANY_ROWS && this.#key.length > 0 && !this.#absent) {
      if ((await this.#matchInOrder(search, round)) === count) return matches;
    }
    await this.#matchByHash(search);
    return matches;
  }

  /**
   * A table holds each partition's rows in the order in which they come. So this walks both, which is several times
   * quicker than hashing, until a source row is not where it should be. Returns how many rows it matched.
   */
  async #matchInOrder(search: Search, round: Batch): Promise<number> {
    const ours = combine(search.keys);
    const carried = this.#unfinished.takeAll();
    const least = (number: number): Rank => this.files[number].range(this.#key[0])?.min ?? 0;
    const partitions = this.#byPartition(round, this.#candidates(keyFilter(this.#layout, this.#key, search.keys)));
    let matched = 0;
    await forEachLimited(partitions, FILES_AT_ONCE, async ({ rows, files }) => {
      let next = 0;
      const mayHoldNext = (file: TargetFile, group?: RowGroup): boolean =>
        next < rows.length &&
        keyFilter(this.#layout, this.#key, take(search.keys, rows.subarray(next, next + 1)))(file, group);
      let isAstray = false;
      for (const number of files.sort((a, b) => Number(least(a) > least(b)) - Number(least(a) < least(b)))) {
        const file = this.files[number];
        const wanted = (group?: RowGroup): boolean => !isAstray && mayHoldNext(file, group);
        for await (const group of this.#groups(search, number, carried, wanted)) {
          for (let row = 0; next < rows.length; row++) {
            row = findCell(group.keys, row, ours, rows[next]);
            if (row === group.rows) break;
            if (file.isUnmatched(group.start + row)) this.#record(search, rows[next++], number, group, row);
          }
          const isPassed = next < rows.length && !mayHoldNext(file, group);
          if (isPassed || !file.hasUnmatchedRows(group)) continue;
          // Reading on would only push this group out of memory before the search by hash needs it.
          isAstray ||= next < rows.length && !carried.get(number)?.includes(group);
          this.#unfinished.keep(number, group);
        }
      }
      matched += next;
    });
    return matched;
  }

  async #matchByHash(search: Search): Promise<void> {
    const { keys, round, matches } = search;
    const index = new CellIndex(combine(keys));
    const waiting = this.#queueByKey(index, keys, matches);
    const isSought = this.#soughtAmong(keys);
    const stillSought = (): Uint32Array =>
      rowsWhere(rowsOf(keys), (row) => matches.files[row] === ABSENT && isSought(row));
    // Rows with equal checksums have equal first columns. In a union that is the tenant, whose files are few.
    const isByValue = this.#key.length === 0 && round && !this.#audit;
    const [indexes, values] = isByValue ? [[0], [round[0]]] : [this.#key, keys];
    const filterFor = (rows: Uint32Array): KeyFilter =>
      keyFilter(this.#layout, indexes, rows.length < rowsOf(keys) ? take(values, rows) : values);
    const sought = stillSought();
    if (sought.length === 0) return;
    let mayHold = filterFor(sought);
    const carried = round ? this.#unfinished.takeAll() : new Map();
    const known = this.#key.length > 0 && sought.length < MANY_ROWS && !this.#audit ? this.#known : undefined;
    let remaining = sought.length;

    const searchFile = async (number: number): Promise<void> => {
      const file = this.files[number];
      const wanted = (group?: RowGroup): boolean => remaining > 0 && mayHold(file, group);
      for await (const group of this.#groups(search, number, carried, wanted)) {
        const before = file.matched.size;
        let row = index.nextFound(group.keys, 0);
        if (row === group.rows && group.rows === file.shape?.rows) known?.add(this.#idOf(file), group.keys);
        for (; row < group.rows && remaining > 0; row = index.nextFound(group.keys, row + 1)) {
          const ours = file.isUnmatched(group.start + row) ? waiting(group.keys, row) : ABSENT;
          if (ours === ABSENT) continue;
          this.#record(search, ours, number, group, row);
          if (isSought(ours)) remaining--;
        }
        if (round && file.matched.size > before && file.hasUnmatchedRows(group)) this.#unfinished.keep(number, group);
      }
    };
    const [holders, unknown]: number[][] = [[], []];
    for (const number of this.#candidates(mayHold)) {
      const theirs = known?.get(this.#idOf(this.files[number]));
      if (!theirs) unknown.push(number);
      else if (index.nextFound(theirs, 0) < theirs.rows) holders.push(number);
    }
    await forEachLimited(holders, FILES_AT_ONCE, searchFile);
    if (remaining > 0 && remaining < sought.length) mayHold = filterFor(stillSought());
    // A row seldom changes partition, and once all are found the other partitions need not be opened.
    const likely = new Set(round ? this.#byPartition(round, unknown).flatMap(({ files }) => files) : unknown);
    await forEachLimited(likely, FILES_AT_ONCE, searchFile);
    await forEachLimited(
      unknown.filter((number) => !likely.has(number)),
      FILES_AT_ONCE,
      searchFile,
    );
  }

  #idOf({ add }: TargetFile): string {
    return `${add.path} ${this.#keyName}`;
  }

  #candidates(mayHold: KeyFilter): number[] {
    const isCandidate = (file: TargetFile): boolean => !file.isFullyMatched && mayHold(file);
    return [...this.files.keys()].filter((number) => isCandidate(this.files[number]));
  }

  /** A file's row groups that are `carried` from an earlier search, and then those of the others that are `wanted`. */
  async *#groups(
    { identity, round }: Search,
    number: number,
    carried: Map<number, GroupKeys[]>,
    wanted: (group?: RowGroup) => boolean,
  ): AsyncGenerator<GroupKeys> {
    const file = this.files[number];
    const known = carried.get(number) ?? [];
    yield* known;
    if (file.isFullyMatched || !wanted()) return;
    const auditing = this.#audit && round !== undefined;
    const read = auditing ? allIndexes(this.#layout) : [...new Set(round ? [...identity, this.#checksum] : identity)];
    const isNeeded = (group: RowGroup): boolean =>
      !known.some(({ start }) => start === group.start) && wanted(group) && file.hasUnmatchedRows(group);
    for await (const { columns, ...group } of file.scan(read, isNeeded)) {
      const stored = columns[read.indexOf(this.#checksum)];
      const actual = auditing ? await checksums(columns.slice(0, this.#layout.dataColumns), this.#added) : stored;
      const theirs = identity.map((index) => (index === this.#checksum ? actual : columns[read.indexOf(index)]));
      yield { ...file.outline(group), keys: combine(theirs), stored, actual };
    }
  }

  /** Pairs the source's row `ours` with a row of a group of the file `number`. */
  #record({ matches, round }: Search, ours: number, number: number, group: GroupKeys, row: number): void {
    const { start, stored, actual } = group;
    this.files[number].matched.add(start + row);
    matches.files[ours] = number;
    matches.positions[ours] = start + row;
    if (actual !== stored && !actual.sameCell(row, stored, row)) matches.states[ours] = ALTERED;
    else matches.states[ours] = round?.[this.#layout.dataColumns].sameCell(ours, actual, row) ? SAME : DIFFERENT;
  }

  #soughtAmong(keys: Batch): (row: number) => boolean {
    const absent = this.#absent;
    if (!absent) return () => true;
    const cells = combine(keys);
    return (row) => absent.find(cells, row) === ABSENT;
  }

  /** Hands out, for a lake row's key that is in `index`, a source row with that key that has no match yet. */
  #queueByKey(index: CellIndex, keys: Batch, { files }: Matches): (column: Column, row: number) => number {
    const heads = new Int32Array(index.firsts.length).fill(ABSENT);
    const next = new Int32Array(index.firsts.length);
    for (let row = heads.length - 1; row >= 0; row--) {
      const first = index.firsts[row];
      if (first !== row && this.#key.length > 0) throw duplicateKey(pick(this.#layout.fields, this.#key), keys, row);
      if (files[row] !== ABSENT) continue;
      next[row] = heads[first];
      heads[first] = row;
    }
    return (column, row) => {
      const first = index.find(column, row);
      const head = heads[first];
      if (head !== ABSENT) heads[first] = next[head];
      return head;
    };
  }

  /** For each partition of a round, its rows there, and which of `files` are its own. */
  #byPartition(round: Batch, files: number[]): { rows: Uint32Array; files: number[] }[] {
    const indexes = indexesOf(this.#layout, this.#layout.partitionBy);
    if (indexes.length === 0) return [{ rows: rowsWhere(rowsOf(round), () => true), files }];
    const present = new CellIndex(combine(pick(round, indexes)));
    const partitions = new Map(present.groups().map((rows) => [rows[0], { rows, files: [] as number[] }]));
    for (const number of files) {
      const first = present.find(combine(indexes.map((index) => this.files[number].partitionCell(index))), 0);
      partitions.get(first)?.files.push(number);
    }
    return [...partitions.values()];
  }
}

/** The first row of `column` from `start` on that has the cell of `other` at `otherRow`; else its number of rows. */
function findCell(column: Column, start: number, other: Column, otherRow: number): number {
  let row = start;
  while (row < column.rows && !column.sameCell(row, other, otherRow)) row++;
  return row;
}
