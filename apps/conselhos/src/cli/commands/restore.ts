import type { Command } from "commander";
import { action } from "pg2delta/kit";
import { inProject, lines } from "../common/project.js";

export function registerRestore(program: Command): void {
  const command = program
    .command("restore")
    .description("replace the database with a backup, after backing it up")
    .argument("[file]", "the backup; by default the newest in data/backups/")
    .option("-y, --yes", "do not ask");
  action<{ yes?: boolean }>(command, async ({ args, options: { yes }, runtime, show }) => {
    const { restore } = await import("../../database/backup.js");
    show(await inProject(runtime, (project) => restore(project, { file: args[0], yes })), ({ file, previous }) =>
      lines(
        `Restored ${file}`,
        previous && `What was there before is in ${previous}`,
        "The next sync updates the lake.",
      ),
    );
    return 0;
  });
}
