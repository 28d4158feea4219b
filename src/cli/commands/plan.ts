import type { Command } from "commander";
import { Pg2DeltaError } from "../../errors.js";
import { unknownName } from "../../unknown-name.js";
import { collect } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { type PipelineFlags, pipelineCommand, pipelineFrom } from "./pipeline-flags.js";

interface Flags extends PipelineFlags {
  table?: string[];
  schema?: string[];
  adopt?: boolean;
}

export function registerPlan(program: Command): void {
  const command = pipelineCommand(program, "plan")
    .description("check the set-up and show what a sync would do, changing nothing")
    .option("--schema <name>", "with no file: every table of this schema (repeatable)", collect)
    .option("--table <name>", "describe only this table; with no file: mirror this table (repeatable)", collect)
    .option("--adopt", "plan a sync that takes over tables that this pipeline did not create")
    .addHelpText(
      "after",
      examples("pg2delta plan", "pg2delta plan --source $DATABASE_URL --lake lake --schema public"),
    );
  action<Flags>(command, async ({ options, runtime, show }) => {
    const { adopt, schema: schemas, table: tables } = options;
    const hasFile = options.lake === undefined;
    if (schemas && hasFile) {
      throw new Pg2DeltaError("USAGE", "--schema goes with --source and --lake", {
        remedy: "Pass those too, or leave it out to plan every table of the configuration.",
      });
    }
    const config = await pipelineFrom(options, runtime, { schemas, tables });
    const [{ plan }, { renderPlan }] = await Promise.all([
      import("../../commands/plan/plan.js"),
      import("../render/plan.js"),
    ]);
    const report = await plan(config, { ...runtime, adopt });
    const only = hasFile ? tables : undefined;
    const names = report.tables.map(({ name }) => name);
    const unknown = names.length > 0 ? only?.find((name) => !names.includes(name)) : undefined;
    if (unknown !== undefined) throw unknownName("USAGE", "the configuration", "table", unknown, names);
    show(report, () => renderPlan(report, { verbose: options.verbose, only }));
    if (options.quiet && !options.json) {
      const problems = [
        ...report.checks.filter(({ status }) => status !== "ok"),
        ...report.tables.flatMap(({ error }) => error ?? []),
      ];
      for (const { message, remedy = "" } of problems) runtime.logger.warn(`${message}. ${remedy}`);
    }
    return report.exit_code;
  });
}
