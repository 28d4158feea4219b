import type { Command } from "commander";
import { action, formatBytes } from "pg2delta/kit";
import { inProject, lines } from "../common/project.js";

export function registerBackup(program: Command): void {
  const command = program.command("backup").description("dump the database into data/backups/");
  action(command, async ({ runtime, show }) => {
    const { openDatabase } = await import("../../database/open.js");
    const { backUp } = await import("../../database/backup.js");
    const backup = await inProject(runtime, async (project) => backUp(project, await openDatabase(project)));
    show(backup, ({ file, bytes }) => lines(`Backed up to ${file} (${formatBytes(bytes)})`));
    return 0;
  });
}
