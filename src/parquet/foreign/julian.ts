/** Spark 2, and later Spark in its legacy mode, count the days before 15 October 1582 by the Julian calendar. */
import type { FileMetaData } from "hyparquet";

/** Which of a file's dates and timestamps are counted so. */
export interface Julian {
  int96: boolean;
  others: boolean;
}

export const DAY_NANOS = 86_400_000_000_000n;
const FIRST_GREGORIAN_DAY = -141_427;
/** 1 March of the Julian year 0, in days from 1970. */
const JULIAN_EPOCH = -719_470;

export function julianIn({ key_value_metadata: pairs = [] }: FileMetaData): Julian {
  const spark = new Map(pairs.map(({ key, value = "" }) => [key.replace("org.apache.spark.", ""), value]));
  // The oldest versions do not name themselves.
  const version = spark.get("version") ?? (spark.has("sql.parquet.row.metadata") ? "2" : undefined);
  if (version === undefined) return { int96: false, others: false };
  return {
    int96: /^([12]|3\.0)\b/.test(version) || spark.has("legacyINT96"),
    others: /^[12]\b/.test(version) || spark.has("legacyDateTime"),
  };
}

/** The day that has the same year, month and day in the Gregorian calendar. */
export function rebaseDay(day: number): number {
  if (day >= FIRST_GREGORIAN_DAY) return day;
  const year = Math.floor((4 * (day - JULIAN_EPOCH) + 3) / 1461);
  return day - (Math.floor(year / 100) - Math.floor(year / 400) - 2);
}

/** By its day in UTC. */
export function rebaseInstant(nanos: bigint): bigint {
  const day = Number(nanos / DAY_NANOS) - Number(nanos % DAY_NANOS < 0n);
  return nanos + BigInt(rebaseDay(day) - day) * DAY_NANOS;
}
