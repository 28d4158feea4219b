// Which months of the gazette were read. Without it, a month that nobody ingested would pass for a council's silence.
import { type Config, DeltaTable } from "pg2delta";
import { type Month, monthOf } from "pg2delta/kit";
import { openIfPresent } from "./lake.js";

const EDITIONS_TABLE = "edicoes";

/** The gazette comes out on weekdays, but a month may have this many holidays. */
const HOLIDAYS = 4;

/** A row of the table `edicao`. */
export interface Edition {
  arquivo: string;
  data_publicacao: string;
  gravada_em: string;
}

export interface Editions {
  /** Null if the lake has no such table, or had none at the time. */
  version: number | null;
  rows: Edition[];
}

export interface MonthCoverage {
  month: Month;
  /** Days of the gazette that were read. */
  days: number;
  status: "complete" | "partial" | "not_ingested";
}

/** The table at `version`, by default its latest. */
export async function readEditions(config: Config, version?: number | "none"): Promise<Editions> {
  if (version === "none") return { version: null, rows: [] };
  const table =
    version === undefined
      ? await openIfPresent(config, EDITIONS_TABLE)
      : await DeltaTable.open(`${config.lake}/${EDITIONS_TABLE}`, { s3: config.s3, version });
  const rows: Edition[] = [];
  for await (const row of table?.rows() ?? []) rows.push(row as unknown as Edition);
  return { version: table?.version ?? null, rows };
}

/** The table as the sync that wrote this version of the acts left it. */
export async function editionsBeside(config: Config, acts: DeltaTable): Promise<Editions> {
  const [{ timestamp }] = await acts.history({ limit: 1 });
  const commits = (await (await openIfPresent(config, EDITIONS_TABLE))?.history()) ?? [];
  const before = await readEditions(config, commits.find((commit) => commit.timestamp <= timestamp)?.version ?? "none");
  const next = commits.findLast((commit) => commit.timestamp > timestamp);
  if (!next) return before;
  // A sync commits its tables in any order. The next commit is of the same sync if it only adds what was there by then.
  const after = await readEditions(config, next.version);
  const wasThere = after.rows.every(({ gravada_em }) => Date.parse(gravada_em) <= Date.parse(timestamp));
  return wasThere && after.rows.length >= before.rows.length ? after : before;
}

/** `actDays` are the days of the gazette's acts, which show that a day was read even where no edition is on record. */
export function coverageOf(editions: Edition[], actDays: Iterable<string>): (month: Month) => MonthCoverage {
  const daysByMonth = new Map<Month, Set<string>>();
  for (const day of [...actDays, ...editions.map(({ data_publicacao }) => data_publicacao)]) {
    daysByMonth.set(day.slice(0, 7), (daysByMonth.get(day.slice(0, 7)) ?? new Set()).add(day));
  }
  const whole = new Set(editions.map(wholeMonthOf));
  return (month) => {
    const days = [...(daysByMonth.get(month) ?? [])];
    const complete = whole.has(month) || days.filter(isWeekday).length >= weekdaysIn(month) - HOLIDAYS;
    return { month, days: days.length, status: complete ? "complete" : days.length > 0 ? "partial" : "not_ingested" };
  };
}

/** The month that a file holds in full: it is the monthly file, in one piece, and was read after the month's end. */
function wholeMonthOf({ arquivo, gravada_em }: Edition): Month | undefined {
  const [, number, year] = /(?:^|\/)S01(\d\d)(\d{4})(?:_\d+| ?\(\d+\))?\.zip$/i.exec(arquivo) ?? [];
  return year && `${year}-${number}` < monthOf(new Date(gravada_em)) ? `${year}-${number}` : undefined;
}

function isWeekday(day: string): boolean {
  return new Date(day).getUTCDay() % 6 !== 0;
}

function weekdaysIn(month: Month): number {
  const days = Array.from({ length: 31 }, (_, index) => `${month}-${String(index + 1).padStart(2, "0")}`);
  return days.filter((day) => monthOf(new Date(day)) === month && isWeekday(day)).length;
}
