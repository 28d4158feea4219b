import type { Command } from "commander";
import { action, examples } from "../../../cli/kit/program.js";
import { printable } from "../../../cli/kit/terminal.js";
import { formatCount, plural } from "../../../units.js";
import type { ImportReport } from "../../sheet/import.js";
import type { Remark } from "../../sheet/records.js";
import { append } from "../../text.js";
import { withRealActs } from "../common/session.js";

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function registerImportSheet(program: Command): void {
  const command = program
    .command("import-sheet")
    .description("load historical acts from an xlsx or CSV file")
    .argument("<file>", "the spreadsheet")
    .option("--council <council>", "the council of rows that name none (default: the sheet's name or title)")
    .option("--sheet <name>", "read only this sheet; may be repeated", collect)
    .option(
      "--column <field=header>",
      "where id, date, council, reference, summary, typology or content is; may be repeated",
      collect,
    )
    .addHelpText(
      "after",
      examples(
        "conselhos import-sheet decisoes.xlsx",
        'conselhos import-sheet atos.csv --council CNAS --column date="Data da reunião"',
      ),
    );
  action<{ council?: string; sheet?: string[]; column?: string[] }>(
    command,
    async ({ args, options, runtime, show }) => {
      const { importSheet } = await import("../../sheet/import.js");
      const { council, sheet: sheets, column: columns } = options;
      return withRealActs(runtime, async (connection) => {
        const report = await importSheet(connection, args[0], { council, sheets, columns });
        show(report, render);
        for (const line of listRemarks(report.notes)) runtime.logger.warn(line);
        for (const line of listRemarks(report.rejected)) runtime.logger.warn(`not loaded: ${line}`);
        return report.rejected.length > 0 ? 3 : 0;
      });
    },
  );
}

function render({ file, rows: { total, ...rows }, classified, councils }: ImportReport): string {
  const counts = Object.entries(rows).map(([heading, count]) => `${formatCount(count)} ${heading}`);
  return [
    `${printable(file)}: ${plural(total, "row")}: ${counts.join(", ")}; ${plural(classified, "classification")} recorded.`,
    ...councils.map(({ sheet, council, rows }) => printable(`  ${sheet}: ${plural(rows, "row")} of ${council}`)),
    ...(rows.rejected > 0 ? ["Correct the rejected rows and import the file again; what is in stays as it is."] : []),
    ...(rows.new + rows.updated > 0 ? ["`make cdc` carries it to the lake."] : []),
  ].join("\n");
}

/** One line for the rows of a sheet that share a reason. */
function listRemarks(remarks: Remark[]): string[] {
  const groups = new Map<string, Remark[]>();
  for (const remark of remarks) append(groups, JSON.stringify([remark.sheet, remark.reason]), remark);
  return [...groups.values()].map((group) => {
    const [{ sheet, row, reason }] = group;
    const rows = row ? `, ${group.length > 1 ? "rows" : "row"} ${group.map((remark) => remark.row).join(", ")}` : "";
    return printable(`${sheet}${rows}: ${reason}`);
  });
}
