import type { Command } from "commander";
import { action } from "pg2delta/kit";
import { inProject } from "../common/project.js";

export function registerStop(program: Command): void {
  const command = program.command("stop").description("stop the private database");
  action(command, async ({ runtime, show }) => {
    const { stopDatabase } = await import("../../database/open.js");
    const stopped = await inProject(runtime, stopDatabase);
    show({ stopped }, () => (stopped ? "Stopped the database; its data stays." : "No private database is running."));
    return 0;
  });
}
