import type { TableConfig } from "../config/tables.js";
import type { DecodedType } from "../postgres/decoding/decoder.js";
import { arrayLiteral, identifier, type QualifiedName, qualified } from "../postgres/sql.js";
import type { TextRow } from "./key-sql.js";
import { type Origin, selectOf } from "./select.js";

export interface Appends {
  table: QualifiedName;
  /** That table and its partitions or children. */
  relations: number[];
  /** Those that the query uses, in the table's order. */
  columns: InsertedColumn[];
  /** How many columns the table has lost. */
  dropped: number;
}

interface InsertedColumn {
  name: string;
  type: QualifiedName & DecodedType;
  collation: QualifiedName | null;
}

/** A query that `appends`, over decoded rows, as a FROM item named `q`. A row is null in columns that are newer than it. */
export function overInserts(
  config: TableConfig,
  { origin, appends }: { origin?: Origin; appends?: Appends },
  rows: TextRow[],
): string {
  const { table, columns } = appends as Appends;
  // Some types have a cast from text that is not their input function. From varchar they do not.
  const arrays = columns.map((_, place) =>
    arrayLiteral(
      rows.map((row) => row[place] ?? null),
      "varchar",
    ),
  );
  const names = columns.map((_, place) => `c${place}`);
  const typed = columns.map(({ name, type, collation }, place) => {
    return `${names[place]}::${qualified(type)}${collation ? ` collate ${qualified(collation)}` : ""} as ${identifier(name)}`;
  });
  const inserted = `select ${typed.join(", ")} from unnest(${arrays.join(", ")}) as t (${names.join(", ")})`;
  // This reads none of the table, and has Postgres check its grants and its row-level security.
  const none = `select ${columns.map(({ name }) => identifier(name)).join(", ")} from ${qualified(table)} where false`;
  return `(${selectOf(config, origin, `(${inserted} union all ${none}) as ${identifier(table.name)}`)}) as q`;
}
