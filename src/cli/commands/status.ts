import { basename, dirname } from "node:path";
import { type Command, Option } from "commander";
import { action, examples } from "../kit/program.js";
import { STDOUT, write } from "../kit/terminal.js";
import { type PipelineFlags, pipelineCommand, pipelineFrom } from "./pipeline-flags.js";

interface Flags extends PipelineFlags {
  prometheus?: boolean;
  html?: string;
}

export function registerStatus(program: Command): void {
  const command = pipelineCommand(program, "status")
    .description("show retained WAL, freshness and alerts; exits 3 while an alert is active")
    .addOption(new Option("--prometheus", "print metrics in Prometheus's text format").conflicts("json"))
    .option("--html <file>", "also write the status as one self-contained page")
    .addHelpText(
      "after",
      examples("pg2delta status", "pg2delta status --html status.html", "pg2delta status --prometheus"),
    );
  action<Flags>(command, async ({ options, runtime, show }) => {
    const config = await pipelineFrom(options, runtime);
    const [{ status }, { describeAlert }, { renderStatus }] = await Promise.all([
      import("../../commands/status.js"),
      import("../../health/alerts/rules.js"),
      import("../render/status.js"),
    ]);
    const report = await status(config, runtime);
    if (options.prometheus) {
      const { renderMetrics, statusMetrics } = await import("../../health/export/prometheus.js");
      write(STDOUT, renderMetrics(report.slot.name, statusMetrics(report)));
    } else show(report, renderStatus);
    for (const alert of report.alerts) runtime.logger.warn(describeAlert(alert));
    if (options.html) await replaceFile(options.html, (await import("../../health/export/page.js")).renderPage(report));
    return report.alerts.length > 0 ? 3 : 0;
  });
}

/** Atomically, since a web server may be serving the file. */
async function replaceFile(file: string, text: string): Promise<void> {
  const { LocalStorage } = await import("../../storage/local.js");
  await new LocalStorage(dirname(file)).put(basename(file), Buffer.from(text));
}
