/** The phrases and cells that the terminal and the page share. */
import { formatBytes, formatCount, formatDuration, SECOND } from "../../units.js";
import type { Activity, Run, SlotStatus, StatusReport, TableStatus } from "../report.js";

export interface Grid {
  headings: string[];
  rows: string[][];
}

const ACTIVITY_HEADINGS = ["newest value", "last success", "last change"];

export function describeSlot({
  name,
  state,
  retained_bytes,
  pending_bytes,
  limit_bytes,
  safe_bytes,
}: SlotStatus): string {
  if (state === "unknown") return `Postgres could not be asked, so nothing is known of the slot ${name}.`;
  if (state === "none") return `There is no slot ${name}, and no table relies on it.`;
  if (state !== "ok") return `The slot ${name} is ${state}.`;
  const room =
    safe_bytes === null
      ? "The server sets no cap (max_slot_wal_keep_size)."
      : `The server invalidates it after ${formatBytes(Math.max(0, safe_bytes))} more.`;
  const [retained, pending, limit] = [retained_bytes ?? 0, pending_bytes ?? 0, limit_bytes].map(formatBytes);
  return `The slot ${name} retains ${retained} of WAL (limit ${limit}), with ${pending} pending.\n${room}`;
}

export function describeRun(run: Run, now: string): string {
  const changes = `${formatCount(run.inserted)} inserted, ${formatCount(run.updated)} updated, ${formatCount(run.deleted)} deleted`;
  const took = `${run.count > 1 ? `${formatCount(run.count)} runs of up to ` : ""}${formatDuration(run.duration_ms)}`;
  return `${ago(run.ended_at, now)}, ${took}: ${run.error ? "failed" : changes}`;
}

export function tablesGrid({ tables, checked_at }: StatusReport): Grid {
  return {
    headings: [
      "table",
      "freshness",
      "state",
      "rows",
      "files",
      "size",
      "dead",
      "growth/day",
      "version",
      ...ACTIVITY_HEADINGS,
    ],
    rows: tables.map((table) => [
      table.name,
      freshnessCell(table),
      stateCell(table),
      orDash(table.rows, formatCount),
      orDash(table.files, formatCount),
      orDash(table.size_bytes, formatBytes),
      orDash(table.dead_bytes, formatBytes),
      orDash(table.daily_growth_bytes, formatBytes),
      orDash(table.version, String),
      ...activityCells(table, checked_at),
    ]),
  };
}

export function filesGrid({ files, checked_at, source }: StatusReport): Grid {
  const known = source.error ? [] : files;
  return {
    headings: ["files", "freshness", ...ACTIVITY_HEADINGS],
    rows: known.map((file) => [file.name, freshnessCell(file), ...activityCells(file, checked_at)]),
  };
}

export function otherSlotsGrid({ other_slots }: StatusReport): Grid {
  return {
    headings: ["other slot", "database", "retains", "in use"],
    rows: other_slots.map(({ name, database, retained_bytes, active }) => [
      name,
      database ?? "(physical)",
      formatBytes(retained_bytes),
      active ? "yes" : "no",
    ]),
  };
}

export function ago(time: string, now: string): string {
  const ms = Date.parse(now) - Date.parse(time);
  return ms < SECOND ? "just now" : `${formatDuration(Math.floor(ms / SECOND) * SECOND)} ago`;
}

function freshnessCell({ freshness, error }: Activity): string {
  return error ? "unknown" : (freshness ?? "-");
}

function stateCell({ failure, backlog_changes, last_success }: TableStatus): string {
  if (failure) return failure.code === "TOO_MANY_DELETES" ? "held" : "failing";
  if (backlog_changes) return `${formatCount(backlog_changes)} waiting`;
  return last_success ? "ok" : "-";
}

function activityCells({ newest, last_success, last_change, error }: Activity, now: string): string[] {
  return [
    orDash(newest, (time) => time.slice(0, 19).replace("T00:00:00", "").replace("T", " ")),
    last_success ? ago(last_success, now) : error ? "-" : "never",
    orDash(last_change, (time) => ago(time, now)),
  ];
}

function orDash<T>(value: T | null, format: (value: T) => string): string {
  return value === null ? "-" : format(value);
}
