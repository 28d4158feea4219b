/** Which tables a watch spaces out, kept in the journal so that `status` can say so. */
import type { PacedTable } from "../pipeline/schedule.js";
import { HOUR } from "../units.js";
import type { Journal } from "./journal.js";
import type { TableStatus } from "./report.js";

export interface PacedEntry extends PacedTable {
  /** When it was last made to rest, in epoch milliseconds. */
  at: number;
}

export async function withPacing(journal: Journal, tables: TableStatus[]): Promise<TableStatus[]> {
  const recent = (await journal.read<PacedEntry>("paced")).filter(({ at }) => Date.now() - at < HOUR);
  const messages = new Map(recent.map(({ name, message }) => [name, message]));
  return tables.map((table) => (messages.has(table.name) ? { ...table, paced: messages.get(table.name) } : table));
}
