import type { Command } from "commander";
import { collect } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { reportFailures } from "../kit/reporting.js";
import { renderOptimize } from "../render/optimize.js";
import { configFrom, type PipelineFlags, pipelineCommand } from "./pipeline-flags.js";

export function registerOptimize(program: Command): void {
  const command = pipelineCommand(program, "optimize")
    .description("compact small files and drop deleted rows; needs no database")
    .option("--table <name>", "only this table; may be repeated", collect)
    .option("--dry-run", "count the files that would be rewritten, and write nothing")
    .addHelpText("after", examples("pg2delta optimize", "pg2delta optimize --table orders --dry-run"));
  action<PipelineFlags & { table?: string[]; dryRun?: boolean }>(command, async ({ options, runtime, show }) => {
    const { optimizeLake } = await import("../../commands/optimize.js");
    const { table: tables, dryRun } = options;
    const report = await optimizeLake(await configFrom(options), { ...runtime, tables, dryRun });
    show(report, renderOptimize);
    return reportFailures(report.tables, options);
  });
}
