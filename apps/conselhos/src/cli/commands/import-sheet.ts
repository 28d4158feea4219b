import type { Command } from "commander";
import { action, collect, examples, plural, printable } from "pg2delta/kit";
import type { ImportReport } from "../../sheet/import.js";
import { encodingName } from "../common/arguments.js";
import { countRows, warnOfRows } from "../common/remarks.js";
import { withRealActs } from "../common/session.js";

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
    .option("--encoding <name>", "a CSV file's encoding, such as windows-1252 (default: utf-8)", encodingName)
    .option("--overwrite", "let its values replace those that came from other columns, or were edited since")
    .addHelpText(
      "after",
      examples(
        "conselhos import-sheet decisoes.xlsx",
        'conselhos import-sheet atos.csv --council CNAS --column date="Data da reunião"',
      ),
    );
  action<{ council?: string; sheet?: string[]; column?: string[]; encoding?: string; overwrite?: boolean }>(
    command,
    async ({ args, options, runtime, show }) => {
      const { importSheet } = await import("../../sheet/import.js");
      const { council, sheet: sheets, column: columns, encoding, overwrite } = options;
      return withRealActs(runtime, async (connection) => {
        const settings = { council, sheets, columns, encoding, overwrite, signal: runtime.signal };
        const report = await importSheet(connection, args[0], settings);
        show(report, render);
        warnOfRows(runtime.logger, report.notes);
        warnOfRows(runtime.logger, report.rejected, "not loaded: ");
        return report.rejected.length > 0 ? 3 : 0;
      });
    },
  );
}

function render({ file, rows, classified, councils, unread }: ImportReport): string {
  return [
    `${printable(file)}: ${countRows(rows)}; ${plural(classified, "classification")} recorded.`,
    ...councils.map(({ sheet, council, rows }) => printable(`  ${sheet}: ${plural(rows, "row")} of ${council}`)),
    ...(unread.length > 0 ? ["Columns that were not read; --column field=HEADER reads one:"] : []),
    ...unread.map(({ sheet, columns }) => printable(`  ${sheet}: ${columns.join(", ")}`)),
    ...(rows.rejected > 0 ? ["Correct the rejected rows and import the file again; what is in stays as it is."] : []),
    ...(rows.new + rows.updated > 0 ? ["`make cdc` carries it to the lake."] : []),
  ].join("\n");
}
