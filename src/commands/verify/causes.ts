import { pick } from "../../columnar/batch.js";
import type { Analysis } from "../../query/analysis.js";
import { trustedTables } from "../../query/rules.js";
import type { Comparison } from "./report.js";

/** What may have made a table differ from its source, the likeliest first, each with its remedy. */
export function likelyCauses(analysis: Analysis, drift: string | undefined, { columns }: Comparison): string[] {
  if (drift) return [`another writer or an interrupted sync is the likely cause: ${drift}`];
  // Only a hand-written rule for a table that cannot be traced is able to miss a row.
  const trusted = [...new Set(trustedTables(analysis).map(({ table }) => table))].join(" or ");
  // A sum in a filter or a key makes rows missing or extra, and then no column differs.
  const sums = pick(analysis.columns, analysis.floatSums ?? [])
    .map(({ lakeName }) => lakeName)
    .filter((name) => columns.length === 0 || columns.includes(name))
    .join(", ");
  const ties = analysis.tieBreakers?.join(" or ") ?? "";
  return [
    trusted && `the follow rule for ${trusted} is the likely cause: correct or remove it, and sync`,
    sums && `the floats behind ${sums} may have been summed in another order: cast the terms to numeric`,
    ties && `${ties} may have broken ties in another order: give it an ORDER BY that ends with a unique column`,
  ].filter(Boolean);
}
