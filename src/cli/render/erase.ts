import type { EraseReport } from "../../commands/erase/erase.js";
import { plural } from "../../units.js";
import { printable } from "../kit/terminal.js";

export function renderErasePlan({ table, found, unreadable_versions: lost }: EraseReport): string {
  const steps = "The pipeline will be synced, and its recorded errors and old link indexes cleared.";
  if (found === "no") return `No version of ${table} holds this key, so its history stays; check the key. ${steps}`;
  if (!lost) return `The unfinished first load of ${table} may hold this row, and is discarded if it fails. ${steps}`;
  const finding =
    found === "yes"
      ? `${table} holds this row.`
      : `No file of ${table} is known to hold this row, but its log may; check the key.`;
  const versions = lost.first === lost.last ? `Version ${lost.last}` : `Versions ${lost.first} to ${lost.last}`;
  return `${finding} ${versions}, and the change feed up to now, will no longer be readable. The other rows stay. ${steps}`;
}

export function renderErase(report: EraseReport): string {
  const { related_tables: related, unsynced_tables: unsynced } = report;
  const synced = related.filter((name) => !unsynced.includes(name));
  const lines = [outcome(report)];
  if (synced.length > 0)
    lines.push(`These read the same source tables, and may hold the same data: ${synced.join(", ")}.`);
  if (unsynced.length > 0)
    lines.push(`These have left the configuration, and may still show the row: ${unsynced.join(", ")}.`);
  return lines.map((line) => printable(line)).join("\n");
}

function outcome(report: EraseReport): string {
  const { table, version, rows_removed, files_deleted } = report;
  if (report.dry_run) return `${renderErasePlan(report)} Nothing was changed.`;
  if (!report.unreadable_versions) return `No version of ${table} holds this key, so its history stays as it is.`;
  const counts = `removed ${plural(rows_removed, "row")} from the latest version, and deleted ${plural(files_deleted, "file")}`;
  return `Erased from ${table}: ${counts}. Its history now starts at version ${version}.`;
}
