import type { Command } from "commander";
import { action, examples } from "../kit/program.js";
import { reportFailures } from "../kit/reporting.js";
import { collect, configFrom, type PipelineOptions, pipelineCommand } from "../pipeline-options.js";
import type { VacuumOptions } from "../vacuum-lake.js";

export function registerVacuum(program: Command): void {
  const command = pipelineCommand(program, "vacuum")
    .description("delete the files that only expired versions need; needs no database")
    .option("--table <name>", "only this table; may be repeated", collect)
    .option("--retain <duration>", "keep the versions of this period (default: each table's retain)")
    .option("--dry-run", "list the files and delete nothing")
    .option("--force", "allow a --retain under an hour, or on a table that retains forever")
    .addHelpText("after", examples("pg2delta vacuum --dry-run", "pg2delta vacuum --table orders --retain 2d"));
  action<PipelineOptions & VacuumOptions & { table?: string[] }>(command, async ({ options, runtime, show }) => {
    const { lakeTables } = await import("../lake-tables.js");
    const { renderVacuum, vacuumLake } = await import("../vacuum-lake.js");
    const report = await vacuumLake(await lakeTables(await configFrom(options), options.table), options, runtime);
    show(report, renderVacuum);
    return reportFailures(report.tables, options);
  });
}
