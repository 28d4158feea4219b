/** The SQL that a table's configuration stands for. */
import type { TableConfig } from "../config/tables.js";
import type { DescribedRelation } from "../postgres/catalog/relations.js";
import { identifier, type QualifiedName, qualified, readable } from "../postgres/sql.js";
import { unknownName } from "../unknown-name.js";

/** A `table:` entry's source, with the columns that are taken from it as they are. */
export interface Origin extends QualifiedName {
  columns: string[];
}

export function originOf(config: TableConfig, table: DescribedRelation): Origin {
  const unknown = [...(config.columns ?? []), ...(config.exclude ?? [])].find((name) => !table.columns.includes(name));
  if (unknown !== undefined) throw unknownName("CONFIG_INVALID", readable(table), "column", unknown, table.columns);
  const columns = config.columns ?? table.columns.filter((name) => !config.exclude?.includes(name));
  return { schema: table.schema, name: table.name, columns };
}

export function selectOf(config: TableConfig, origin: Origin | undefined): string {
  if (!origin) return config.query as string;
  const computed = Object.entries(config.computed ?? {}).map(([name, sql]) => `(${sql}\n) as ${identifier(name)}`);
  const where = config.where ? ` where (${config.where}\n)` : "";
  return `select ${[...origin.columns.map(identifier), ...computed].join(", ")} from ${qualified(origin)}${where}`;
}
