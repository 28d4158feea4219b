import { unknownName } from "../unknown-name.js";
import type { Config } from "./schema.js";
import type { TableConfig } from "./tables.js";

/** The named tables; all of them if no names are given. */
export function selectTables({ tables }: Config, names?: string[]): TableConfig[] {
  const unknown = names?.find((name) => !tables.some((table) => table.name === name));
  if (unknown === undefined) return tables.filter(({ name }) => names?.includes(name) ?? true);
  const known = tables.map(({ name }) => name);
  throw unknownName("USAGE", "the configuration", "table", unknown, known);
}
