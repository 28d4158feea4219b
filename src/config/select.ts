import { Pg2DeltaError } from "../errors.js";
import type { Config } from "./schema.js";
import type { TableConfig } from "./tables.js";

/** The named tables; all of them if no names are given. */
export function selectTables({ tables }: Config, names?: string[]): TableConfig[] {
  const unknown = names?.find((name) => !tables.some((table) => table.name === name));
  if (unknown === undefined) return tables.filter(({ name }) => names?.includes(name) ?? true);
  throw new Pg2DeltaError("USAGE", `the configuration has no table ${unknown}`, {
    remedy: `Its tables are ${tables.map(({ name }) => name).join(", ")}.`,
  });
}
