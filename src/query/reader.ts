import { type Batch, BatchBuilder, pick, rowsOf } from "../columnar/batch.js";
import { columnOf } from "../columnar/values.js";
import type { TableConfig } from "../config/tables.js";
import { asPg2DeltaError } from "../errors.js";
import type { Connection } from "../postgres/connection.js";
import { decodeBatches } from "../postgres/copy/batches.js";
import type { Misfit } from "../postgres/copy/values.js";
import { COUNT_ROWS, explain } from "../postgres/explain.js";
import { Meter } from "../postgres/meter.js";
import type { SharedSnapshot } from "../postgres/shared-snapshot.js";
import { subquery } from "../postgres/sql.js";
import { lakeForm } from "../postgres/types.js";
import type { Runtime } from "../runtime.js";
import type { Analysis } from "./analysis.js";
import { locateBadText, refusedBytes } from "./bad-text.js";
import { assertCurrent, assertNamesHeld } from "./catalog-changes.js";
import { atClock } from "./clock.js";
import { fieldsOf, type QueryColumn, reference } from "./columns.js";
import {
  ALLOW_SORT,
  FORBID_SORT,
  indexOrder,
  inKeyRange,
  type KeyRange,
  lakeOrder,
  planIndexScan,
} from "./key-order.js";
import { type TextRow, valuesTable } from "./key-sql.js";
import { Replacements } from "./replacements.js";
import { narrowed, selectOf } from "./select.js";
import { relationsOf } from "./union.js";
import { withTenants } from "./union-changes.js";
import { lockTenant, tenantSelect } from "./union-sql.js";

/** This much is sorted in memory, and a filter that leaves so little may have a better index than the key's. */
const SMALL_SORT_BYTES = 2 ** 20;

/** Text that is sure to fit both the type and a JavaScript number. */
const SAFE_INTEGERS: Record<string, RegExp | undefined> = {
  short: /^-?\d{1,4}$/,
  integer: /^-?\d{1,9}$/,
  long: /^-?\d{1,15}$/,
};

export interface AnalysedQuery {
  config: TableConfig;
  analysis: Analysis;
  /** The instant at which a moving filter is read; by default, the snapshot's. */
  clock?: string;
}

export interface ReadOptions extends Pick<Runtime, "onProgress"> {
  /** How many rows the query had when it was last read, if it was. */
  expectedRows?: number;
  /** Stops the statement that the reader is running. */
  cancel?: () => Promise<void>;
  /** Told before each tenant of a union is read. */
  onTenant?(schema: string): void;
}

/**
 * Runs `work` with the query's source tables locked, on a connection of its own. Locks do not freeze functions, types
 * or partitions, and come after the snapshot; so if any definition has changed by the end, it fails with SOURCE_CHANGED.
 */
export async function readQuery<T>(
  snapshot: SharedSnapshot,
  query: AnalysedQuery & { meter?: Meter },
  options: ReadOptions,
  work: (reader: QueryReader) => Promise<T>,
): Promise<T> {
  const { config, analysis, clock = snapshot.clock } = query;
  // A migration of other tenants than those that were read must not stop a union.
  const readTenants = new Set<string>();
  const onTenant = (schema: string): void => void readTenants.add(schema);
  const read = <Result>(step: (reader: QueryReader) => Promise<Result>): Promise<Result> =>
    snapshot.read(
      { ...query.analysis, meter: query.meter ?? new Meter() },
      async (connection) => {
        const cancel = (): Promise<void> => snapshot.cancel(connection);
        const result = await step(
          new QueryReader(connection, { config, analysis, clock }, { ...options, cancel, onTenant }),
        );
        await assertNamesHeld(connection, query.analysis);
        return result;
      },
      (connection) => assertCurrent(connection, withTenants(query.analysis, readTenants)),
    );
  try {
    return await read(work);
  } catch (error) {
    const bytes = refusedBytes(error);
    if (!bytes) throw error;
    throw await read((reader) => locateBadText(reader, bytes, asPg2DeltaError(error))).catch(() => error);
  }
}

/** Fetches a query's rows by binary COPY, under whatever snapshot its connection is in. */
export class QueryReader {
  readonly connection: Connection;
  readonly config: TableConfig;
  readonly analysis: Analysis;
  readonly clock: string | undefined;
  /** The configuration, with a moving filter stopped at `clock`. */
  readonly stopped: TableConfig;
  sql: string;
  /** The query as a FROM item, named `q`. A union's has only its columns: the rows are in its `parts`. */
  from: string;
  readonly key: QueryColumn[];
  readonly replacements: Replacements;
  /** Rows read so far. */
  fetched = 0;
  /** Fetches that were made from slices. */
  sliced = 0;
  readonly #options: ReadOptions;
  #expectedRows: number | undefined;

  constructor(connection: Connection, { config, analysis, clock }: AnalysedQuery, options: ReadOptions = {}) {
    this.connection = connection;
    this.config = config;
    this.analysis = analysis;
    this.clock = clock;
    this.stopped = atClock(config, analysis.moving, clock);
    this.sql = analysis.union ? tenantSelect(analysis) : selectOf(this.stopped, analysis.origin);
    this.from = `${subquery(this.sql)} as q`;
    this.key = pick(analysis.columns, analysis.key);
    this.replacements = new Replacements(config, analysis);
    this.#options = options;
    this.#expectedRows = options.expectedRows;
  }

  /** Itself or, for a union, a reader for each of its tenants or of those named. One is locked until the next comes. */
  async *parts(tenants?: string[]): AsyncGenerator<QueryReader> {
    const { connection, config, analysis } = this;
    const { union, ...plain } = analysis;
    if (!union) return yield this;
    const { onProgress, onTenant, cancel } = this.#options;
    const named = tenants && new Set(tenants);
    const families = relationsOf(
      union.tenants.filter(({ schema }) => named?.has(schema) ?? true),
      analysis.relations,
    );
    for (const relations of families) {
      const query = {
        config: { ...config, query: tenantSelect(analysis, relations[0], config) },
        analysis: { ...plain, relations },
      };
      const part = new QueryReader(connection, query, { cancel });
      onTenant?.(relations[0].schema);
      const unlock = await lockTenant(connection, relations[0]);
      yield part;
      await assertNamesHeld(connection, part.analysis);
      await unlock();
      this.replacements.include(part.replacements.tallies);
      this.fetched += part.fetched;
      onProgress?.({ task: config.name, unit: "rows", done: this.fetched, finished: relations === families.at(-1) });
    }
  }

  /** Stops the statement that it is running, if it has a way to. */
  async cancel(): Promise<void> {
    await this.#options.cancel?.();
  }

  /** From now on, the query lacks the rows of these partitions. */
  leaveOut(oids: number[]): void {
    this.sql = selectOf(narrowed(this.stopped, `tableoid not in (${oids.join(", ")})`), this.analysis.origin);
    this.from = `${subquery(this.sql)} as q`;
  }

  /** The rows that meet `condition`, in key order, with the columns in the query's order. Only `tenants` have any. */
  async *rows(condition = "true", tenants?: string[]): AsyncGenerator<Batch> {
    if (this.analysis.union) {
      for await (const part of this.parts(tenants)) yield* part.rows(condition);
      return;
    }
    const { connection, from, key } = this;
    const isWhole = condition === "true" && key.length > 0;
    const scan = isWhole ? await planIndexScan(connection, `select * from ${from}`, key) : undefined;
    this.#expectedRows ||= scan?.rows;
    yield* this.#copy(condition, (scan?.bytes ?? 0) > SMALL_SORT_BYTES);
  }

  /** As `rows`, of a FROM item named `q` that stands for the query. */
  rowsFrom(from: string, condition = "true"): AsyncGenerator<Batch> {
    return this.#copy(condition, false, from);
  }

  /** As `rows`, for a query whose key has an index. */
  range(range: KeyRange): AsyncGenerator<Batch> {
    return this.#copy(inKeyRange(this.key, range), true);
  }

  /** As `rows`, for a condition that few of them meet. `from` may stand for the query. */
  few(condition: string, from = this.from): AsyncGenerator<Batch> {
    return this.#copy(condition, false, from, true);
  }

  async *#copy(condition: string, byIndex: boolean, from = this.from, isFew = false): AsyncGenerator<Batch> {
    const { analysis, config, connection } = this;
    const { onProgress, cancel } = this.#options;
    // The key comes first, so that a row is known by its key before any of its values is refused.
    const order = [...new Set([...analysis.key, ...analysis.columns.keys()])];
    const columns = pick(analysis.columns, order);
    const places = analysis.columns.map((_, index) => order.indexOf(index));
    const sort = byIndex ? indexOrder(this.key) : lakeOrder(this.key);
    const select = `select ${columns.map((column) => lakeForm(column, reference(column))).join(", ")}
      from ${from} where ${condition} ${sort && `order by ${sort}`}`;

    const total = condition !== "true" || from !== this.from || !onProgress ? undefined : await this.#estimate();
    const progress = { task: config.name, unit: "rows", total } as const;
    const copy = `${isFew ? `${COUNT_ROWS}; ` : ""}copy (${select}) to stdout (format binary)`;
    const blocks = connection.copyOut(byIndex ? `${FORBID_SORT}; ${copy}; ${ALLOW_SORT}` : copy, cancel);
    const batches = decodeBatches(blocks, fieldsOf(columns), {
      keyFields: this.key.length,
      partitionBy: pick(analysis.columns, analysis.partitionBy).map(({ name }) => name),
      onMisfit: (column, misfit, row) => this.replacements.note(column, misfit, row),
    });
    try {
      for await (const batch of batches) {
        this.fetched += rowsOf(batch);
        onProgress?.({ ...progress, done: this.fetched });
        yield pick(batch, places);
      }
    } finally {
      onProgress?.({ ...progress, done: this.fetched, finished: true });
    }
  }

  /** Keys given as text, in the form that the lake stores. Undefined if one of them has no exact form there. */
  async lakeKeys(keys: TextRow[], key = this.key): Promise<Batch | undefined> {
    const lists = key.map((_, place) => keys.map((key) => key[place] as string));
    // The usual keys need no help from Postgres.
    if (key.every(({ type }, place) => lists[place].every((text) => SAFE_INTEGERS[type.kind]?.test(text))))
      return key.map(({ type }, place) => columnOf(type, lists[place].map(Number)));

    const select = `select ${key.map((column) => lakeForm(column, reference(column))).join(", ")}
      from ${valuesTable(key, keys)}`;
    const all = new BatchBuilder(key.length);
    let exact = true;
    const onMisfit = (_: string, misfit: Misfit): void => {
      exact &&= misfit === "infinite" && key.every(({ type }) => type.kind !== "array");
    };
    const blocks = this.connection.copyOut(`copy (${select}) to stdout (format binary)`);
    const options = { keyFields: key.length, onMisfit };
    for await (const batch of decodeBatches(blocks, fieldsOf(key), options)) all.append(batch);
    return exact ? all.batch() : undefined;
  }

  async #estimate(): Promise<number> {
    return this.#expectedRows || (await explain(this.connection, `select from ${this.from}`))["Plan Rows"];
  }
}
