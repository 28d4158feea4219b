import { type Command, Option } from "commander";
import { loadConfig } from "../../config/load.js";
import { action, examples } from "../kit/program.js";
import { reportError } from "../kit/reporting.js";
import { renderLoad, renderLoadStatus } from "../render/load.js";

interface Flags {
  config: string;
  from?: string;
  to?: string;
  all?: boolean;
  force?: boolean;
  status?: boolean;
}

export function registerLoad(program: Command): void {
  const command = program
    .command("load")
    .description("bring published files, and their revisions, into Postgres")
    .argument("[series...]", "names under `files` (default: all)")
    .addOption(new Option("-c, --config <file>", "the configuration").default("pg2delta.yaml", "pg2delta.yaml"))
    .option("--from <month>", "check every file from this month or year, such as 2024-04")
    .option("--to <month>", "check every file up to this month or year")
    .option("--all", "check every file, not only the window")
    .option("--force", "read files that seem unchanged, and accept one with no rows or no known column")
    .addOption(
      new Option("--status", "load nothing; show when each month last changed").conflicts([
        "from",
        "to",
        "all",
        "force",
      ]),
    )
    .addHelpText("after", examples("pg2delta load", "pg2delta load prices --from 2024-04", "pg2delta load --status"));

  action<Flags>(command, async ({ args: sources, options, runtime, show }) => {
    const config = await loadConfig(options.config);
    if (options.status) {
      const { loadStatus } = await import("../../load/status.js");
      return void show(await loadStatus(config, { sources, ...runtime }), renderLoadStatus);
    }
    const { failuresOf, LoadFailure, load } = await import("../../load/run.js");
    const report = await load(config, { ...options, sources, ...runtime }).catch((error) => {
      if (error instanceof LoadFailure) return error.report;
      throw error;
    });
    show(report, renderLoad);
    const failures = failuresOf(report);
    for (const failure of failures) reportError(failure, options);
    return Math.max(0, ...failures.map(({ exitCode }) => exitCode));
  });
}
