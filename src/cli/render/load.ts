import type { Period } from "../../config/files.js";
import { addMonths, type Month } from "../../io/months.js";
import type { LoadReport } from "../../load/run.js";
import type { FileReport } from "../../load/series.js";
import type { LoadStatus, SeriesStatus } from "../../load/status.js";
import { formatBytes, formatCount, plural } from "../../units.js";
import { formatTable, printable } from "../kit/terminal.js";

export function renderLoad({ sources }: LoadReport): string {
  const rows = sources.flatMap(({ name, period, files }) =>
    runsOf(files, period).map((run) => [name, ...describeRun(run, period)]),
  );
  const alterations = sources.flatMap(({ name, period, files }) =>
    files.flatMap(({ month, alterations }) =>
      alterations.map((text) =>
        printable(`${name}${period === "single" ? "" : ` ${covered(month, period)}`}: ${text}`),
      ),
    ),
  );
  if (rows.length === 0)
    return sources.some(({ error }) => error) ? "Nothing was loaded." : "No month is due; --all checks every one.";
  const headings = ["series", "month", "outcome", "rows", "inserted", "updated", "deleted", "downloaded"];
  return [formatTable(headings, rows), ...alterations].join("\n");
}

/** What a file covers, as in `2024-04` or `2024`. */
function covered(month: Month, period: Period): string {
  return period === "month" ? month : period === "year" ? month.slice(0, 4) : "all";
}

/** Months or years in a row that have no file share a line. */
function runsOf(files: FileReport[], period: Period): FileReport[][] {
  const absent = (file?: FileReport): boolean => file?.outcome === "unpublished" && file.rows === 0;
  const runs: FileReport[][] = [];
  files.forEach((file, index) => {
    const previous = files[index - 1];
    if (absent(file) && absent(previous) && addMonths(previous.month, period === "year" ? 12 : 1) === file.month)
      runs.at(-1)?.push(file);
    else runs.push([file]);
  });
  return runs;
}

function describeRun([file, ...more]: FileReport[], period: Period): string[] {
  const counts = [file.rows, file.inserted, file.updated, file.deleted].map((count) =>
    count ? formatCount(count) : "-",
  );
  const months = [file, ...more.slice(-1)].map(({ month }) => covered(month, period)).join(" to ");
  return [months, file.outcome, ...counts, file.downloaded_bytes ? formatBytes(file.downloaded_bytes) : "-"];
}

export function renderLoadStatus({ sources }: LoadStatus): string {
  return sources.map(renderSeriesStatus).join("\n\n");
}

function renderSeriesStatus(series: SeriesStatus): string {
  const title = printable(`${series.name} (${series.table})`);
  if (series.months.length === 0) return `${title}: nothing loaded yet.`;
  const time = (instant: Date): string => instant.toISOString().slice(0, 16).replace("T", " ");
  const rows = series.months.map(({ month, revised_after_months: delay, ...file }) => [
    covered(month, series.period),
    formatCount(file.rows),
    formatBytes(file.bytes),
    time(file.changed_at),
    time(file.checked_at),
    formatCount(file.revisions),
    delay === null || series.period === "single"
      ? ""
      : delay === 0
        ? `within the ${series.period}`
        : `${plural(delay, "month")} later`,
  ]);
  const headings = ["month", "rows", "size", "changed (UTC)", "checked (UTC)", "revisions", "last revised"];
  return [title, formatTable(headings, rows), ...(series.period === "single" ? [] : [windowAdvice(series)])].join("\n");
}

function windowAdvice({ window_months: window, needed_window_months: needed }: SeriesStatus): string {
  const blindSpot = "Only `load --all` sees revisions beyond it.";
  if (needed === null) return `No revision seen yet. The window is ${plural(window, "month")}. ${blindSpot}`;
  const reach = `Revisions have reached ${plural(needed - 1, "month")} back`;
  if (needed > window) return `${reach}, beyond the window. Set window: ${needed} months.`;
  return `${reach}, within the window of ${plural(window, "month")}. ${blindSpot}`;
}
