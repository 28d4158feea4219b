import type { Command } from "commander";
import { formatCount } from "../../units.js";
import { collect, configFrom, type PipelineOptions, pipelineCommand } from "../pipeline-options.js";
import { action, examples } from "../program.js";
import { formatTable } from "../terminal.js";

interface Optimized {
  name: string;
  files_removed: number;
  files_added: number;
  version: number;
}

export function registerOptimize(program: Command): void {
  const command = pipelineCommand(program, "optimize")
    .description("join small files and drop deleted rows; needs no database")
    .option("--table <name>", "only this table; may be repeated", collect)
    .option("--dry-run", "count the files that would be rewritten, and write nothing")
    .addHelpText("after", examples("pg2delta optimize", "pg2delta optimize --table orders --dry-run"));
  action<PipelineOptions & { table?: string[]; dryRun?: boolean }>(command, async ({ options, runtime, show }) => {
    const { lakeTables } = await import("../lake-tables.js");
    const { loadSnapshot } = await import("../../delta/snapshot.js");
    const { optimize } = await import("../../delta/optimize.js");
    const { dryRun = false } = options;
    const tables: Optimized[] = [];
    for (const { name, storage, config } of await lakeTables(await configFrom(options), options.table)) {
      const base = await loadSnapshot(storage);
      if (!base) continue;
      const { snapshot, removed, added } = await optimize(storage, base, {
        ...runtime,
        dryRun,
        fileSize: config?.file_size,
      });
      tables.push({ name, files_removed: removed, files_added: added, version: snapshot.version });
    }
    show({ dry_run: dryRun, tables }, () => render(tables, dryRun));
    return 0;
  });
}

function render(tables: Optimized[], dryRun: boolean): string {
  return formatTable(
    ["table", dryRun ? "files to rewrite" : "files rewritten", "new files", "version"],
    tables.map((it) => [
      it.name,
      formatCount(it.files_removed),
      dryRun ? "-" : formatCount(it.files_added),
      String(it.version),
    ]),
  );
}
