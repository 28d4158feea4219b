/** What a sync does differently for `keep: deleted` and `keep: history`, whose past rows exist nowhere else. */
import type { TableConfig } from "../config/tables.js";
import type { ConvertedTable } from "../delta/merge/convert-table.js";
import type { Merge } from "../delta/merge/merge.js";
import type { FullRequest } from "./strategy.js";

/** A damaged file may yet be restored from a backup, so only the user may choose to give up its rows. */
export function toleratesDamage({ keep }: TableConfig, { full }: FullRequest): boolean {
  return keep === "current" || Boolean(full);
}

export function* conversionWarnings(
  { name }: TableConfig,
  converted: ConvertedTable | undefined,
  merge: Merge,
): Generator<string> {
  if (!converted) return;
  for (const column of converted.newlyRetired) {
    yield `table ${name}: a column has left the query, and stays in the table as ${column}, with the values that were kept`;
  }
  for (const path of [...converted.damaged, ...merge.target.files.flatMap((it) => (it.damaged ? it.add.path : []))]) {
    yield `table ${name}: ${path} is damaged; what could not be read of it is lost, apart from the source's current rows`;
  }
}
