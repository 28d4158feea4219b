/** What a sync does differently for `keep: deleted` and `keep: history`, whose past rows exist nowhere else. */

import type { TableConfig } from "../config/tables.js";
import type { ConvertedTable } from "../delta/merge/convert-table.js";
import type { Merge } from "../delta/merge/merge.js";
import { hasCode, Pg2DeltaError } from "../errors.js";
import type { TableRequest } from "../tables/prepare.js";

/** A damaged file may yet be restored from a backup, so only the user may choose to give up its rows. */
export function toleratesDamage({ keep }: TableConfig, { full }: TableRequest): boolean {
  return keep === "current" || Boolean(full);
}

/** The usual remedy for a damaged file says that the source can give its rows again. */
export function withDamageRemedy({ keep, name }: TableConfig, error: unknown): unknown {
  if (keep === "current" || !hasCode(error, "DAMAGED_FILE")) return error;
  const remedy = `Restore the file from a backup. Or run sync --full --table ${name}, which takes the current rows from the source, and gives up the rest of that file.`;
  return new Pg2DeltaError("DAMAGED_FILE", error.message, { remedy, cause: error });
}

export function* conversionWarnings(
  { name }: TableConfig,
  converted: ConvertedTable | undefined,
  merge: Merge,
): Generator<string> {
  if (!converted) return;
  for (const column of converted.newlyRetired) {
    yield `table ${name}: a column has left the query, and stays in the table as ${column} with the values that were kept; discard_columns removes it`;
  }
  for (const path of [...converted.damaged, ...merge.target.files.flatMap((it) => (it.damaged ? it.add.path : []))]) {
    yield `table ${name}: ${path} is damaged; what could not be read of it is lost, apart from the source's current rows`;
  }
}
