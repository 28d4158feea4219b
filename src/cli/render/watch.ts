import { describeAlert } from "../../health/alerts/rules.js";
import { changedRows, type TableReport } from "../../pipeline/report.js";
import type { WatchedRun } from "../../pipeline/watch.js";
import type { Logger } from "../../runtime.js";
import { formatCount, formatDuration, plural } from "../../units.js";
import type { CommonOptions } from "../kit/program.js";
import { print, printable } from "../kit/terminal.js";
import { renderSync } from "./sync.js";

/** Prints the first run in full, then only the runs that changed something, and each failure once. */
export function watchLog({ json, quiet, verbose }: CommonOptions, logger: Logger): (outcome: WatchedRun) => void {
  let first = true;
  let failure: string | undefined;
  return ({ report, error, durationMs, fatal }) => {
    const changed = report?.tables.filter((table) => changedRows(table) > 0) ?? [];
    if (report && (first || changed.length > 0)) {
      if (json) print(printable(JSON.stringify(report)));
      else if (!quiet)
        print(first ? renderSync(report, { verbose }) : changed.map((table) => line(table, durationMs)).join("\n"));
    }
    if (fatal) return;
    if (error && error.message !== failure)
      logger.warn(describeAlert({ message: `${error.message} (will retry)`, remedy: error.remedy }));
    if (!error && failure) logger.info("Syncing works again.");
    if (report && first) logger.info("Watching for changes; stop with Ctrl-C.");
    failure = error?.message;
    first &&= !report;
  };
}

function line(table: TableReport, durationMs: number): string {
  const { name, inserted, updated, deleted, version, reason } = table;
  const counts = Object.entries({ inserted, updated, deleted }).flatMap(([verb, count]) =>
    count > 0 ? `${formatCount(count)} ${verb}` : [],
  );
  const read = `Postgres read ${plural(table.source_rows, "row")} in ${formatDuration(table.source_ms)}`;
  const how = `version ${version}, ${formatDuration(durationMs)}; ${read}${reason ? `; reconciled: ${reason}` : ""}`;
  return printable(`${new Date().toISOString()} ${name}: ${counts.join(", ")} (${how})`);
}
