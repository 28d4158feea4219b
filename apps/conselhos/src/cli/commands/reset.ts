import type { Command } from "commander";
import { action } from "pg2delta/kit";
import { inProject, lines } from "../common/project.js";

export function registerReset(program: Command): void {
  const command = program
    .command("reset")
    .description("start over: back up, remove the private database and move the lake aside; bronze stays")
    .option("-y, --yes", "do not ask");
  action<{ yes?: boolean }>(command, async ({ options, runtime, show }) => {
    const { reset } = await import("../../database/reset.js");
    show(await inProject(runtime, (project) => reset(project, options)), ({ backup, moved, database }) =>
      lines(
        backup && `Backed up to ${backup}`,
        ...moved.map((path) => `Moved aside: ${path}`),
        database === "kept"
          ? "Your database is as it was. `make cdc` builds a new lake from it."
          : "`make cdc` starts afresh; `make restore` brings back the newest backup.",
      ),
    );
    return 0;
  });
}
