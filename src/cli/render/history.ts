import type { Cut } from "../../commands/cut.js";
import type { HistoryEntry } from "../../delta/log/history.js";
import { formatCount } from "../../units.js";
import { formatTable } from "../kit/terminal.js";

/** The metrics that count inserted, updated and deleted rows, as Spark and delta-rs name them. */
const ROW_METRICS = [
  ["numTargetRowsInserted", "numOutputRows", "num_target_rows_inserted", "num_added_rows"],
  ["numTargetRowsUpdated", "numUpdatedRows", "num_target_rows_updated", "num_updated_rows"],
  ["numTargetRowsDeleted", "numDeletedRows", "num_target_rows_deleted", "num_deleted_rows"],
];

export function renderCut({ lsn, time, versions }: Cut): string {
  const rows = Object.entries(versions).map(([name, version]) => [name, String(version)]);
  const when = time.slice(0, 19).replace("T", " ");
  return `${formatTable(["table", "version"], rows)}\n\nThese versions equal the source at ${lsn}, synced at ${when} UTC.`;
}

export function renderHistory(entries: HistoryEntry[], limit: number): string {
  const rows = entries.map((entry) => [
    String(entry.version),
    entry.timestamp.slice(0, 19).replace("T", " "),
    entry.operation ?? "-",
    ...[...ROW_METRICS, ["source_rows"], ["source_ms"]].map((names) => {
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
    "source rows",
    "source ms",
    "files",
    "writer",
    "strategy",
  ];
  const table = formatTable(headings, rows);
  if (!entries.at(-1)?.version) return table;
  return `${table}\n\n${entries.length < limit ? "Older versions have expired." : "--limit shows older versions."}`;
}
