/** From the values that the slot gave to the keys of the lake's rows. */

import { type Batch, pick } from "../columnar/batch.js";
import type { CellValue } from "../columnar/values.js";
import { asText, valueAt } from "../columnar/values.js";
import { isInteger } from "../delta/read/statistics.js";
import { pagesOf } from "../postgres/pages.js";
import { qualified, subquery } from "../postgres/sql.js";
import { fromText } from "../postgres/types.js";
import type { QueryColumn } from "../query/columns.js";
import type { Rule } from "../query/follow.js";
import type { TextRow, Wanted } from "../query/key-sql.js";
import type { QueryReader } from "../query/reader.js";
import { tenantRule } from "../query/union.js";
import type { ChangedTable, OutdatedLinks } from "./changed-table.js";
import { derivedKeys, gatherKeys } from "./derived-keys.js";
import type { KeySet } from "./key-set.js";
import { BATCH_KEYS, sizeOfAll } from "./key-set.js";
import { assertExactText, KeysUnknown } from "./keys-unknown.js";
import { keyLimit } from "./pending.js";

export interface KeyBatch {
  /** In the form that the lake stores; one may come twice. */
  keys: Batch;
  /** The same keys, as Postgres prints them. */
  texts: TextRow[];
}

export interface ChangedKeys extends Omit<Wanted, "values"> {
  /** No key of the lake is in two of them. */
  batches(reader: QueryReader): AsyncIterable<KeyBatch> | KeyBatch[];
  isOneBatch: boolean;
  /** Whether a key may equal a row's in Postgres and differ from it in the lake, as 1.0 and 1.00 do. */
  inexact: boolean;
  outdatedLinks: OutdatedLinks;
}

/** `others` are whole keys that have changed with no word from the slot. */
export async function changedKeys(table: ChangedTable, reader: QueryReader, others?: KeySet): Promise<ChangedKeys> {
  const limit = keyLimit(table);
  const { keys: derived, columns, preimages, outdatedLinks, ...found } = await derivedKeys(table, reader, limit);
  const { key } = table.analysis;
  const [sets, places] = [[derived], columns.map((column) => key.indexOf(column))];
  const add = async (keys: KeySet): Promise<void> => {
    if (columns === key) sets.push(keys);
    else for await (const batch of keys.batches()) await derived.addAll(batch.map((row) => pick(row, places)));
  };
  if (others) await add(others);
  for (const [rule, values] of table.changes.byRule()) {
    if (rule.derived || rule === tenantRule(table.analysis)) continue;
    for await (const batch of values.batches()) await assertExactText(reader, batch);
    const isKey = !rule.lookup && !rule.castFrom;
    const keys = isKey
      ? values
      : await gatherKeys(table.changes.newSet(), lookUp(reader, rule, values, limit), reader, limit);
    if (rule.part) sets.push(keys);
    else await add(keys);
    found.inexact ||= !rule.own && !rule.redundant;
  }
  const given = pick(table.analysis.columns, columns);
  const isExact = given.every(({ exact }) => exact);
  const isOneBatch = sizeOfAll(sets) <= BATCH_KEYS;
  const batches = isOneBatch
    ? await asOneBatch(sets, given, reader)
    : (asIntegers(sets, given) ?? (await inLakeOrder(sets, table.changes.newSet(), given, reader)));
  return { columns, preimages, batches, isOneBatch, inexact: found.inexact && !isExact, outdatedLinks };
}

async function withLakeForm(reader: QueryReader, columns: QueryColumn[], texts: TextRow[]): Promise<KeyBatch> {
  const keys = await reader.lakeKeys(texts, columns);
  if (!keys) throw new KeysUnknown({ reason: "a changed key holds a value that the lake has to replace" });
  return { keys, texts };
}

async function asOneBatch(
  sets: KeySet[],
  columns: QueryColumn[],
  reader: QueryReader,
): Promise<ChangedKeys["batches"]> {
  let texts: TextRow[] = [];
  for (const set of sets) for await (const batch of set.batches()) texts = texts.concat(batch);
  const batch = await withLakeForm(reader, columns, texts);
  return () => (texts.length > 0 ? [batch] : []);
}

/** One set of integers is in the lake's order as it is, and has one text for each key. Undefined for any other keys. */
function asIntegers(sets: KeySet[], columns: QueryColumn[]): ChangedKeys["batches"] | undefined {
  const [set, ...others] = sets.filter(({ size }) => size > 0);
  if (others.length > 0 || !set.hasOnlyIntegers || !isInteger(columns[0].type.kind)) return undefined;
  return async function* (reader) {
    // Each is merged while the next is fetched, so short ones end sooner. But without an index each costs a scan.
    const { slices, relations } = reader.analysis;
    const isIndexed = !slices && relations.every(({ identityKind }) => identityKind !== "f");
    const most = isIndexed ? Math.ceil(BATCH_KEYS / 4) : BATCH_KEYS;
    for await (const texts of set.batches(most)) yield withLakeForm(reader, columns, texts);
  };
}

/** Sorted by the lake's form, two texts of one key fall side by side, and each batch touches few of the table's files. */
async function inLakeOrder(
  sets: KeySet[],
  sorted: KeySet,
  columns: QueryColumn[],
  first: QueryReader,
): Promise<ChangedKeys["batches"]> {
  for (const set of sets) {
    for await (const texts of set.batches(BATCH_KEYS)) {
      const { keys } = await withLakeForm(first, columns, texts);
      const rankOf = (row: number): string =>
        columns.map(({ type }, place) => sortable(valueAt(type, keys[place], row))).join(" ");
      await sorted.addAll(texts.map((key, row) => [rankOf(row), ...key]));
    }
  }
  return async function* (reader) {
    const batchOf = (rows: TextRow[]): Promise<KeyBatch> =>
      withLakeForm(
        reader,
        columns,
        rows.map((row) => row.slice(1)),
      );
    let held: TextRow[] = [];
    for await (const batch of sorted.batches(BATCH_KEYS)) {
      const rows = held.concat(batch);
      // The next batch may begin with more texts of the last key.
      held = rows.splice(rows.findLastIndex(([rank]) => rank !== batch[batch.length - 1][0]) + 1);
      if (rows.length > 0) yield batchOf(rows);
    }
    yield batchOf(held);
  };
}

function sortable(value: CellValue): string {
  const isWhole = typeof value === "bigint" || Number.isSafeInteger(value);
  return isWhole ? (BigInt(value as number) + 2n ** 63n).toString(16).padStart(16, "0") : asText(value);
}

async function* lookUp(
  { connection, config, key }: QueryReader,
  rule: Rule,
  values: KeySet,
  limit: number,
): AsyncGenerator<TextRow[]> {
  const names = (count: number): string[] => Array.from({ length: count }, (_, place) => `c${place}`);
  let sql = rule.lookup && config.follow[rule.lookup.entry][rule.lookup.index].lookup;
  if (!sql) {
    const typed = rule.castFrom?.map((type, place) => `c${place}::${qualified(type)}`);
    const arrays = key.map((_, place) => `$${place + 1}::text[]`);
    sql = `select ${typed?.join(", ")} from unnest(${arrays.join(", ")}) as t (${names(key.length).join(", ")})`;
  }
  const texts = key.map((column, place) => `${fromText(column, `c${place}`)}::text collate "C" as c${place}`);
  const select = `select distinct ${texts.join(", ")} from ${subquery(sql)} as lookup (${names(key.length).join(", ")})`;
  for await (const batch of values.batches()) {
    const given = rule.lookup ? batch.concat(unpadded(batch)) : batch;
    const arrays = rule.columns.map((_, place) => given.map((row) => row[place]));
    yield* pagesOf(connection, select, arrays, limit + 1);
  }
}

/** A `char(n)` comes with its padding, which the text or varchar that it is joined to lacks. */
function unpadded(values: TextRow[]): TextRow[] {
  return values
    .filter((row) => row.some((value) => value?.endsWith(" ")))
    .map((row) => row.map((value) => value?.replace(/ +$/, "") ?? null));
}
