import type { OptimizeReport } from "../../commands/optimize.js";
import { formatCount } from "../../units.js";
import { formatTable } from "../kit/terminal.js";

export function renderOptimize({ tables, dry_run: dryRun }: OptimizeReport): string {
  return formatTable(
    ["table", dryRun ? "files to rewrite" : "files rewritten", "new files", "version"],
    tables.map((it) => [
      it.name,
      it.error ? "failed" : formatCount(it.files_removed),
      dryRun ? "-" : formatCount(it.files_added),
      String(it.version ?? "-"),
    ]),
  );
}
