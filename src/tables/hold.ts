/** `max_deleted`: whether a table's next version loses too many rows to be committed unasked. */

import type { DeleteLimit } from "../config/guards.js";
import type { TableConfig } from "../config/tables.js";
import { Pg2DeltaError } from "../errors.js";
import type { Loss } from "../state/state.js";
import { formatCount, plural } from "../units.js";

export function describeLimit(limit: DeleteLimit): string {
  return "rows" in limit ? plural(limit.rows, "row") : `${limit.percent}%`;
}

/** The failure that holds the table, if the loss is past its limit. */
export function holdFor({ max_deleted: limit }: TableConfig, { lost, rows }: Loss): Pg2DeltaError | undefined {
  if (!limit || ("rows" in limit ? lost <= limit.rows : (100 * lost) / rows <= limit.percent || lost === 0))
    return undefined;
  const loss = `${formatCount(lost)} of its ${plural(rows, "row")}`;
  return new Pg2DeltaError(
    "TOO_MANY_DELETES",
    `held, since it would lose ${loss}, and max_deleted is ${describeLimit(limit)}`,
    {
      remedy:
        "If that is meant, run `pg2delta sync --allow-deletes`, with --table NAME for one table only. " +
        "If not, restore the rows in the source, and the table goes on by itself.",
    },
  );
}
