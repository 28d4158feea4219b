import type { PlanCheck, PlanReport, TableEffect, TablePlan } from "../../commands/plan/plan.js";
import type { Reason } from "../../query/reason.js";
import { formatCount, listSome, plural } from "../../units.js";
import { displayWidth, pad, paint, printable } from "../kit/terminal.js";
import { renderOrphans } from "./status.js";
import { FEW_TABLES, groupRemarks } from "./summary.js";

const COLOURS = { ok: "green", warning: "yellow", failed: "red" } as const;
const LABEL_WIDTH = 15;

/** A table of many partitions would otherwise fill the screen. */
const MOST_ITEMS = 12;

/** `only` names the tables to describe. Without it or `verbose`, many tables are summarised. */
export function renderPlan(
  { checks, tables, left_out, orphans, exit_code }: PlanReport,
  { verbose, only }: { verbose?: boolean; only?: string[] } = {},
): string {
  const verdict = exit_code === 0 ? "A sync can run." : "A sync would fail.";
  const shown = tables.filter(({ name }) => only?.includes(name) ?? true);
  const body = verbose || only || shown.length <= FEW_TABLES ? shown.map(renderTable) : summarise(shown);
  const omitted = `Left out, since no lake table reads them: ${listSome(left_out, verbose ? left_out.length : FEW_TABLES)}.`;
  return [
    checks.map(renderCheck).join("\n"),
    ...body,
    ...(left_out.length > 0 && !only ? [printable(omitted)] : []),
    ...(only ? [] : renderOrphans(orphans)),
    `${verdict} Nothing was changed.`,
  ].join("\n\n");
}

function summarise(tables: TablePlan[]): string[] {
  const count = (test: (table: TablePlan) => unknown, what: string): string[] => {
    const { length } = tables.filter(test);
    return length > 0 ? [`${formatCount(length)} ${what}`] : [];
  };
  const totals = [
    ...count(({ strategy }) => strategy === "initial", "to load"),
    ...count((it) => it.strategy === "incremental" && it.pending_changes > 0, "with changes to merge"),
    ...count((it) => it.strategy === "incremental" && it.pending_changes === 0, "with nothing pending"),
    ...count(({ strategy }) => strategy === "reconcile", "to reconcile"),
    ...count(({ strategy }) => strategy === "window", "with a window to compare"),
    ...count(({ strategy, error }) => !strategy && !error, "waiting for the checks above"),
    ...count(({ error }) => error, "failing"),
  ];
  // Failures come first, so that they are never among what is cut.
  const remarks = [...tables.filter(({ error }) => error), ...tables.filter(({ error }) => !error)].flatMap((table) =>
    exceptionsOf(table).map((lines) => ({ table: table.name, lines })),
  );
  const exceptions = groupRemarks(remarks).map((line) => printable(line));
  return [
    `${paint("bold", plural(tables.length, "table"))}: ${totals.join(", ")}. --table NAME describes one, and --verbose all.`,
    ...(exceptions.length > 0 ? [exceptions.join("\n")] : []),
  ];
}

/** How a table differs from one whose changes are simply merged by key. */
function exceptionsOf(table: TablePlan): string[][] {
  const { error, effect, strategy } = table;
  if (error) return [[`fails: ${error.message}`, ...(error.remedy?.split("\n").map((line) => `  ${line}`) ?? [])]];
  if (!effect) return [];
  const prefixed = (prefix: string) => (it: Reason) => explained({ ...it, reason: `${prefix} ${it.reason}` });
  return [
    ...(strategy === "reconcile" && effect.reconciles_always.length === 0 ? [nextSync(table)] : []),
    ...effect.reconciles_always.slice(0, 1).map(prefixed("every run reconciles, because")),
    ...effect.reconciles_if.slice(0, 1).map(prefixed("reconciles if")),
    ...[...effect.column_changes, ...effect.risks, ...effect.warnings].map((line) => [line]),
  ];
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
      return explained({ reason: `reconcile, because ${reason}`, remedy: remedy ?? undefined });
    case "window":
      return ["window: compares the rows inside it"];
    case "incremental":
      return [pending === 0 ? "nothing is pending" : `incremental: ${plural(pending, "row change")} pending`];
  }
}

function renderEffect(effect: TableEffect): string[] {
  const byKey = effect.upkeep === "incremental" || effect.upkeep === "mixed";
  const sources = effect.sources.map(({ table, followed_by: [first, ...others], link_index: linked, digests }) => {
    if (!byKey) return [table];
    if (!first) return [`${table}, not followed`];
    const index = linked ? [`  with a link index in the lake, of ${linked.join(", ")}`] : [];
    if (digests) index.push(`  with digests of ${digests.join(", ")}, if its size makes them worthwhile`);
    return [`${table}, followed by ${first}`, ...others.map((rule) => `  and by ${rule}`), ...index];
  });
  const altered =
    effect.tenants === undefined ? "a source was truncated or altered" : "no tenant has a column any more";
  const usual = byKey ? [`${altered}, or so much changed that comparing costs less`] : [];
  return [
    ...entry("alters", effect.column_changes),
    ...entry("writes", [effect.writes]),
    ...entry("because", shortened(effect.reconciles_always.map(explained))),
    ...entry("key", [effect.key.join(", ") || "none: rows are matched by all of their values"]),
    ...entry("partitions", effect.partition_by.length > 0 ? [effect.partition_by.join(", ")] : []),
    ...entry("deletes", [effect.deletes]),
    ...entry("history", [effect.history]),
    ...entry("schema change", [effect.schema_changes]),
    ...entry("reads", shortened(sources)),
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
