import type { Command } from "commander";
import { collect } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { reportFailures } from "../kit/reporting.js";
import { renderVacuum } from "../render/vacuum.js";
import { configFrom, type PipelineFlags, pipelineCommand } from "./pipeline-flags.js";

interface Flags extends PipelineFlags {
  table?: string[];
  retain?: string;
  dryRun?: boolean;
  force?: boolean;
}

export function registerVacuum(program: Command): void {
  const command = pipelineCommand(program, "vacuum")
    .description("delete the files that only expired versions need; needs no database")
    .option("--table <name>", "only this table; may be repeated", collect)
    .option("--retain <duration>", "keep the versions of this period (default: each table's retain)")
    .option("--dry-run", "list the files and delete nothing")
    .option("--force", "allow a --retain under an hour, or on a table that retains forever")
    .addHelpText("after", examples("pg2delta vacuum --dry-run", "pg2delta vacuum --table orders --retain 2d"));
  action<Flags>(command, async ({ options, runtime, show }) => {
    const { vacuumLake } = await import("../../commands/vacuum.js");
    const { table: tables, retain, dryRun, force } = options;
    const report = await vacuumLake(await configFrom(options), { ...runtime, tables, retain, dryRun, force });
    show(report, renderVacuum);
    return reportFailures(report.tables, options);
  });
}
