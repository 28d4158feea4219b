import type { Command } from "commander";
import { asPg2DeltaError, type Pg2DeltaError } from "../../errors.js";
import { formatCount } from "../../units.js";
import { action, examples } from "../kit/program.js";
import { reportFailures } from "../kit/reporting.js";
import { formatTable } from "../kit/terminal.js";
import { collect, configFrom, type PipelineOptions, pipelineCommand } from "../pipeline-options.js";

interface Optimized {
  name: string;
  files_removed: number;
  files_added: number;
  /** Null if it failed, or has not been synced yet. */
  version: number | null;
  error?: Pg2DeltaError;
}

export function registerOptimize(program: Command): void {
  const command = pipelineCommand(program, "optimize")
    .description("join small files and drop deleted rows; needs no database")
    .option("--table <name>", "only this table; may be repeated", collect)
    .option("--dry-run", "count the files that would be rewritten, and write nothing")
    .addHelpText("after", examples("pg2delta optimize", "pg2delta optimize --table orders --dry-run"));
  action<PipelineOptions & { table?: string[]; dryRun?: boolean }>(command, async ({ options, runtime, show }) => {
    const { lakeTables } = await import("../lake-tables.js");
    const { loadSnapshot } = await import("../../delta/log/snapshot.js");
    const { optimize } = await import("../../delta/maintenance/optimize.js");
    const { dryRun = false } = options;
    const tables: Optimized[] = [];
    for (const { name, storage, config } of await lakeTables(await configFrom(options), options.table)) {
      const untouched = { name, files_removed: 0, files_added: 0, version: null };
      try {
        const base = await loadSnapshot(storage);
        const done = base && (await optimize(storage, base, { ...runtime, dryRun, fileSize: config?.file_size }));
        tables.push(
          done
            ? { name, files_removed: done.removed, files_added: done.added, version: done.snapshot.version }
            : untouched,
        );
      } catch (error) {
        runtime.signal.throwIfAborted();
        tables.push({ ...untouched, error: asPg2DeltaError(error).within(name) });
      }
    }
    show({ dry_run: dryRun, tables }, () => render(tables, dryRun));
    return reportFailures(tables, options);
  });
}

function render(tables: Optimized[], dryRun: boolean): string {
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
