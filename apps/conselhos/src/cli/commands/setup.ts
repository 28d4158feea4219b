import type { Command } from "commander";
import { action, examples } from "pg2delta/kit";
import { describeDatabase, identityOf, inProject } from "../common/project.js";

export function registerSetup(program: Command): void {
  const command = program
    .command("setup")
    .description("make this folder a council project: choose, start and migrate its database")
    .option("--demo", "load synthetic acts, if this run creates the database")
    .addHelpText("after", examples("conselhos setup --demo && pg2delta sync"));
  action<{ demo?: boolean }>(command, async ({ options, runtime, show }) => {
    const { setUp } = await import("../../database/setup.js");
    const database = await inProject(runtime, (project) => setUp(project, options));
    show({ ...identityOf(database), created: database.created }, describeDatabase);
    return 0;
  });
}
