/**
 * `mode: window`. The window runs from the table's watermark, less the lookback, onward. A row whose watermark column is
 * null is always in it. A value in the future never moves the watermark, so one wrong date cannot close the window.
 */

import type { Batch } from "../columnar/batch.js";
import { ranker } from "../columnar/order.js";
import { timestampText } from "../columnar/text.js";
import type { ScalarType } from "../columnar/types.js";
import type { Action } from "../delta/log/actions.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import type { SchemaDiff } from "../delta/schema/diff.js";
import { Pg2DeltaError } from "../errors.js";
import type { OpenTransactions } from "../postgres/open-transactions.js";
import type { Analysis } from "../query/analysis.js";
import { reference } from "../query/columns.js";
import { zoneChange } from "../query/migrations.js";
import type { QueryReader } from "../query/reader.js";
import type { LateBounds } from "../state/state.js";
import type { PreparedTable } from "../tables/prepare.js";
import { DAY } from "../units.js";
import { boundsAt, EARLIEST, leastBound, nextBounds } from "./late-commits.js";
import type { Scope } from "./scope.js";

const DAY_MICROS = 1000 * DAY;
const FIRST_DAY = Date.parse("0001-01-01");

/** The newest value seen in the watermark column, in microseconds. It is a `txn` of the table itself, so it is committed with the rows. */
export class Watermark {
  readonly stored: number | undefined;
  /** As the last run left them. */
  readonly late: LateBounds;
  readonly #appId: string;
  readonly #index: number;
  readonly #type: ScalarType;
  #now = 1000 * Date.now();
  #newest: number;

  /** With `afresh` the whole source will be seen, and decides alone: a wrong date that was corrected stops counting. */
  constructor({ analysis, saved }: PreparedTable, snapshot: Snapshot | undefined, afresh = false) {
    this.#index = analysis.watermark as number;
    const { type, lakeName } = analysis.columns[this.#index];
    this.#type = type as ScalarType;
    this.#appId = `pg2delta-window:${lakeName}`;
    const version = snapshot?.transactions.get(this.#appId)?.version;
    this.stored = version === undefined ? undefined : Number(version);
    this.late = saved?.late ?? boundsAt(saved && this.stored);
    this.#newest = (afresh ? undefined : this.stored) ?? Number.NEGATIVE_INFINITY;
  }

  /**
   * Call it before `see`. A date, or a timestamp with no zone, may be in UTC or in local time, so it is in the future if
   * it is so in either. Local time counts as already put back, if that is about to happen.
   */
  async allowForZone({ analysis, connection }: QueryReader): Promise<void> {
    if (connection.timeZone === "UTC" || analysis.columns[this.#index].source.name === "timestamptz") return;
    const { seconds } = await connection.one<{ seconds: number }>(
      "select least(0, extract(timezone from now()), extract(timezone from now() + '3 hours'))::int as seconds",
    );
    this.#now += 1e6 * seconds;
  }

  see(batch: Batch): void {
    const column = batch[this.#index];
    const rank = ranker(this.#type, column);
    const scale = this.#type.kind === "date" ? DAY_MICROS : 1;
    for (let row = 0; row < column.rows; row++) {
      const time = column.isNull(row) ? Number.NaN : scale * (rank(row) as number);
      if (time > this.#newest && time <= this.#now && Number.isSafeInteger(time)) this.#newest = time;
    }
  }

  /** For the state, once every row was seen. */
  lateBounds(open: OpenTransactions): LateBounds {
    return nextBounds(this.late, open, this.#newest);
  }

  /** For a commit that is being made anyway. */
  actions(): Action[] {
    if (!Number.isFinite(this.#newest)) return [];
    return [{ txn: { appId: this.#appId, version: BigInt(this.#newest), lastUpdated: Date.now() } }];
  }

  /** Whether the table lacks a watermark that it could have, or has one too late. Either is worth a commit of its own. */
  get needsCommit(): boolean {
    return Number.isFinite(this.#newest) && (this.stored === undefined || this.#newest < this.stored);
  }
}

/** The history may exist nowhere else, so a change that would drop it, or double it, is left to the user. */
export function assertHistoryFits(
  { config, definition, analysis, saved, schema }: PreparedTable & { schema?: SchemaDiff },
  snapshot: Snapshot,
): void {
  const full = `run sync --full --table ${config.name}, which ${config.keep === "current" ? "keeps only what the source still has" : "closes the rows that the source no longer has"}`;
  const zones = saved && zoneChange(saved.analysis, analysis);
  if (zones && !placesRowsByStoredColumns(analysis)) {
    throw new Pg2DeltaError("CONFIG_INVALID", `${zones}, which may change the key or the watermark of its history`, {
      remedy: `Set source.time_zone: ${saved.analysis.timeZone}, or ${full}.`,
    });
  }
  const watermarkOf = ({ columns, watermark }: Analysis): string | undefined =>
    watermark === undefined ? undefined : columns[watermark].lakeName;
  const watermark = watermarkOf(analysis);
  const has = (name: string | undefined): boolean => snapshot.schema.fields.some((field) => field.name === name);
  // A table that keeps past rows is converted to its new columns, or refused then.
  const converts = config.keep !== "current";
  const fits =
    (converts || (schema?.kind !== "replaced" && definition.key.every(has))) &&
    has(watermark) &&
    watermark === ((saved && watermarkOf(saved.analysis)) ?? watermark);
  if (fits) return;
  throw new Pg2DeltaError(
    "CONFIG_INVALID",
    "the key, the watermark, a column's type or the partitioning changed, so the history cannot be carried over",
    {
      remedy: `Cast or rename the column back, or ${full}.`,
    },
  );
}

/** Whether it has a key, and that and the watermark are columns of a table, which no zone changes. */
function placesRowsByStoredColumns({ key, watermark, columns, origin, shown, relations }: Analysis): boolean {
  const isStored = (index: number): boolean => {
    const table = relations.find(({ oid, schema, name }) =>
      origin ? schema === origin.schema && name === origin.name : oid === shown?.[index]?.[0],
    );
    const { name, conversion } = columns[index];
    return (
      table !== undefined && table.kind !== "v" && conversion !== "print" && (origin?.columns.includes(name) ?? true)
    );
  };
  return key.length > 0 && [...key, watermark as number].every(isStored);
}

/** With no watermark yet, or a lookback past year 1, the window is the whole table. */
export async function windowScope(reader: QueryReader, { stored, late }: Watermark): Promise<Scope> {
  const { analysis, config, connection } = reader;
  const index = analysis.watermark as number;
  if (stored === undefined || stored / 1000 - config.lookback.ms < FIRST_DAY)
    return { condition: "true", columns: [index], filter: async (_, rows) => rows };
  const column = analysis.columns[index];
  const { count, unit } = config.lookback;
  const isDate = column.type.kind === "date";
  // Postgres does the calendar's arithmetic: two months before 1 May is 1 March.
  const { micros } = await connection.one<{ micros: string }>(
    `select (extract(epoch from date_trunc($3, timestamp 'epoch' + $1::float8 * interval '1 microsecond' - $2::interval))
             * 1000000)::int8 as micros`,
    [String(stored), unit === "quarter" ? `${3 * count} month` : `${count} ${unit}`, isDate ? "day" : "microseconds"],
  );
  const value = reference(column);
  // Dates before year 1 are null in the lake. A date or a timestamp with no zone ignores the Z.
  const since = (start: bigint): string =>
    `(${value} >= '${timestampText(1000n * start)}Z' or ${value} is null
      or (${value} < '0001-01-01 00:00Z' and ${value} > '-infinity'))`;

  let start = BigInt(micros);
  const bound = leastBound(late);
  const lateStart = BigInt(isDate ? Math.ceil(bound / DAY_MICROS) * DAY_MICROS : bound);
  const read = lateStart >= start ? undefined : bound === EARLIEST ? "true" : since(lateStart);
  if (read && analysis.key.length === 0) {
    // With no key, a changed row would be doubled unless the window takes it in. What precedes the source's rows is history.
    for await (const { from } of reader.parts()) {
      const { oldest } = await connection.one<{ oldest: string | null }>(
        `select (extract(epoch from min(${value})) * 1000000)::int8 as oldest from ${from}
       where ${read} and ${value} >= '0001-01-01 00:00Z' and ${value} < '${timestampText(1000n * start)}Z'`,
      );
      start = BigInt(oldest ?? start);
    }
  }
  const least = Number(start) / (isDate ? DAY_MICROS : 1);
  return {
    condition: since(start),
    read,
    columns: [index],
    async filter([cells], rows) {
      const rank = ranker(column.type as ScalarType, cells);
      return rows.filter((row) => cells.isNull(row) || (rank(row) as number) >= least);
    },
    mayTouch: (file, group) => file.mayHoldNull(index, group) || !((file.range(index, group)?.max as number) < least),
  };
}
