/** Reads `--key`, for `show` and `erase`. */
import { Pg2DeltaError } from "../errors.js";
import { plural } from "../units.js";

export interface KeyedTable {
  name: string;
  columns: string[];
  key: string[] | undefined;
}

/** `given` is `column=value` for any columns, or the key's values in order, repeated or with commas between. */
export function keyValues({ name, columns, key }: KeyedTable, given: string[]): Record<string, string> {
  const pairs = given.map((text) => /^([^=]+)=(.*)$/s.exec(text)?.slice(1) ?? []);
  if (pairs.length > 0 && pairs.every(([column]) => columns.includes(column))) return Object.fromEntries(pairs);
  if (!key?.length) {
    throw new Pg2DeltaError("USAGE", `the key of ${name} is not known`, {
      remedy: "Name the column: --key COLUMN=VALUE.",
    });
  }
  const values = given.length === 1 && key.length > 1 ? given[0].split(",") : given;
  if (values.length === key.length) return Object.fromEntries(key.map((column, index) => [column, values[index]]));
  throw notTheKey(name, key);
}

export function notTheKey(table: string, key: string[]): Pg2DeltaError {
  return new Pg2DeltaError("USAGE", `the key of ${table} is (${key.join(", ")}): ${plural(key.length, "value")}`, {
    remedy: `Pass ${key.map((column) => `--key ${column}=VALUE`).join(" ")}.`,
  });
}
