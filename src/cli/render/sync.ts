import { changedRows, type SyncReport, type TableReport } from "../../pipeline/report.js";
import { formatBytes, formatCount, formatDuration, plural } from "../../units.js";
import { formatTable, paint, printable } from "../kit/terminal.js";
import { FEW_TABLES, groupRemarks } from "./summary.js";

export function renderSync(
  { tables, lsn, slot, duration_ms }: SyncReport,
  { verbose }: { verbose?: boolean } = {},
): string {
  const all = verbose || tables.length <= FEW_TABLES;
  const shown = all ? tables : mostNotable(tables);
  const rows = shown.map((table) => [
    table.name,
    table.error ? "failed" : String(table.strategy),
    ...[table.fetched, table.inserted, table.updated, table.deleted, table.unchanged].map(formatCount),
    String(table.version ?? "-"),
    formatCount(table.source_rows),
    formatCount(table.source_ms),
  ]);
  const headings = [
    "table",
    "strategy",
    "fetched",
    "inserted",
    "updated",
    "deleted",
    "unchanged",
    "version",
    "source rows",
    "source ms",
  ];
  const took = formatDuration(duration_ms);
  const retained = slot ? `; slot ${slot.name} retains ${formatBytes(slot.retained_bytes)} of WAL` : "";
  const outcome = tables.some((table) => table.error) ? "Ran to" : "In step at";
  return [
    ...(all || rows.length > 0 ? [formatTable(headings, rows)] : []),
    ...(all ? tables.flatMap(explain) : [...reconciles(tables), totals(tables, shown.length)]),
    paint("dim", `${outcome} ${lsn} in ${took}${retained}.`),
  ].join("\n");
}

function explain({ name, reason, remedy, error }: TableReport): string[] {
  if (!reason || error) return [];
  return [`${name} was reconciled: ${reason}.`, ...(remedy ? [`  To avoid it: ${remedy}`] : [])].map((line) =>
    printable(line),
  );
}

function isIdle(table: TableReport): boolean {
  return !table.error && table.strategy === "incremental" && table.fetched + changedRows(table) === 0;
}

/** Those that failed, and then those with the most changes. */
function mostNotable(tables: TableReport[]): TableReport[] {
  return tables
    .filter((table) => !isIdle(table))
    .sort((a, b) => Number(!a.error) - Number(!b.error) || changedRows(b) - changedRows(a))
    .slice(0, FEW_TABLES);
}

function reconciles(tables: TableReport[]): string[] {
  const remarks = tables.flatMap(({ name, reason, remedy, error }) =>
    reason && !error
      ? { table: name, lines: [`reconciled: ${reason}.`, ...(remedy ? [`  To avoid it: ${remedy}`] : [])] }
      : [],
  );
  return groupRemarks(remarks).map((line) => printable(line));
}

function totals(tables: TableReport[], shown: number): string {
  const idle = tables.filter(isIdle).length;
  if (idle === tables.length) return `${plural(idle, "table")}, with nothing to do.`;
  const failed = tables.filter(({ error }) => error).length;
  const sum = (count: "inserted" | "updated" | "deleted"): string =>
    `${formatCount(tables.reduce((rows, table) => rows + table[count], 0))} ${count}`;
  const counts = Object.entries({ synced: tables.length - idle - failed, failed, "with nothing to do": idle });
  const outcomes = counts.flatMap(([what, count]) => (count > 0 ? `${formatCount(count)} ${what}` : []));
  const more = shown < tables.length - idle ? " --verbose lists every table." : "";
  return `${plural(tables.length, "table")}: ${outcomes.join(", ")}. Rows: ${sum("inserted")}, ${sum("updated")}, ${sum("deleted")}.${more}`;
}
