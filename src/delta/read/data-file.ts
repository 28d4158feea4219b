/**
 * Reading data files: as columns, for a merge (here), or as JavaScript values, for people and programs (rows.ts).
 * https://github.com/delta-io/delta/blob/master/PROTOCOL.md#data-files
 */

import { type Batch, pick, rowsWhere, take } from "../../columnar/batch.js";
import { Bitmap } from "../../columnar/bitmap.js";
import { Column } from "../../columnar/column.js";
import { isRanked, type Range, rangeOf, rankOfBound } from "../../columnar/order.js";
import { columnOf, constant } from "../../columnar/values.js";
import { hasCode } from "../../errors.js";
import { decodedSize, type Footer } from "../../parquet/native/footer.js";
import { ParquetReader } from "../../parquet/native/reader.js";
import type { Storage } from "../../storage/storage.js";
import { readDeletionVector } from "../deletion-vectors/deletion-vector.js";
import type { Add } from "../log/actions.js";
import { damaged } from "../log/damage.js";
import { dataPath, vectorLogPath } from "../log/paths.js";
import type { Snapshot } from "../log/snapshot.js";
import { dataTypeOf, indexesOf, type Layout, storedIndexes } from "../schema/layout.js";
import type { OpenFooters } from "./open-footers.js";
import { fieldNamed, partitionValue, scanFile } from "./scan.js";
import { columnRange, isInteger, parseStatistics, type Statistics } from "./statistics.js";

/** A row group's place in its file. Positions count every row, deleted or not. */
export interface RowGroup {
  start: number;
  rows: number;
  /** Only in a file of ours. */
  metadata?: Footer["rowGroups"][number];
}

/** What is remembered of a row group when its footer is freed, which is far less than a bit for each row. */
export interface Outline extends RowGroup {
  /** Of the key's columns, in the key's order. */
  keyRanges?: (Range | undefined)[];
}

export interface TableFiles {
  storage: Storage;
  snapshot: Snapshot;
  layout: Layout;
  /** Look for damage, and skip what cannot be read instead of failing. */
  tolerant?: boolean;
  /** Without it, a file keeps its footer until it is closed. */
  footers?: OpenFooters;
}

/** What the footer of one of our files says, in brief. */
interface Shape {
  rows: number;
  rowGroups: number;
  decodedSize: number;
  /** For each column of the layout, its place in the file, or -1. */
  places: number[];
}

export function rowGroupsOf(reader: ParquetReader): Required<RowGroup>[] {
  let end = 0;
  return reader.footer.rowGroups.map((metadata) => {
    end += metadata.rows;
    return { start: end - metadata.rows, rows: metadata.rows, metadata };
  });
}

/** A live file, read as the layout's columns whoever wrote it. A column that it lacks is null. */
export class DataFile {
  readonly add: Add;
  /** The rows that its deletion vector hides. Known once it has been opened. */
  readonly deleted = new Bitmap();
  /** Known once it has been opened, if we wrote it. */
  shape: Shape | undefined;
  /** Whether its row groups can go into a new file as they are. Known once it has been opened. */
  copyable = false;
  /** A tolerant read has skipped some of it. */
  damaged = false;
  /** The log's path of its deletion vector, if that could not be read. */
  damagedVector: string | undefined;
  #unreadable = false;
  readonly #table: TableFiles;
  readonly #partition = new Map<number, Column>();
  #opening: Promise<ParquetReader | undefined> | undefined;
  #outlines: Outline[] | undefined;
  #statistics: Statistics | undefined;

  constructor(table: TableFiles, add: Add) {
    this.#table = table;
    this.add = add;
  }

  get statistics(): Statistics {
    this.#statistics ??= parseStatistics(this.add);
    return this.#statistics;
  }

  /** Reads the footer and the deletion vector. Undefined if another program wrote it, or it is damaged. */
  async open(): Promise<ParquetReader | undefined> {
    this.#opening ??= this.#read().catch((error) => {
      this.#tolerate(error);
      this.#unreadable = true;
      return undefined;
    });
    const reader = await this.#opening;
    if (reader) this.#table.footers?.use(this, reader.footer.rowGroups.length * reader.footer.fields.length);
    return reader;
  }

  /** Frees the footer. A read under way goes on, and a later one opens the file again. */
  close(): void {
    this.#opening = undefined;
  }

  async #read(): Promise<ParquetReader | undefined> {
    const { storage, layout, tolerant } = this.#table;
    const { path, size, deletionVector } = this.add;
    const [reader, positions] = await Promise.all([
      ParquetReader.open(storage, dataPath(storage, path), size, tolerant),
      deletionVector && this.deleted.size === 0
        ? readDeletionVector(storage, deletionVector).catch((error) => {
            this.damagedVector = vectorLogPath(deletionVector);
            throw error;
          })
        : [],
    ]);
    for (const position of positions) this.deleted.add(position);
    if (!reader) return undefined;
    const { fields, rowGroups } = reader.footer;
    const places = new Map(fields.map(({ name }, place) => [name, place]));
    // Field ids are in the footer alone.
    const columns = fields.map(({ name, type }) => ({ name, type }));
    this.copyable = JSON.stringify(columns) === JSON.stringify(pick(layout.fields, storedIndexes(layout)));
    this.shape = {
      rows: rowGroups.reduce((sum, group) => sum + group.rows, 0),
      rowGroups: rowGroups.length,
      decodedSize: rowGroups.reduce((sum, group) => sum + decodedSize(group), 0),
      places: layout.fields.map(({ name }) => places.get(name) ?? -1),
    };
    this.#outlines ??= rowGroupsOf(reader).map((group) => this.outline(group));
    return reader;
  }

  /** A row group without its part of the footer, which is large for a wide table. */
  outline(group: RowGroup): Outline {
    const { layout } = this.#table;
    const keyRanges = indexesOf(layout, layout.key).map((index) => this.range(index, group));
    return { start: group.start, rows: group.rows, keyRanges };
  }

  /** The value that a partition column has throughout, as a column of one row. */
  partitionCell(index: number): Column {
    const { layout, snapshot } = this.#table;
    const { name, type } = layout.fields[index];
    const cell =
      this.#partition.get(index) ?? constant(type, partitionValue(snapshot, this.add, fieldNamed(snapshot, name)), 1);
    this.#partition.set(index, cell);
    return cell;
  }

  /** The range of a column's values, in the file or in one row group of it; undefined if that is not known. */
  range(index: number, group?: Outline): Range | undefined {
    const { layout } = this.#table;
    const field = layout.fields[index];
    if (!isRanked(field.type)) return undefined;
    if (layout.partitionBy.includes(field.name)) return rangeOf(field.type, this.partitionCell(index));
    if (!group) {
      // A wrong bound would make a merge double a row, so of another writer's statistics only integers are trusted.
      const type = dataTypeOf(field.type);
      return this.statistics.native || isInteger(type) ? columnRange(this.statistics, field.name, type) : undefined;
    }
    if (group.keyRanges) return group.keyRanges[layout.key.indexOf(field.name)];
    const bounds = group.metadata?.chunks[this.#storedIndex(index)]?.bounds;
    return bounds && { min: rankOfBound(field.type, bounds.min), max: rankOfBound(field.type, bounds.max) };
  }

  mayHoldNull(index: number, group?: RowGroup): boolean {
    const { fields, partitionBy } = this.#table.layout;
    if (partitionBy.includes(fields[index].name)) return this.partitionCell(index).isNull(0);
    if (group) return group.metadata?.chunks[this.#storedIndex(index)]?.nulls !== 0;
    return this.statistics.nullCount?.[fields[index].name] !== 0;
  }

  /** Reads columns, deleted rows included. Row groups that are not `wanted` are skipped. */
  async *scan(
    indexes: number[],
    wanted: (group: RowGroup) => boolean = () => true,
  ): AsyncGenerator<RowGroup & { columns: Column[] }> {
    if (!this.#opening && this.#outlines?.some(wanted) === false) return;
    const reader = await this.open();
    if (this.#unreadable) return;
    if (!reader) return yield* this.#scanForeign(indexes);
    for (const group of rowGroupsOf(reader)) {
      if (!wanted(group)) continue;
      const columns = await this.#readRowGroup(reader, group, indexes).catch((error) => this.#tolerate(error));
      if (columns) yield { ...group, columns };
    }
  }

  /** As `scan`, without the deleted rows. */
  async *liveRows(indexes: number[]): AsyncGenerator<Batch> {
    for await (const { start, rows, columns } of this.scan(indexes)) {
      const isLive = (row: number): boolean => !this.deleted.has(start + row);
      yield this.deleted.size === 0 ? columns : take(columns, rowsWhere(rows, isLive));
    }
  }

  async #readRowGroup(
    reader: ParquetReader,
    { metadata, rows }: Required<RowGroup>,
    indexes: number[],
  ): Promise<Column[]> {
    const stored = indexes.filter((index) => this.#storedIndex(index) >= 0);
    const columns = await reader.readColumns(
      metadata,
      stored.map((index) => this.#storedIndex(index)),
    );
    const { fields, partitionBy } = this.#table.layout;
    let next = 0;
    return indexes.map((index) => {
      if (index === stored[next]) return columns[next++];
      const partition = partitionBy.includes(fields[index].name);
      return Column.repeat(partition ? this.partitionCell(index).cell(0) : Buffer.alloc(0), rows);
    });
  }

  async *#scanForeign(indexes: number[]): AsyncGenerator<RowGroup & { columns: Column[] }> {
    const { storage, snapshot, layout } = this.#table;
    const fields = pick(layout.fields, indexes);
    const present = fields
      .map(({ name }) => name)
      .filter((name) => snapshot.schema.fields.some((it) => it.name === name));
    let start = 0;
    try {
      for await (const { rows, columns } of scanFile(storage, snapshot, this.add, present, { physical: true })) {
        const cells = fields.map(({ name, type }) =>
          present.includes(name) ? columnOf(type, columns[present.indexOf(name)]) : constant(type, null, rows),
        );
        if (rows > 0) yield { start, rows, columns: cells };
        start += rows;
      }
    } catch (error) {
      this.#tolerate(error instanceof TypeError ? damaged(storage, this.add.path, error) : error);
    }
  }

  #storedIndex(index: number): number {
    return this.shape?.places[index] ?? -1;
  }

  #tolerate(error: unknown): undefined {
    if (!this.#table.tolerant || !hasCode(error, "DAMAGED_FILE")) throw error;
    this.damaged = true;
  }
}
