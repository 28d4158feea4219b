import type { Field } from "../columnar/types.js";
import { Pg2DeltaError } from "../errors.js";
import { identifier, type QualifiedName } from "../postgres/sql.js";
import type { TypeMapping } from "../postgres/types.js";

/** A column of a query's result. */
export interface QueryColumn extends TypeMapping {
  name: string;
  lakeName: string;
  /** For a type that an extension or a user made: its operator for "equal". */
  equality?: QualifiedName;
  /** The source column that it shows as it is, as origins.ts names it. Only for a table that keeps past rows. */
  origin?: string;
}

/** By its name in the query, or in the lake. `role` is the setting that names it. */
export function columnIndex(columns: QueryColumn[], role: string, name: string): number {
  const exact = columns.findIndex((column) => column.name === name);
  const index = exact >= 0 ? exact : columns.findIndex((column) => column.lakeName === name);
  if (index >= 0) return index;
  throw new Pg2DeltaError("CONFIG_INVALID", `${role} has the column ${name}, which is not selected`, {
    remedy: `Select it, or choose among ${columns.map((column) => column.name).join(", ")}.`,
  });
}

/** The column in SQL, where the query is named `q`. */
export function reference({ name }: QueryColumn): string {
  return `q.${identifier(name)}`;
}

export function fieldsOf(columns: QueryColumn[]): Field[] {
  return columns.map(({ name, type }) => ({ name, type }));
}
