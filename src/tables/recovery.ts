/** The one place that decides what follows from a failure. SQLSTATEs: https://www.postgresql.org/docs/current/errcodes-appendix.html */
import { asPg2DeltaError, hasCode } from "../errors.js";
import { sqlState } from "../postgres/failures.js";

export type Recovery =
  /** Something got in the way, and may be gone by now: the table is soon tried again from a new snapshot. */
  | "new snapshot"
  /** The server, the storage or the network failed: a later run may succeed. */
  | "later run"
  | "fix the set-up"
  | "fix the data";

export function recoveryOf(error: unknown): Recovery {
  if (hasCode(error, "COMMIT_CONFLICT", "SOURCE_CHANGED", "GAVE_WAY")) return "new snapshot";
  return ({ 1: "later run", 2: "fix the set-up", 3: "fix the data" } as const)[asPg2DeltaError(error).exitCode];
}

/** The steps that only save work, and the server's errors after which comparing the whole table still can succeed. */
const SHORTCUT_FAILURES = {
  // A value that cannot be printed, a row or a spool too large for a limit or the disk, a publication missing at the time of a change.
  peek: /^(22|54|XX000|53[124]00|42704|55000)/,
  // The same, or no free slot, or a plugin that is missing or not allowed.
  "copy of the slot": /^(22|42|5[345]|58P01|XX000)/,
  // A key that cannot be cast or compared, or a statement that is too large.
  "fetch by key": /^(2[23]|42|0A|54)/,
  // The same, or any error of a function: a derived lookup applies it also to rows that the query filters out.
  lookup: /^(2[23F]|3[89]|42|0A|54|P0|XX000)/,
  // A decoded value that its type no longer takes, as after a domain's new constraint.
  append: /^(2[23F]|3[89]|42|0A|54|P0|XX000)/,
};

export function reconcileRecovers(step: keyof typeof SHORTCUT_FAILURES, error: unknown): boolean {
  return SHORTCUT_FAILURES[step].test(sqlState(error) ?? "");
}

/** Whether the server ran out of disk or memory, or met one of its limits on size. */
export function isOverflow(error: unknown): boolean {
  return /^(53[124]00|54)/.test(sqlState(error) ?? "");
}
