import type { Failure } from "../../health/report.js";

/** How many rows, and the keys of the first few. */
export interface Tally {
  count: number;
  keys: string[];
}

export interface Comparison {
  /** Rows read from the query. */
  rows: number;
  /** In the source, and not in the lake. */
  missing: Tally;
  /** In the lake, and not in the source. */
  extra: Tally;
  differing: Tally;
  /** The columns in which those rows differ. */
  columns: string[];
  /** Rows that differ because of a change that the next sync will carry. */
  pending: Tally;
  /** Data files that cannot be read. */
  damaged: string[];
}

export interface CheckResult {
  /** Such as `not_null(day)`. */
  check: string;
  /** `pending`: it compares with the source, which has changes still to be synced. */
  status: "passed" | "failed" | "pending";
  failures: number;
  examples: string[];
}

export interface TableVerification extends Comparison {
  name: string;
  status: "equal" | "pending" | "different";
  /** False if it differs from the source, and nothing tells whether pending changes explain that. `note` says why. */
  judged: boolean;
  version: number | null;
  /** What limited the comparison, and the likely cause of a difference. */
  note: string | null;
  checks: CheckResult[];
  /** Why no rows were compared: the query gives some that no lake table can hold. */
  error?: Failure;
}

export interface VerifyReport {
  /** Every table was judged, none is different, and no check failed. */
  ok: boolean;
  /** Every table was judged. */
  judged: boolean;
  tables: TableVerification[];
}

export function isWrong({ status, checks }: TableVerification): boolean {
  return status === "different" || checks.some((check) => check.status === "failed");
}

const MOST_EXAMPLES = 10;

export function tally(): Tally {
  return { count: 0, keys: [] };
}

/** `describe` is called only while there is room for another example. */
export function note(into: Tally, describe: () => string): void {
  into.count++;
  if (into.keys.length < MOST_EXAMPLES) into.keys.push(describe());
}

export function emptyComparison(): Comparison {
  return { rows: 0, missing: tally(), extra: tally(), differing: tally(), columns: [], pending: tally(), damaged: [] };
}

export function resultOf(check: string, { count, keys }: Tally): CheckResult {
  return { check, status: count === 0 ? "passed" : "failed", failures: count, examples: keys };
}
