import type { SyncReport, TableReport } from "../../sync/report.js";
import { formatBytes, formatCount, formatDuration } from "../../units.js";
import { formatTable, paint, printable } from "../kit/terminal.js";

export function renderSync({ tables, lsn, slot, timings }: SyncReport): string {
  const rows = tables.map((table) => [
    table.name,
    table.error ? "failed" : String(table.strategy),
    ...[table.fetched, table.inserted, table.updated, table.deleted, table.unchanged].map(formatCount),
    String(table.version ?? "-"),
  ]);
  const headings = ["table", "strategy", "fetched", "inserted", "updated", "deleted", "unchanged", "version"];
  const took = formatDuration(Object.values(timings).reduce((sum, ms) => sum + ms));
  const retained = slot ? `; slot ${slot.name} retains ${formatBytes(slot.retained_bytes)} of WAL` : "";
  const outcome = tables.some((table) => table.error) ? "Ran to" : "In step at";
  return [
    formatTable(headings, rows),
    ...tables.flatMap(explain),
    paint("dim", `${outcome} ${lsn} in ${took}${retained}.`),
  ].join("\n");
}

function explain({ name, reason, remedy, error }: TableReport): string[] {
  if (!reason || error) return [];
  return [`${name} was reconciled: ${reason}.`, ...(remedy ? [`  To avoid it: ${remedy}`] : [])].map((line) =>
    printable(line),
  );
}
