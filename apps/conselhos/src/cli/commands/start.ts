import type { Command } from "commander";
import { action } from "pg2delta/kit";
import { describeDatabase, identityOf, inProject } from "../common/project.js";

export function registerStart(program: Command): void {
  const command = program.command("start").description("start the database, if it is stopped");
  action(command, async ({ runtime, show }) => {
    const { openDatabase } = await import("../../database/open.js");
    show(identityOf(await inProject(runtime, openDatabase)), describeDatabase);
    return 0;
  });
}
