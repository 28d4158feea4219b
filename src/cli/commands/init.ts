import type { Command } from "commander";
import type { InitReport } from "../../commands/init/init.js";
import { plural } from "../../units.js";
import { collect } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { printable } from "../kit/terminal.js";
import type { PipelineFlags } from "./pipeline-flags.js";

interface Flags extends PipelineFlags {
  table?: string[];
  schema?: string[];
  force?: boolean;
  discover?: boolean;
}

export function registerInit(program: Command): void {
  const command = program
    .command("init")
    .description("write a commented configuration from a database's catalog")
    .option("-c, --config <file>", "the file to write (default: pg2delta.yaml)")
    .option("--source <url>", "the database (default: the PG* variables)")
    .option(
      "--lake <location>",
      "the lake's folder, or an s3://, az:// or abfss:// URL (default: lake, beside the file)",
    )
    .option("--schema <name>", "every table of this schema (repeatable; default: all schemas)", collect)
    .option("--table <name>", "this table (repeatable)", collect)
    .option("--discover", "write schemas in place of a list of tables, so that each run finds new ones")
    .option("--force", "replace the file if it exists")
    .addHelpText(
      "after",
      examples(
        "pg2delta init --source $DATABASE_URL --discover",
        "pg2delta init --source $DATABASE_URL --lake s3://data/lake --schema sales",
      ),
    );
  action<Flags>(command, async ({ options, runtime, show }) => {
    const { config = "pg2delta.yaml", source, lake, schema: schemas, table: tables, force, discover } = options;
    const { init } = await import("../../commands/init/init.js");
    show(await init(config, { ...runtime, source, lake, schemas, tables, force, discover }), render);
    return 0;
  });
}

function render({ file, tables }: InitReport): string {
  return `Wrote ${printable(file)}, with ${plural(tables.length, "table")}. Read it over, then run \`pg2delta plan\` and \`pg2delta sync\`.`;
}
