import type { Command } from "commander";
import { action } from "../../../cli/kit/program.js";
import { formatTable } from "../../../cli/kit/terminal.js";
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
}
