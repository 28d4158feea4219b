import type { Command } from "commander";
import { action, examples } from "pg2delta/kit";
import { day, encodingName } from "../common/arguments.js";
import { renderPersisted, reportProblems } from "../common/persisted.js";
import { withRealActs } from "../common/session.js";

export function registerPersist(program: Command): void {
  const command = program
    .command("persist")
    .description("bring the council acts of gazette ZIPs into the database")
    .argument("[zip...]", "ZIPs or folders of them, which are copied into data/bronze (default: all of data/bronze)")
    .option("--date <day>", "only that day's INLABS files, extra editions included", day)
    .option("--encoding <name>", "the encoding of XML files that are not UTF-8 and declare none", encodingName)
    .addHelpText(
      "after",
      examples("conselhos persist ~/Downloads/2026-02-25-DO1.zip", "conselhos persist --date 2026-02-25"),
    );
  action<{ date?: string; encoding?: string }>(command, async (invocation) => {
    const { args, options, runtime, show } = invocation;
    const { Bronze } = await import("../../dou/bronze.js");
    const { chooseFiles, persist } = await import("../../dou/persist.js");
    const bronze = new Bronze(process.cwd());
    const files = chooseFiles(bronze, args, options.date, runtime.logger);
    return withRealActs(runtime, async (connection) => {
      const report = await persist(connection, bronze, files, { ...runtime, encoding: options.encoding });
      if (options.json || report.files.length > 0) show(report, () => renderPersisted(report).join("\n"));
      return reportProblems(report, invocation);
    });
  });
}
