import { type Command, Option } from "commander";
import { loadConfig } from "../../config/load.js";
import { addMonths } from "../../load/fetch/months.js";
import type { LoadReport } from "../../load/run.js";
import type { FileReport } from "../../load/source.js";
import type { LoadStatus, SourceStatus } from "../../load/status.js";
import { formatBytes, formatCount, plural } from "../../units.js";
import { action, examples } from "../kit/program.js";
import { reportError } from "../kit/reporting.js";
import { formatTable, printable } from "../kit/terminal.js";

interface Options {
  config: string;
  from?: string;
  to?: string;
  all?: boolean;
  force?: boolean;
  status?: boolean;
}

export function registerLoad(program: Command): void {
  const command = program
    .command("load")
    .description("bring monthly files, and their revisions, into Postgres")
    .argument("[source...]", "names under `files` (default: all)")
    .addOption(new Option("-c, --config <file>", "the configuration").default("pg2delta.yaml", "pg2delta.yaml"))
    .option("--from <month>", "check every month from this one, such as 2024-04")
    .option("--to <month>", "check every month up to this one")
    .option("--all", "check every month, not only the window")
    .option("--force", "read files that seem unchanged, and accept one with no rows or no known column")
    .addOption(
      new Option("--status", "load nothing; show when each month last changed").conflicts([
        "from",
        "to",
        "all",
        "force",
      ]),
    )
    .addHelpText("after", examples("pg2delta load", "pg2delta load solar --from 2024-04", "pg2delta load --status"));

  action<Options>(command, async ({ args: sources, options, runtime, show }) => {
    const config = await loadConfig(options.config);
    if (options.status) {
      const { loadStatus } = await import("../../load/status.js");
      return void show(await loadStatus(config, { sources, ...runtime }), renderStatus);
    }
    const { failuresOf, LoadFailure, load } = await import("../../load/run.js");
    const report = await load(config, { ...options, sources, ...runtime }).catch((error) => {
      if (error instanceof LoadFailure) return error.report;
      throw error;
    });
    show(report, renderReport);
    const failures = failuresOf(report);
    for (const failure of failures) reportError(failure, options);
    return Math.max(0, ...failures.map(({ exitCode }) => exitCode));
  });
}

function renderReport({ sources }: LoadReport): string {
  const rows = sources.flatMap(({ name, files }) => runsOf(files).map((run) => [name, ...describeRun(run)]));
  const alterations = sources.flatMap(({ name, files }) =>
    files.flatMap(({ month, alterations }) => alterations.map((text) => printable(`${name} ${month}: ${text}`))),
  );
  if (rows.length === 0)
    return sources.some(({ error }) => error) ? "Nothing was loaded." : "No month is due; --all checks every one.";
  const headings = ["source", "month", "outcome", "rows", "inserted", "updated", "deleted", "downloaded"];
  return [formatTable(headings, rows), ...alterations].join("\n");
}

/** Months in a row that have no file share a line. */
function runsOf(files: FileReport[]): FileReport[][] {
  const absent = (file?: FileReport): boolean => file?.outcome === "unpublished" && file.rows === 0;
  const runs: FileReport[][] = [];
  files.forEach((file, index) => {
    const previous = files[index - 1];
    if (absent(file) && absent(previous) && addMonths(previous.month, 1) === file.month) runs.at(-1)?.push(file);
    else runs.push([file]);
  });
  return runs;
}

function describeRun([file, ...more]: FileReport[]): string[] {
  const counts = [file.rows, file.inserted, file.updated, file.deleted].map((count) =>
    count ? formatCount(count) : "-",
  );
  const months = more.length > 0 ? `${file.month} to ${more.at(-1)?.month}` : file.month;
  return [months, file.outcome, ...counts, file.downloaded_bytes ? formatBytes(file.downloaded_bytes) : "-"];
}

function renderStatus({ sources }: LoadStatus): string {
  return sources.map(renderSourceStatus).join("\n\n");
}

function renderSourceStatus(source: SourceStatus): string {
  const title = printable(`${source.name} (${source.table})`);
  if (source.months.length === 0) return `${title}: nothing loaded yet.`;
  const time = (instant: Date): string => instant.toISOString().slice(0, 16).replace("T", " ");
  const rows = source.months.map(({ month, revised_after_months: delay, ...file }) => [
    month,
    formatCount(file.rows),
    formatBytes(file.bytes),
    time(file.changed_at),
    time(file.checked_at),
    formatCount(file.revisions),
    delay === null ? "" : delay === 0 ? "within the month" : `${plural(delay, "month")} later`,
  ]);
  const headings = ["month", "rows", "size", "changed (UTC)", "checked (UTC)", "revisions", "last revised"];
  return [title, formatTable(headings, rows), windowAdvice(source)].join("\n");
}

function windowAdvice({ window_months: window, needed_window_months: needed }: SourceStatus): string {
  const blindSpot = "Only `load --all` sees revisions beyond it.";
  if (needed === null) return `No revision seen yet. The window is ${plural(window, "month")}. ${blindSpot}`;
  const reach = `Revisions have reached ${plural(needed - 1, "month")} back`;
  if (needed > window) return `${reach}, beyond the window. Set window: ${needed} months.`;
  return `${reach}, within the window of ${plural(window, "month")}. ${blindSpot}`;
}
