import { describeRun, describeSlot, filesGrid, otherSlotsGrid, tablesGrid } from "../../health/export/wording.js";
import type { StatusReport } from "../../health/report.js";
import { listSome, plural } from "../../units.js";
import { formatTable, paint, printable } from "../kit/terminal.js";

export function renderStatus(report: StatusReport): string {
  const { slot, tables, runs, alerts, checked_at } = report;
  const grids = [tablesGrid(report), filesGrid(report), otherSlotsGrid(report)].filter(({ rows }) => rows.length > 0);
  const last = runs.at(-1);
  const kinds = [...new Set(alerts.map(({ kind }) => kind))].join(", ");
  const verdict =
    alerts.length > 0 ? paint("red", `${plural(alerts.length, "alert")}: ${kinds}.`) : paint("green", "No alerts.");
  return [
    ...(tables.length > 0 || slot.state !== "none" ? [describeSlot(slot)] : []),
    ...grids.map(({ headings, rows }) => formatTable(headings, rows)),
    ...tables.flatMap(({ paced }) => (paced ? `Note: ${printable(paced)}` : [])),
    ...renderOrphans(report.orphans),
    `${last ? `Last sync: ${describeRun(last, checked_at)}.\n` : ""}${verdict}`,
  ].join("\n\n");
}

export function renderOrphans(names: string[] = []): string[] {
  if (names.length === 0) return [];
  return [printable(`No longer synced, and in the lake until you remove their folders: ${listSome(names, 20)}.`)];
}
