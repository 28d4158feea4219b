import { existsSync } from "node:fs";
import type { Command } from "commander";
import { Pg2DeltaError } from "pg2delta";
import { action, formatTable, plural, printable } from "pg2delta/kit";
import { persistAgain, reportProblems } from "../common/persisted.js";
import { inProject, lines } from "../common/project.js";
import { withCouncilDatabase } from "../common/session.js";

export function registerCouncils(program: Command): void {
  const command = program.command("councils").description("list the councils whose acts are collected");
  action(command, async ({ runtime, show }) => {
    const { Directory } = await import("../../councils/directory.js");
    const { councils } = await withCouncilDatabase(runtime, (connection) => Directory.load(connection));
    const rows = councils.map(({ id, acronym, siorg, name, names }) => [
      String(id),
      acronym ?? "",
      String(siorg ?? ""),
      names.length > 1 ? `${name} (formerly ${names.slice(0, -1).join("; ")})` : name,
    ]);
    show({ councils }, () => formatTable(["id", "acronym", "SIORG", "name"], rows));
    return 0;
  });

  const set = command
    .command("set")
    .description("give a council attributes of your own; an empty value clears one")
    .argument("<council>", "its acronym, name or id")
    .argument("<name=value...>", "such as ministério=Saúde");
  action(set, async ({ args: [council, ...pairs], runtime, show }) => {
    const { setAttributes } = await import("../../worksheet/variables.js");
    const attributes = await withCouncilDatabase(runtime, (connection) => setAttributes(connection, council, pairs));
    const stored = Object.entries(attributes).map(([name, value]) => `${name}: ${value}`);
    show({ attributes }, () => lines(...stored, "`make cdc` carries it to the lake."));
    return 0;
  });

  const remove = command
    .command("remove")
    .description("remove a council that was made by mistake; its articles wait in `conselhos aliases` again")
    .argument("<council>", "its acronym, name or id")
    .option("--into <council>", "give its acts and names to this council instead")
    .option("-y, --yes", "do not ask before deleting its acts");
  action<{ into?: string; yes?: boolean }>(remove, async (invocation) => {
    const { args, options, runtime, show } = invocation;
    const { describe } = await import("../../councils/directory.js");
    const { removeCouncil } = await import("../../councils/remove.js");
    const { requireConsent } = await import("../../database/project.js");
    const { Bronze } = await import("../../dou/bronze.js");
    return withCouncilDatabase(runtime, async (connection) => {
      const { revisit, ...removal } = await removeCouncil(connection, args[0], {
        into: options.into,
        async beforeDeleting(council, acts, files) {
          const lost = files.map((file) => new Bronze(process.cwd()).path(file)).find((path) => !existsSync(path));
          if (lost) {
            throw new Pg2DeltaError("NOT_FOUND", `${lost} is gone, so its acts could not be brought in again`, {
              remedy: "Put that file back, or keep the acts with --into COUNCIL.",
            });
          }
          const question = printable(`Delete ${describe(council)} and its ${plural(acts, "unclassified act")}?`);
          await inProject(runtime, (project) => requireConsent(project, question, options.yes));
        },
      });
      const report = await persistAgain(connection, revisit, runtime);
      show(removal, ({ council, into, acts }) => {
        const fate = into ? `went to ${describe(into)}` : "deleted; the articles stay in data/bronze";
        return printable(`Removed ${describe(council)}. ${plural(acts, "act")} ${fate}.`);
      });
      return reportProblems(report, invocation);
    });
  });
}
