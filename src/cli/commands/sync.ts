import type { Command } from "commander";
import { Pg2DeltaError } from "../../errors.js";
import { SyncError } from "../../sync/report.js";
import { collect, type PipelineOptions, pipelineCommand, pipelineFrom } from "../pipeline-options.js";
import { action, examples } from "../program.js";
import { renderSync } from "../sync-summary.js";

interface Options extends PipelineOptions {
  full?: boolean;
  table?: string[];
  schema?: string[];
  where?: string;
  adopt?: boolean;
}

export function registerSync(program: Command): void {
  const command = pipelineCommand(program, "sync")
    .description("bring the lake's tables in step with Postgres")
    .option("--full", "compare every row with the lake's real values")
    .option("--table <name>", "with --full: only this table; with no file: mirror this table (repeatable)", collect)
    .option("--where <condition>", "with --full: only the rows that meet this SQL condition")
    .option("--schema <name>", "with no file: mirror every table of this schema (repeatable)", collect)
    .option("--adopt", "take over tables that this pipeline did not create")
    .addHelpText(
      "after",
      examples(
        "pg2delta sync",
        "pg2delta sync --source $DATABASE_URL --lake lake --schema public",
        'pg2delta sync --full --table atos --where "ano between 2003 and 2005"',
      ),
    );
  action<Options>(command, async ({ options, runtime, show }) => {
    const { full, where, adopt, schema: schemas, table: tables } = options;
    const noFile = options.lake !== undefined;
    if (schemas && !noFile) {
      throw new Pg2DeltaError("USAGE", "--schema goes with --source and --lake", {
        remedy: "Pass those too, or write a configuration with `pg2delta init --schema`.",
      });
    }
    const config = await pipelineFrom(options, runtime, { schemas, tables });
    const { sync } = await import("../../sync/run.js");
    try {
      show(await sync(config, { ...runtime, full, where, adopt, tables: noFile ? undefined : tables }), renderSync);
    } catch (error) {
      if (error instanceof SyncError) show(error.report, renderSync);
      throw error;
    }
    return 0;
  });
}
