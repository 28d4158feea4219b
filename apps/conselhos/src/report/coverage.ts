// Which months of the gazette were read. Without it, a month that nobody ingested would pass for a council's silence.
import { addMonths, DAY, type Month } from "pg2delta/kit";

/** The open-data page has nothing earlier. */
export const FIRST_MONTH = "2002-01";

const FIXED_HOLIDAYS = ["01-01", "04-21", "05-01", "09-07", "10-12", "11-02", "11-15", "12-25"];
/** Days from Easter: Carnival's Monday and Tuesday, Good Friday and Corpus Christi. */
const MOVING_HOLIDAYS = [-48, -47, -2, 60];

/** A row of the table `edicao`. One written before version 0.3.0 has neither `ordinaria` nor `numero`. */
export interface Edition {
  arquivo: string;
  data_publicacao: string;
  gravada_em: string;
  ordinaria?: boolean | null;
  numero?: number | null;
}

export interface MonthCoverage {
  month: Month;
  /** Days whose ordinary edition was read. */
  days: number;
  /** Working days whose ordinary edition was not. */
  missing_days: string[];
  status: "complete" | "partial" | "not_ingested";
}

export function coverageOf(editions: Edition[]): (month: Month) => MonthCoverage {
  const numbers = new Map<string, number | null>();
  for (const { data_publicacao: day, arquivo, ordinaria, numero } of editions) {
    if (ordinaria ?? !/DO1E/i.test(arquivo)) numbers.set(day, numero ?? numbers.get(day) ?? null);
  }
  const read = [...numbers.keys()].sort();
  // Editions are numbered without gaps, which tells a day off by decree from a day that was not read.
  const hadNone = (day: string): boolean => {
    const next = read.findIndex((other) => other > day);
    const [before, after] = [read[next - 1], read[next]];
    const number = numbers.get(before);
    return !!number && numbers.get(after) === number + 1 && before.slice(0, 4) === after.slice(0, 4);
  };
  return (month) => {
    const all = Array.from({ length: 31 }, (_, index) => shift(`${month}-01`, index)).filter((day) =>
      day.startsWith(month),
    );
    const days = all.filter((day) => numbers.has(day)).length;
    const missing_days = all.filter((day) => !numbers.has(day) && isWorkingDay(day) && !hadNone(day));
    return {
      month,
      days,
      missing_days,
      status: days === 0 ? "not_ingested" : missing_days.length > 0 ? "partial" : "complete",
    };
  };
}

/** The commands that download these months, with consecutive ones joined. */
export function downloadCommands(gaps: MonthCoverage[]): string[] {
  const months = gaps.map(({ month }) => month);
  const firsts = months.filter((month) => !months.includes(addMonths(month, -1)));
  const lasts = months.filter((month) => !months.includes(addMonths(month, 1)));
  return firsts.map((first, index) => `make ingest-mensal MES=${[...new Set([first, lasts[index]])].join("..")}`);
}

function isWorkingDay(day: string): boolean {
  const year = Number(day.slice(0, 4));
  const isHoliday =
    FIXED_HOLIDAYS.includes(day.slice(5)) ||
    (day.endsWith("11-20") && year >= 2024) ||
    MOVING_HOLIDAYS.includes((Date.parse(day) - Date.parse(easter(year))) / DAY);
  return new Date(day).getUTCDay() % 6 !== 0 && !isHoliday;
}

/** Gauss's rule, for 1900 to 2099: the Sunday after the paschal full moon. */
function easter(year: number): string {
  const cycle = year % 19;
  const moon = (19 * cycle + 24) % 30;
  const fullMoon = shift(`${year}-03-21`, moon === 29 || (moon === 28 && cycle > 10) ? moon - 1 : moon);
  return shift(fullMoon, 7 - new Date(fullMoon).getUTCDay());
}

function shift(day: string, days: number): string {
  return new Date(Date.parse(day) + days * DAY).toISOString().slice(0, 10);
}
