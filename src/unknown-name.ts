import { distance } from "fastest-levenshtein";
import { type ErrorCode, Pg2DeltaError } from "./errors.js";
import { listSome } from "./units.js";

/** The error for a table or column that `owner` does not have. Its remedy lists the ones that it has. */
export function unknownName(
  code: ErrorCode,
  owner: string,
  kind: "table" | "column",
  name: string,
  known: string[],
): Pg2DeltaError {
  return new Pg2DeltaError(code, `${owner} has no ${kind} ${name}`, {
    remedy: known.length > 0 ? `Its ${kind}s are ${listSome(known, 50)}.` : `It has no ${kind}s.`,
  });
}

/** The known name that `name` is probably a misspelling of, if there is one. */
export function nearest(name: string, known: string[]): string | undefined {
  const typed = name.toLowerCase();
  const edits = (other: string): number => distance(typed, other.toLowerCase());
  // Two letters that changed places count as two edits.
  const sorted = (text: string): string => [...text.toLowerCase()].sort().join("");
  const isNear = (other: string): boolean =>
    edits(other) <= Math.max(1, Math.floor(typed.length / 4)) ||
    (edits(other) === 2 && sorted(other) === sorted(typed));
  return known.filter(isNear).sort((a, b) => edits(a) - edits(b))[0];
}
