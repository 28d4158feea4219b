import type { Command } from "commander";
import { countOrAll } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { renderHistory } from "../render/history.js";
import { configFrom, type PipelineFlags, pipelineCommand } from "./pipeline-flags.js";

export function registerHistory(program: Command): void {
  const command = pipelineCommand(program, "history")
    .description("list a lake table's versions, newest first; needs no database")
    .argument("[table]", "the table, if there are several")
    .option("--limit <count>", "at most this many versions, or all", countOrAll, 20)
    .addHelpText("after", examples("pg2delta history orders", "pg2delta history orders --limit all --json"));
  action<PipelineFlags & { limit: number }>(command, async ({ args, options, show }) => {
    const { storedTable } = await import("../../commands/stored-tables.js");
    const { DeltaTable } = await import("../../delta/table.js");
    const { name, storage } = await storedTable(await configFrom(options), args[0]);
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
