import type { Command } from "commander";
import type { EraseReport } from "../../commands/erase/erase.js";
import { Pg2DeltaError } from "../../errors.js";
import { collect } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { confirm } from "../kit/terminal.js";
import { renderErase, renderErasePlan } from "../render/erase.js";
import { type PipelineFlags, pipelineCommand, pipelineFrom } from "./pipeline-flags.js";

interface Flags extends PipelineFlags {
  key?: string[];
  null?: string[];
  yes?: boolean;
  dryRun?: boolean;
}

export function registerErase(program: Command): void {
  const command = pipelineCommand(program, "erase")
    .description("sync, then remove every trace of a deleted row from a lake table, and its old versions with it")
    .argument("<table>", "the lake table")
    .option("--key <value>", "the row's key; or COLUMN=VALUE; repeat it for a key of several columns", collect)
    .option("--null <column>", "a column of the key that is null in this row", collect)
    .option("--dry-run", "say what would be lost, and change nothing")
    .option("-y, --yes", "do not ask")
    .addHelpText(
      "after",
      examples("pg2delta erase customers --key 42", "pg2delta erase order_lines --key 42 --key 3 --yes"),
    );
  action<Flags>(command, async ({ args: [table], options, runtime, show }) => {
    const { key = [], null: nullColumns, dryRun } = options;
    const config = await pipelineFrom(options, runtime);
    const beforeErase = async (plan: EraseReport): Promise<void> => {
      runtime.logger?.warn(renderErasePlan(plan));
      if (options.yes || (await confirm("Erase it? This cannot be undone."))) return;
      throw new Pg2DeltaError("USAGE", "nothing was erased", { remedy: "Answer yes, or pass --yes." });
    };
    const { erase } = await import("../../commands/erase/erase.js");
    show(await erase(config, { ...runtime, table, key, nullColumns, dryRun, beforeErase }), renderErase);
    return 0;
  });
}
