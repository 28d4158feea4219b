import { formatDuration, HOUR, listSome } from "../units.js";
import type { TableConfig } from "./tables.js";

/** A warning about the tables that keep old versions for under an hour, if any do. */
export function shortRetention(tables: TableConfig[]): { message: string; remedy: string } | undefined {
  const short = tables.flatMap(({ name, retain }) =>
    retain !== "forever" && retain.ms < HOUR ? `${name} (${formatDuration(retain.ms)})` : [],
  );
  if (short.length === 0) return undefined;
  return {
    message: `retain is under an hour for ${listSome(short, 5)}, so vacuum deletes files that a running query may still read`,
    remedy: 'Set retain to 1 hour or more. "6m" is six minutes; write "6 months" for months.',
  };
}
