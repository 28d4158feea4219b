import type { Command } from "commander";
import { action, plural } from "pg2delta/kit";
import { withCouncilDatabase } from "../common/session.js";

export function registerDemoClear(program: Command): void {
  const command = program.command("demo-clear").description("remove the synthetic demo acts, and only them");
  action(command, async ({ runtime, show }) => {
    const { clearDemo } = await import("../../demo/demo.js");
    const removed = await withCouncilDatabase(runtime, clearDemo);
    show({ removed }, () =>
      removed > 0
        ? `Removed ${plural(removed, "synthetic act")}. \`make cdc\` removes them from the lake too.`
        : "There are no synthetic acts.",
    );
    return 0;
  });
}
