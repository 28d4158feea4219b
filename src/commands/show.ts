/** Which rows and columns of a lake table `show` prints. */
import type { StructField } from "../delta/log/schema.js";
import type { Row, RowOptions } from "../delta/read/rows.js";
import { fieldNamed } from "../delta/read/scan.js";
import { closingColumn, keepOf, VALID_FROM } from "../delta/schema/keep.js";
import { KEY_PROPERTY } from "../delta/schema/layout.js";
import { DeltaTable } from "../delta/table.js";
import { keyValues } from "./key-argument.js";
import type { StoredTable } from "./stored-tables.js";

export interface RowSelection {
  /** Each item is a column, or several with commas between. */
  columns?: string[];
  key?: string[];
  version?: number;
  /** Leave out the past rows of a table that keeps them. */
  current?: boolean;
}

export async function selectRows(
  stored: StoredTable,
  { columns, key, version, current }: RowSelection,
): Promise<{ table: DeltaTable; fields: StructField[]; query: RowOptions }> {
  const table = await DeltaTable.open(stored.storage, { version });
  const named = columns?.flatMap((list) => (hasColumn(table, list) ? [list] : list.split(",")));
  const fields = named
    ? [...new Set(named.map((name) => fieldNamed(table.snapshot, name.trim())))]
    : table.schema.fields;
  const keyed = {
    name: stored.name,
    columns: table.schema.fields.map(({ name }) => name),
    key: keyColumns(stored, table),
  };
  const closedAt = current && closingColumn(keepOf(table.snapshot.metadata));
  const where = { ...(key && keyValues(keyed, key)), ...(closedAt && { [closedAt]: null }) };
  const query = { columns: fields.map((field) => field.name), where };
  return { table, fields, query };
}

/** The selected rows. The versions of one key come oldest first, and others in no promised order. */
export async function* shownRows(table: DeltaTable, query: RowOptions): AsyncGenerator<Row> {
  const key: string[] = keepOf(table.snapshot.metadata) === "history" ? JSON.parse(table.properties[KEY_PROPERTY]) : [];
  const named = Object.keys(query.where ?? {});
  if (key.length === 0 || !key.every((column) => named.includes(column))) return yield* table.rows(query);
  const versions: Row[] = [];
  const columns = query.columns && [...new Set([...query.columns, VALID_FROM])];
  for await (const row of table.rows({ columns, where: query.where })) versions.push(row);
  const start = (row: Row): string => String(row[VALID_FROM] ?? "");
  yield* versions.sort((a, b) => start(a).localeCompare(start(b))).slice(0, query.limit);
}

function hasColumn(table: DeltaTable, name: string): boolean {
  return table.schema.fields.some((field) => field.name === name);
}

/** The table's property comes first, since it has the names as they are in the lake at this version. */
function keyColumns(stored: StoredTable, table: DeltaTable): string[] | undefined {
  try {
    return JSON.parse(table.properties[KEY_PROPERTY]).map(String);
  } catch {
    return stored.config?.key;
  }
}
