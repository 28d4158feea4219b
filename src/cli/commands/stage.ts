import { type Command, Option } from "commander";
import type { StageReport } from "../../commands/stage.js";
import { formatCount } from "../../units.js";
import { wholeNumber } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { formatTable, printable } from "../kit/terminal.js";
import { configFrom } from "./pipeline-flags.js";

interface Flags {
  config?: string;
  parts?: number;
  part?: number;
  adopt?: boolean;
}

export function registerStage(program: Command): void {
  const command = program
    .command("stage")
    .description("spread the first load of large tables over several processes or machines")
    .option("-c, --config <file>", "the configuration (default: pg2delta.yaml)")
    .option("--parts <count>", "make the slot, and cut the pending first loads into this many parts", wholeNumber)
    .addOption(
      new Option("--part <index>", "write this part, counting from 0").argParser(wholeNumber).conflicts("parts"),
    )
    .addOption(
      new Option("--adopt", "with --parts: take over a slot that this pipeline did not create").conflicts("part"),
    )
    .addHelpText(
      "after",
      examples(
        "pg2delta stage --parts 8   # once",
        "pg2delta stage --part 0    # and 1 to 7, anywhere, in any order",
        "pg2delta sync              # writes what is left, and commits",
      ),
    );
  action<Flags>(command, async ({ options, runtime, show }) => {
    const { parts, part, adopt } = options;
    const { stage } = await import("../../commands/stage.js");
    const report = await stage(await configFrom(options), { ...runtime, parts, part, adopt });
    show(report, (shown) => render(shown, parts));
    for (const { error } of report.tables) if (error) runtime.logger.warn(`${error.message}. ${error.remedy ?? ""}`);
    return report.exit_code;
  });
}

function render({ tables }: StageReport, parts: number | undefined): string {
  if (tables.length === 0)
    return parts ? "No first load is pending." : "No first load is cut into parts; `stage --parts N` does that.";
  const rows = tables.map(({ name, ranges, staged, written, fetched, error }) => [
    name,
    error ? "failed" : formatCount(ranges),
    ...(parts ? [staged] : [staged, written, fetched]).map(formatCount),
  ]);
  const skipped = tables.flatMap(({ name, skipped }) =>
    skipped ? printable(`${name} is left to sync: ${skipped}.`) : [],
  );
  const range = parts === 1 ? "0" : `0 to ${Number(parts) - 1}`;
  return [
    formatTable(["table", "ranges", "staged", ...(parts ? [] : ["written", "fetched"])], rows),
    ...skipped,
    ...(parts ? [`Run \`pg2delta stage --part I\` for I = ${range}, then \`pg2delta sync\`.`] : []),
  ].join("\n");
}
