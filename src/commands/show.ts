/** Which rows and columns of a lake table `show` prints. */
import type { StructField } from "../delta/log/schema.js";
import type { RowOptions } from "../delta/read/rows.js";
import { fieldNamed } from "../delta/read/scan.js";
import { KEY_PROPERTY } from "../delta/schema/layout.js";
import { DeltaTable } from "../delta/table.js";
import { keyValues } from "./key-argument.js";
import type { StoredTable } from "./stored-tables.js";

export interface RowSelection {
  /** Each item is a column, or several with commas between. */
  columns?: string[];
  key?: string[];
  version?: number;
}

export async function selectRows(
  stored: StoredTable,
  { columns, key, version }: RowSelection,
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
  const query = { columns: fields.map((field) => field.name), where: key && keyValues(keyed, key) };
  return { table, fields, query };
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
