import type { EraseReport } from "../../commands/erase/erase.js";
import { listSome, plural } from "../../units.js";
import { printable } from "../kit/terminal.js";

export function renderErasePlan({ table, found, unreadable_versions: lost }: EraseReport): string {
  const finding =
    found === "yes"
      ? `${table} holds this row.`
      : `No file of ${table} is known to hold this row, but its log may; check the key.`;
  const versions = lost?.first === lost?.last ? `Version ${lost?.last}` : `Versions ${lost?.first} to ${lost?.last}`;
  return `${finding} ${versions}, and the change feed up to now, will no longer be readable. The other rows stay.`;
}

export function renderErase(report: EraseReport): string {
  const { related_tables: related } = report;
  const others = `These read the same source tables, and may hold the same data: ${listSome(related)}.`;
  return [outcome(report), ...(related.length > 0 ? [others] : [])].map((line) => printable(line)).join("\n");
}

function outcome(report: EraseReport): string {
  const { table, version, rows_removed, files_deleted } = report;
  if (!report.unreadable_versions) return `No version of ${table} holds this key, so its history stays as it is.`;
  if (report.dry_run) return `${renderErasePlan(report)} Nothing was changed.`;
  const counts = `removed ${plural(rows_removed, "row")} from the latest version, and deleted ${plural(files_deleted, "file")}`;
  return `Erased from ${table}: ${counts}. Its history now starts at version ${version}.`;
}
