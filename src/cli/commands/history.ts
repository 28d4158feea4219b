import { type Command, Option } from "commander";
import { Pg2DeltaError } from "../../errors.js";
import { countOrAll } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { renderCut, renderHistory } from "../render/history.js";
import { configFrom, type PipelineFlags, pipelineCommand } from "./pipeline-flags.js";

export function registerHistory(program: Command): void {
  const command = pipelineCommand(program, "history")
    .description("list a lake table's versions, newest first; needs no database")
    .argument("[table...]", "the table, if there are several; with --cut, any number")
    .addOption(
      new Option("--cut", "instead, the latest versions of the tables that reflect one position").conflicts("limit"),
    )
    .option("--limit <count>", "at most this many versions, or all", countOrAll, 20)
    .addHelpText(
      "after",
      examples(
        "pg2delta history orders",
        "pg2delta history orders --limit all --json",
        "pg2delta history --cut --json",
      ),
    );
  action<PipelineFlags & { limit: number; cut?: boolean }>(command, async ({ args, options, runtime, show }) => {
    if (options.cut) {
      const { consistentCut } = await import("../../commands/cut.js");
      return void show(await consistentCut(await configFrom(options), { ...runtime, tables: args }), renderCut);
    }
    if (args.length > 1)
      throw new Pg2DeltaError("USAGE", "history lists one table", { remedy: "Name one, or add --cut." });
    const { storedTable } = await import("../../commands/stored-tables.js");
    const { DeltaTable } = await import("../../delta/table.js");
    const { name, storage } = await storedTable(await configFrom(options), args[0], runtime.signal);
    const entries = await (await DeltaTable.open(storage)).history({ limit: options.limit });
    const commits = entries.map(({ filesAdded, filesRemoved, ...entry }) => ({
      ...entry,
      files_added: filesAdded,
      files_removed: filesRemoved,
    }));
    show({ table: name, commits }, () => renderHistory(entries, options.limit));
    return 0;
  });
}
