import type { Command } from "commander";
import { action, formatTable, plural } from "pg2delta/kit";
import type { Demonstration } from "../../demo/reclassify.js";
import { withCouncilDatabase } from "../common/session.js";

export function registerDemo(program: Command): void {
  const command = program
    .command("demo")
    .description("reclassify one synthetic act, sync, and show its row in the lake before and after");
  action(command, async ({ runtime, show }) => {
    const { demonstrate } = await import("../../demo/reclassify.js");
    const { loadPipeline } = await import("../../report/lake.js");
    const demonstration = await withCouncilDatabase(runtime, async (connection, url) =>
      demonstrate(connection, await loadPipeline(process.cwd(), url), runtime),
    );
    show(demonstration, render);
    return 0;
  });
}

function render({ act, typology, before, after, sync }: Demonstration): string {
  const rows = Object.keys(before.row).map((column) => {
    const [old, now] = [before, after].map(({ row }) => String(row[column] ?? "null"));
    return [column, old, now, old === now ? "" : "changed"];
  });
  return [
    `1. In Postgres, synthetic act ${act} was reclassified as ${typology}: one new row in classificacao.`,
    `2. The sync was ${sync?.strategy}: it fetched ${plural(sync?.fetched ?? 0, "row")} and updated ${sync?.updated}.`,
    "3. The act's row, as read from the lake:",
    "",
    formatTable(["column", `before (version ${before.version})`, `after (version ${after.version})`, ""], rows),
  ].join("\n");
}
