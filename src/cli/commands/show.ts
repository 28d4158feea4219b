import { type Command, Option } from "commander";
import { collect, countOrAll, wholeNumber } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import type { ShowOptions } from "../render/rows.js";
import { configFrom, type PipelineFlags, pipelineCommand } from "./pipeline-flags.js";

export function registerShow(program: Command): void {
  const format = new Option("--format <format>", "how to print them").choices(["table", "csv", "json"]);
  const command = pipelineCommand(program, "show")
    .description("print rows of a lake table; needs no database")
    .argument("[table]", "the table, if there are several")
    .option("--columns <names>", "only these columns, with commas between", collect)
    .option("--key <value>", "only the row with this key; or COLUMN=VALUE; may be repeated", collect)
    .option("--current", "only the current rows of a table that keeps deleted rows or history")
    .option("--limit <count>", "at most this many rows, or all (default: 20 as a table, else all)", countOrAll)
    .option("--version <number>", "the table as it was at this version", wholeNumber)
    .addOption(format.default("table").conflicts("json"))
    .addHelpText(
      "after",
      examples(
        "pg2delta show orders --columns id,total --limit 5",
        "pg2delta show orders --key 42 --version 3",
        "pg2delta show orders --lake data/lake --format csv > orders.csv",
      ),
    );
  action<PipelineFlags & ShowOptions>(command, async ({ args, options, runtime }) => {
    const { storedTable } = await import("../../commands/stored-tables.js");
    const { printPieces, showRows } = await import("../render/rows.js");
    const table = await storedTable(await configFrom(options), args[0], runtime.signal);
    await printPieces(showRows(table, { ...options, format: options.json ? "json" : options.format }), runtime.signal);
    return 0;
  });
}
