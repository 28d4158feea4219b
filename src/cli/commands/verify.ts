import type { Command } from "commander";
import { collect } from "../kit/parsers.js";
import { action, examples } from "../kit/program.js";
import { type PipelineFlags, pipelineCommand, pipelineFrom } from "./pipeline-flags.js";

export function registerVerify(program: Command): void {
  const command = pipelineCommand(program, "verify")
    .description("compare the lake's values with the source, and run the declared checks")
    .option("--table <name>", "only this table; may be repeated", collect)
    .addHelpText("after", examples("pg2delta verify", "pg2delta verify --table orders --json"));
  action<PipelineFlags & { table?: string[] }>(command, async ({ options, runtime, show }) => {
    const { verify } = await import("../../commands/verify/verify.js");
    const { renderVerification, verdicts } = await import("../render/verify.js");
    const report = await verify(await pipelineFrom(options, runtime), { ...runtime, tables: options.table });
    show(report, renderVerification);
    for (const verdict of verdicts(report)) runtime.logger.warn(verdict);
    return report.ok ? 0 : 3;
  });
}
