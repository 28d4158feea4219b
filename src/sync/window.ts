/**
 * `mode: window`. The window runs from the table's watermark, less the lookback, onward. A row whose watermark column is
 * null is always in it. A value in the future never moves the watermark, so one wrong date cannot close the window.
 */
import type { Batch } from "../columnar/batch.js";
import { ranker } from "../columnar/order.js";
import type { ScalarType } from "../columnar/types.js";
import type { Action } from "../delta/log/actions.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { layoutFor, schemaChange } from "../delta/schema/definition.js";
import { Pg2DeltaError } from "../errors.js";
import type { PreparedTable } from "../pipeline/prepare.js";
import type { Analysis } from "../query/analysis.js";
import { reference } from "../query/columns.js";
import type { QueryReader } from "../query/reader.js";
import { DAY } from "../units.js";
import type { Scope } from "./scope.js";

const DAY_MICROS = 1000 * DAY;
const FIRST_DAY = Date.parse("0001-01-01");

/** The newest value seen in the watermark column, in microseconds. It is a `txn` of the table itself, so it is committed with the rows. */
export class Watermark {
  readonly stored: number | undefined;
  readonly #appId: string;
  readonly #index: number;
  readonly #type: ScalarType;
  readonly #now = 1000 * Date.now();
  #newest: number;

  /** With `afresh` the whole source will be seen, and decides alone: a wrong date that was corrected stops counting. */
  constructor(analysis: Analysis, snapshot: Snapshot | undefined, afresh = false) {
    this.#index = analysis.watermark as number;
    const { type, lakeName } = analysis.columns[this.#index];
    this.#type = type as ScalarType;
    this.#appId = `pg2delta-window:${lakeName}`;
    const version = snapshot?.transactions.get(this.#appId)?.version;
    this.stored = version === undefined ? undefined : Number(version);
    this.#newest = (afresh ? undefined : this.stored) ?? Number.NEGATIVE_INFINITY;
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
export function assertHistoryFits({ config, definition, analysis, saved }: PreparedTable, snapshot: Snapshot): void {
  const watermarkOf = ({ columns, watermark }: Analysis): string | undefined =>
    watermark === undefined ? undefined : columns[watermark].lakeName;
  const watermark = watermarkOf(analysis);
  const has = (name: string | undefined): boolean => snapshot.schema.fields.some((field) => field.name === name);
  // A table that keeps past rows is converted to its new columns, or refused then.
  const converts = config.keep !== "current";
  const fits =
    (converts || (schemaChange(snapshot, layoutFor(definition)) !== "replaced" && definition.key.every(has))) &&
    has(watermark) &&
    watermark === ((saved && watermarkOf(saved.analysis)) ?? watermark);
  if (fits) return;
  throw new Pg2DeltaError(
    "CONFIG_INVALID",
    "the key, the watermark, a column's type or the partitioning changed, so the history cannot be carried over",
    {
      remedy: `Cast or rename the column back, or run sync --full --table ${config.name}, which ${converts ? "closes the rows that the source no longer has" : "keeps only what the source still has"}.`,
    },
  );
}

/** With no watermark yet, or a lookback past year 1, the window is the whole table. */
export async function windowScope(
  { analysis, config, connection }: QueryReader,
  watermark: number | undefined,
): Promise<Scope> {
  const index = analysis.watermark as number;
  if (watermark === undefined || watermark / 1000 - config.lookback.ms < FIRST_DAY)
    return { condition: "true", columns: [index], filter: async (_, rows) => rows };
  const column = analysis.columns[index];
  const { count, unit } = config.lookback;
  const isDate = column.type.kind === "date";
  // Postgres does the calendar's arithmetic: two months before 1 May is 1 March.
  const { start, micros } = await connection.one<Record<string, string>>(
    `select start::text, (extract(epoch from start) * 1000000)::int8 as micros
     from date_trunc($3, timestamp 'epoch' + $1::float8 * interval '1 microsecond' - $2::interval) as start`,
    [
      String(watermark),
      unit === "quarter" ? `${3 * count} month` : `${count} ${unit}`,
      isDate ? "day" : "microseconds",
    ],
  );
  const least = Number(micros) / (isDate ? DAY_MICROS : 1);
  const value = reference(column);
  return {
    // Dates before year 1 are null in the lake.
    condition: `(${value} >= '${start}' or ${value} is null or (${value} < '0001-01-01' and ${value} > '-infinity'))`,
    columns: [index],
    async filter([cells], rows) {
      const rank = ranker(column.type as ScalarType, cells);
      return rows.filter((row) => cells.isNull(row) || (rank(row) as number) >= least);
    },
    mayTouch: (file, group) => file.mayHoldNull(index, group) || !((file.range(index, group)?.max as number) < least),
  };
}
