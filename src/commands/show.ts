/** Which rows and columns of a lake table `show` prints. */
import type { StructField } from "../delta/log/schema.js";
import type { RowOptions } from "../delta/read/rows.js";
import { fieldNamed } from "../delta/read/scan.js";
import { KEY_PROPERTY } from "../delta/schema/layout.js";
import { DeltaTable } from "../delta/table.js";
import { Pg2DeltaError } from "../errors.js";
import { plural } from "../units.js";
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
  const query = { columns: fields.map((field) => field.name), where: key && keyValues(stored, table, key) };
  return { table, fields, query };
}

function hasColumn(table: DeltaTable, name: string): boolean {
  return table.schema.fields.some((field) => field.name === name);
}

/** Reads --key: `column=value` for any columns, or the key's values in order, repeated or with commas between. */
function keyValues(stored: StoredTable, table: DeltaTable, given: string[]): Record<string, string> {
  const pairs = given.map((text) => /^([^=]+)=(.*)$/s.exec(text)?.slice(1) ?? []);
  if (pairs.every(([column]) => hasColumn(table, column))) return Object.fromEntries(pairs);
  const key = keyColumns(stored, table);
  if (!key?.length) {
    throw new Pg2DeltaError("USAGE", `the key of ${stored.name} is not known`, {
      remedy: "Name the column: --key COLUMN=VALUE.",
    });
  }
  const values = given.length === 1 && key.length > 1 ? given[0].split(",") : given;
  if (values.length === key.length) return Object.fromEntries(key.map((column, index) => [column, values[index]]));
  throw new Pg2DeltaError("USAGE", `the key of ${stored.name} is (${key.join(", ")}): ${plural(key.length, "value")}`, {
    remedy: `Pass ${key.map((column) => `--key ${column}=VALUE`).join(" ")}.`,
  });
}

/** The table's property comes first, since it has the names as they are in the lake at this version. */
function keyColumns(stored: StoredTable, table: DeltaTable): string[] | undefined {
  try {
    return JSON.parse(table.properties[KEY_PROPERTY]).map(String);
  } catch {
    return stored.config?.key;
  }
}
