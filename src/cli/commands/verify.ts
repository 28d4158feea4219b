import type { Command } from "commander";
import { isWrong } from "../../commands/verify/report.js";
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
    const config = await pipelineFrom(options, runtime);
    const report = await verify(config, { ...runtime, tables: options.table });
    show(report, renderVerification);
    const windows = config.tables.filter(({ mode }) => mode === "window").map(({ name }) => name);
    for (const verdict of verdicts(report, windows)) runtime.logger.warn(verdict);
    return report.ok ? 0 : report.tables.some(isWrong) ? 3 : 1;
  });
}
