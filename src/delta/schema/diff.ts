/** What a sync does to a table's columns. Current rows can be read again from the source, but past rows must be converted. */

import type { Snapshot } from "../log/snapshot.js";
import type { ColumnsDiff } from "./columns.js";
import { diffColumns } from "./columns.js";
import type { Conversion } from "./conversion.js";
import { planConversion } from "./conversion.js";
import type { MergeLayout, TableDefinition } from "./definition.js";
import { layoutFor } from "./definition.js";

export interface SchemaDiff extends ColumnsDiff {
  /** The table's afterwards. */
  layout: MergeLayout;
  /** If it keeps past rows, or is to. */
  conversion: Conversion | undefined;
}

/** Throws if the table has past rows that cannot follow the definition. */
export function diffSchema(snapshot: Snapshot, wanted: TableDefinition): SchemaDiff {
  const conversion = planConversion(snapshot, wanted);
  const layout = layoutFor(conversion?.definition ?? wanted);
  return { ...(conversion?.columns ?? diffColumns(snapshot, layout)), layout, conversion };
}

/** Whether the table has the definition's columns already. */
export function isUnchanged({ kind, conversion }: SchemaDiff): boolean {
  return kind === "none" && (conversion?.outdated ?? "none") === "none";
}
