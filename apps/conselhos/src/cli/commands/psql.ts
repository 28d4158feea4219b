import { once } from "node:events";
import { isatty } from "node:tty";
import type { Command } from "commander";
import { action, examples } from "pg2delta/kit";
import { inProject } from "../common/project.js";

export function registerPsql(program: Command): void {
  const command = program
    .command("psql")
    .description("open psql on the database")
    .argument("[arguments...]", "for psql, after --")
    .addHelpText("after", examples("conselhos psql", "conselhos psql -- -c 'select count(*) from ato'"));
  action(command, async ({ args, runtime }) => {
    const { openDatabase } = await import("../../database/open.js");
    const { start } = await import("../../database/subprocess.js");
    const psql = await (await inProject(runtime, openDatabase)).client("psql", isatty(0));
    const child = start({ ...psql, args: [...psql.args, ...args], stdio: "inherit" });
    // Ctrl-C is psql's: it cancels a query.
    process.on("SIGINT", () => {}).on("SIGTERM", () => child.kill());
    const [code] = await once(child, "close");
    return code ?? 1;
  });
}
