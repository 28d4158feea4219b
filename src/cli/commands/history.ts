import type { Command } from "commander";
import type { HistoryEntry } from "../../delta/log/history.js";
import { formatCount } from "../../units.js";
import { action, examples } from "../kit/program.js";
import { formatTable } from "../kit/terminal.js";
import { countOrAll } from "../number-options.js";
import { configFrom, type PipelineOptions, pipelineCommand } from "../pipeline-options.js";

/** The metrics that count inserted, updated and deleted rows, in Spark's spelling and then delta-rs's. */
const ROW_METRICS = [
  ["numTargetRowsInserted", "numOutputRows", "num_target_rows_inserted", "num_added_rows"],
  ["numTargetRowsUpdated", "numUpdatedRows", "num_target_rows_updated", "num_updated_rows"],
  ["numTargetRowsDeleted", "numDeletedRows", "num_target_rows_deleted", "num_deleted_rows"],
];

export function registerHistory(program: Command): void {
  const command = pipelineCommand(program, "history")
    .description("list a lake table's versions, newest first; needs no database")
    .argument("[table]", "the table, if there are several")
    .option("--limit <count>", "at most this many versions, or all", countOrAll, 20)
    .addHelpText("after", examples("pg2delta history orders", "pg2delta history orders --limit all --json"));
  action<PipelineOptions & { limit: number }>(command, async ({ args, options, show }) => {
    const { lakeTable } = await import("../lake-tables.js");
    const { DeltaTable } = await import("../../delta/table.js");
    const { name, storage } = await lakeTable(await configFrom(options), args[0]);
    const entries = await (await DeltaTable.open(storage)).history({ limit: options.limit });
    const commits = entries.map(({ filesAdded, filesRemoved, ...entry }) => ({
      ...entry,
      files_added: filesAdded,
      files_removed: filesRemoved,
    }));
    show({ table: name, commits }, () => render(entries, options.limit));
    return 0;
  });
}

function render(entries: HistoryEntry[], limit: number): string {
  const rows = entries.map((entry) => [
    String(entry.version),
    entry.timestamp.slice(0, 19).replace("T", " "),
    entry.operation ?? "-",
    ...ROW_METRICS.map((names) => {
      const count = Number(names.map((name) => entry.metrics[name]).find((value) => value !== undefined));
      return Number.isNaN(count) ? "-" : formatCount(count);
    }),
    `+${entry.filesAdded} -${entry.filesRemoved}`,
    entry.engine ?? "-",
    [entry.parameters.strategy, entry.parameters.reason].filter((words) => typeof words === "string").join(": "),
  ]);
  const headings = [
    "version",
    "time (UTC)",
    "operation",
    "inserted",
    "updated",
    "deleted",
    "files",
    "writer",
    "strategy",
  ];
  const table = formatTable(headings, rows);
  if (!entries.at(-1)?.version) return table;
  return `${table}\n\n${entries.length < limit ? "Older versions have expired." : "--limit shows older versions."}`;
}
