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
