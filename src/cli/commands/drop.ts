import type { Command } from "commander";
import type { DropReport } from "../../commands/drop.js";
import { Pg2DeltaError } from "../../errors.js";
import { formatBytes } from "../../units.js";
import { action, examples } from "../kit/program.js";
import { confirm } from "../kit/terminal.js";
import { type PipelineFlags, pipelineCommand, pipelineFrom } from "./pipeline-flags.js";

export function registerDrop(program: Command): void {
  const command = pipelineCommand(program, "drop")
    .description("drop the replication slot, and keep the lake")
    .option("-y, --yes", "do not ask")
    .addHelpText("after", examples("pg2delta drop", "pg2delta drop --yes --source $DATABASE_URL --lake lake"));
  action<PipelineFlags & { yes?: boolean }>(command, async ({ options, runtime, show }) => {
    const config = await pipelineFrom(options, runtime);
    const { slot } = config.source;
    const beforeDrop = async (): Promise<void> => {
      if (options.yes || (await confirm(`Drop the slot ${slot}? The next sync will compare every table.`))) return;
      throw new Pg2DeltaError("USAGE", `the slot ${slot} was not dropped`, { remedy: "Answer yes, or pass --yes." });
    };
    const { drop } = await import("../../commands/drop.js");
    show(await drop(config, { ...runtime, beforeDrop }), render);
    return 0;
  });
}

function render({ slot, slot_dropped, publication_dropped, released_bytes }: DropReport): string {
  const lines = [
    slot_dropped
      ? `Dropped the slot ${slot}, which held ${formatBytes(released_bytes)} of WAL.`
      : `There is no slot ${slot}.`,
  ];
  if (publication_dropped) lines.push(`Dropped the publication ${slot}.`);
  return `${lines.join(" ")} The lake is as it was.`;
}
