/** A part of a table to compare as a whole: a window, a backfill's `--where`, lost partitions, or a filter's edge. */

import { type Batch, BatchBuilder, combine, pick, rowsOf, take } from "../columnar/batch.js";
import { CellIndex } from "../columnar/cell-index.js";
import { isRanked, type Range, type Rank, ranker } from "../columnar/order.js";
import { columnOf, textAt } from "../columnar/values.js";
import type { Merge } from "../delta/merge/merge.js";
import type { Target, Unmatched } from "../delta/merge/target.js";
import type { DataFile, RowGroup } from "../delta/read/data-file.js";
import { asPg2DeltaError, Pg2DeltaError } from "../errors.js";
import { findInexactText } from "../postgres/encoding.js";
import type { QueryColumn } from "../query/columns.js";
import { hasKeyIn, type TextRow, valuesTable } from "../query/key-sql.js";
import type { PartitionReads } from "../query/partition-rows.js";
import type { QueryReader } from "../query/reader.js";

/** Keys are sent back to Postgres this many bytes at a time. */
const KEY_BYTES = 2 ** 20;

export interface Scope {
  /** The SQL condition for its rows in the source. */
  condition: string;
  /** A wider condition, for rows that are brought in step too, but never deleted. */
  read?: string;
  /** The columns that say whether a row of the lake is in it. */
  columns: number[];
  /** Given those columns, which of `rows` are. */
  filter(columns: Batch, rows: Uint32Array): Promise<Uint32Array>;
  /** Whether a row's values in the lake may put it inside, and those in the source outside. */
  approximate?: true;
  /** Whether the plan's other steps cover each row that moves out of it, so that the rest are gone. */
  closed?: true;
  mayTouch?(file: DataFile, group?: RowGroup): boolean;
}

/**
 * Writes the source's rows that meet `condition`, of `tenants` or `partitions` if they are given. Of the lake's other
 * rows, it deletes those in `scope`.
 */
export interface ScopeStep {
  kind: "scope";
  condition: string;
  tenants?: string[];
  partitions?: PartitionReads;
  scope?: Scope;
}

/** A range that holds a column's values in some rows; undefined if none is known, or one of them may be null. */
export type RangeOf = (column: number) => Range | undefined;

/** The lake's rows in the scope that no source row was matched with, and their keys. */
export async function* leftovers(target: Target, scope: Scope, key: number[]): AsyncGenerator<Unmatched> {
  for await (const found of target.unmatched([...key, ...scope.columns], scope.mayTouch)) {
    const rows = await scope.filter(found.columns.slice(key.length), found.rows);
    if (rows.length > 0) yield { ...found, rows, columns: found.columns.slice(0, key.length) };
  }
}

/**
 * After the rows that meet `fetched` were upserted, deals with the scope's other rows in the lake. One whose key is
 * still in the source has only moved out, and is updated; the rest are deleted.
 */
export async function clearScope(merge: Merge, reader: QueryReader, scope: Scope, fetched: string): Promise<void> {
  const key = scope.closed ? [] : reader.analysis.key;
  if (scope.approximate && key.length === 0) await keepRowsOutsideScope(merge.target, reader, scope, fetched);
  const pending = new BatchBuilder(Math.max(1, key.length));
  const refetch = async (): Promise<void> => {
    const keys = asText(reader.key, pending.batch());
    const inexact = await findInexactText(reader.connection, keys);
    if (inexact !== undefined) {
      const names = reader.key.map(({ name }) => name).join(", ");
      const message = `the key ${names} holds ${inexact}, which ${reader.connection.encoding} can store in two ways, so its row cannot be looked up`;
      throw new Pg2DeltaError("INVALID_VALUE", message, {
        remedy: "Key the table by another column, or run sync --full.",
      });
    }
    const condition = `${hasKeyIn(reader.key, keys)} and (${fetched}) is not true`;
    await merge.replaceKeys(pending.batch(), reader.rows(condition));
    pending.clear();
  };
  for await (const found of leftovers(merge.target, scope, key)) {
    if (key.length === 0) merge.deleteRows(found);
    else pending.appendRows(found.columns, found.rows);
    if (pending.size > KEY_BYTES) await refetch();
  }
  if (pending.rows > 0) await refetch();
}

/**
 * A replaced value, or a column's collation, can put a row inside a condition in the lake and outside it in the source.
 * With no key to ask for it by, the source's other rows are matched with the lake's, so that it is not deleted.
 */
async function keepRowsOutsideScope(target: Target, reader: QueryReader, scope: Scope, fetched: string): Promise<void> {
  for await (const _ of leftovers(target, scope, [])) {
    for await (const round of target.rounds(reader.rows(`(${fetched}) is not true`))) await target.match(round);
    return;
  }
}

/** Postgres judges the lake's rows too, so the condition means the same on both sides. */
export async function whereScope(reader: QueryReader, where: string): Promise<Scope> {
  const { analysis, connection, from } = reader;
  const condition = `(${where}\n)`;
  await connection.describe(`select from ${from} where ${condition} limit 0`).catch((error) => {
    const { code, message } = asPg2DeltaError(error);
    if (code !== "QUERY_INVALID" && code !== "INVALID_VALUE") throw error;
    const remedy = `Write a SQL condition on ${analysis.columns.map(({ name }) => name).join(", ")}.`;
    throw new Pg2DeltaError("USAGE", `--where is not valid: ${message}`, { remedy, cause: error });
  });
  const mentions = ({ name }: QueryColumn): boolean =>
    where.toLowerCase().includes(name.toLowerCase().replaceAll('"', '""'));
  const named = [...analysis.columns.keys()].filter((index) => mentions(analysis.columns[index]));
  const columns = named.length > 0 ? named : [0];
  return { condition, columns, filter: judgeOf(reader, condition, columns), approximate: true };
}

/**
 * For a condition on columns whose values the lake holds exactly. Postgres judges only the rows that `mayHold` lets
 * through, which is asked of each file, row group and row.
 */
export function exactScope(
  reader: QueryReader,
  condition: string,
  columns: number[],
  mayHold: (rangeOf: RangeOf) => boolean,
): Scope {
  const judge = judgeOf(reader, condition, columns);
  const filter: Scope["filter"] = async (batch, rows) => {
    const ranks = pick(reader.analysis.columns, columns).map(
      ({ type }, place) => isRanked(type) && ranker(type, batch[place]),
    );
    const rangeAt = (row: number, place: number): Range | undefined => {
      const rank = ranks[place] && !batch[place].isNull(row) ? ranks[place](row) : undefined;
      return rank === undefined ? undefined : { min: rank, max: rank };
    };
    const doubtful = rows.filter((row) => mayHold((index) => rangeAt(row, columns.indexOf(index))));
    return doubtful.length > 0 ? judge(batch, doubtful) : doubtful;
  };
  const mayTouch: Scope["mayTouch"] = (file, group) =>
    mayHold((index) => (file.mayHoldNull(index, group) ? undefined : file.range(index, group)));
  return { condition, columns, filter, mayTouch, closed: true };
}

/** NaN, which compares with nothing, if the column cannot hold the value. */
export function rankOfText({ type }: QueryColumn, text: string): Rank {
  try {
    const value = /^(short|integer|long)$/.test(type.kind) ? BigInt(text) : text;
    return isRanked(type) ? ranker(type, columnOf(type, [value]))(0) : Number.NaN;
  } catch {
    return Number.NaN;
  }
}

function judgeOf({ analysis, connection }: QueryReader, condition: string, columns: number[]): Scope["filter"] {
  const types = pick(analysis.columns, columns);
  return async (batch, rows) => {
    const { firsts } = new CellIndex(combine(batch));
    const distinct = Uint32Array.from(new Set(rows.map((row) => firsts[row])));
    const table = valuesTable(types, asText(types, take(batch, distinct)), ', place as "pg2delta place"');
    const passed = await connection.query<{ at: number }>(
      `select "pg2delta place"::int - 1 as at from ${table} where ${condition}`,
    );
    const inside = new Set(passed.map(({ at }) => distinct[at]));
    return rows.filter((row) => inside.has(firsts[row]));
  };
}

function asText(columns: QueryColumn[], batch: Batch): TextRow[] {
  return Array.from({ length: rowsOf(batch) }, (_, row) =>
    columns.map(({ type }, place) => textAt(type, batch[place], row)),
  );
}
