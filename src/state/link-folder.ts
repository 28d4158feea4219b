/** Where a table's link indexes are kept, and for how long. */
import type { TableConfig } from "../config/tables.js";
import { DAY } from "../units.js";
import { stateFolder } from "./state.js";

/** The folder of the lake that holds a folder for each table that has any. */
export function linksRoot(slot: string): string {
  return `${stateFolder(slot)}/links`;
}

/** The folder of the lake that holds a folder for each of them. */
export function linksFolder(slot: string, table: string): string {
  return `${linksRoot(slot)}/${table}`;
}

/** Nothing reads their old versions. */
export function linkRetentionMs({ retain }: TableConfig): number {
  return retain === "forever" ? DAY : Math.min(DAY, retain.ms);
}
