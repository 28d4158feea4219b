import type { PlanCheck, PlanReport, TableEffect, TablePlan } from "../../commands/plan/plan.js";
import type { Reason } from "../../query/reason.js";
import { plural } from "../../units.js";
import { displayWidth, pad, paint, printable } from "../kit/terminal.js";

const COLOURS = { ok: "green", warning: "yellow", failed: "red" } as const;
const LABEL_WIDTH = 15;

/** A table of many partitions would otherwise fill the screen. */
const MOST_ITEMS = 12;

export function renderPlan({ checks, tables, exit_code }: PlanReport): string {
  const verdict = exit_code === 0 ? "A sync can run." : "A sync would fail.";
  return [checks.map(renderCheck).join("\n"), ...tables.map(renderTable), `${verdict} Nothing was changed.`].join(
    "\n\n",
  );
}

function renderCheck({ status, message, remedy }: PlanCheck): string {
  const text = printable(remedy ? `${message}\n${remedy}` : message, true);
  return paint(COLOURS[status], status.padEnd(9)) + text.replaceAll("\n", `\n${" ".repeat(9)}`);
}

function renderTable(table: TablePlan): string {
  const { name, error, effect } = table;
  const lines = error
    ? entry("fails", [error.message, ...(error.remedy?.split("\n") ?? [])])
    : [...entry("next sync", nextSync(table)), ...(effect ? renderEffect(effect) : [])];
  return [paint("bold", printable(name)), ...lines].join("\n");
}

function nextSync({ strategy, reason, remedy, pending_changes: pending }: TablePlan): string[] {
  switch (strategy) {
    case null:
      return ["none until the checks above pass"];
    case "initial":
      return ["initial: creates the table, with every row"];
    case "reconcile":
      return explained({ reason: `reconcile, because ${reason}`, remedy });
    case "window":
      return ["window: compares the rows inside it"];
    case "incremental":
      return [pending === 0 ? "nothing is pending" : `incremental: ${plural(pending, "row change")} pending`];
  }
}

function renderEffect(effect: TableEffect): string[] {
  const byKey = effect.upkeep === "incremental" || effect.upkeep === "mixed";
  const sources = effect.sources.map(({ table, followed_by: rules }) => {
    if (!byKey) return table;
    return rules.length > 0 ? `${table}, followed by ${rules.join(" and by ")}` : `${table}, not followed`;
  });
  const usual = byKey ? ["a source was truncated or altered, or so much changed that comparing costs less"] : [];
  return [
    ...entry("alters", effect.column_changes),
    ...entry("writes", [effect.writes]),
    ...entry("because", shortened(effect.reconciles_always.map(explained))),
    ...entry("key", [effect.key.join(", ") || "none: rows are matched by all of their values"]),
    ...entry("partitions", effect.partition_by.length > 0 ? [effect.partition_by.join(", ")] : []),
    ...entry("deletes", [effect.deletes]),
    ...entry("history", [effect.history]),
    ...entry("schema change", [effect.schema_changes]),
    ...entry("reads", shortened(sources.map((line) => [line]))),
    ...entry("reconciles if", [...shortened(effect.reconciles_if.map(explained)), ...usual]),
    ...entry("risk", effect.risks),
    ...entry("warning", effect.warnings),
    ...entry("columns", renderColumns(effect)),
  ];
}

function renderColumns({ columns }: TableEffect): string[] {
  const width = Math.max(...columns.map(({ lake_name }) => displayWidth(lake_name)));
  return columns.map(({ name, lake_name, postgres_type, delta_type }) => {
    const renamed = name === lake_name ? "" : `, renamed from "${name}"`;
    return `${pad(lake_name, width)}  ${postgres_type} -> ${delta_type}${renamed}`;
  });
}

function explained({ reason, remedy }: Reason): string[] {
  return remedy ? [reason, `  To avoid it: ${remedy}`] : [reason];
}

function shortened(items: string[][]): string[] {
  const more = items.length - MOST_ITEMS;
  return [...items.slice(0, MOST_ITEMS).flat(), ...(more > 0 ? [`and ${more} more, which --json lists`] : [])];
}

function entry(label: string, lines: string[]): string[] {
  return lines.map((line, index) => `  ${paint("dim", (index ? "" : label).padEnd(LABEL_WIDTH))}${printable(line)}`);
}
