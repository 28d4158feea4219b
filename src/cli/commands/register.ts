import { type Command, Option } from "commander";
import { ENGINES } from "../../commands/register/engines.js";
import type { RegisterReport } from "../../commands/register/register.js";
import { collect } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { reportFailures } from "../kit/reporting.js";
import { configFrom, type PipelineFlags, pipelineCommand } from "./pipeline-flags.js";

interface Flags extends PipelineFlags {
  for: string;
  into?: string;
  table?: string[];
}

export function registerRegister(program: Command): void {
  const command = pipelineCommand(program, "register")
    .description("print the SQL that makes the tables known to an engine; needs no database")
    .addOption(new Option("--for <engine>", "the engine").choices(Object.keys(ENGINES)).makeOptionMandatory())
    .option("--into <schema>", "the engine's schema, or CATALOG.SCHEMA (default: lake, if it needs one)")
    .option("--table <name>", "only this table; may be repeated", collect)
    .addHelpText(
      "after",
      examples("pg2delta register --for duckdb > views.sql", "pg2delta register --for databricks --into main.sales"),
    );
  action<Flags>(command, async ({ options, runtime, show }) => {
    const { register } = await import("../../commands/register/register.js");
    const { for: engine, into, table: tables } = options;
    const report = await register(await configFrom(options), { ...runtime, engine, into, tables });
    show(report, render);
    for (const { message, remedy } of report.warnings) runtime.logger.warn(`${message}. ${remedy}`);
    for (const { name, warnings } of report.tables)
      for (const { message, remedy } of warnings) runtime.logger.warn(`table ${name}: ${message}. ${remedy}`);
    return reportFailures(report.tables, options);
  });
}

function render({ needs, tables }: RegisterReport): string {
  return [`-- ${needs}`, ...tables.flatMap(({ sql }) => sql ?? [])].join("\n");
}
