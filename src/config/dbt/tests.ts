/** What a model's tests say of its rows: its checks, and perhaps its key. */
import type { Check } from "../tables.js";
import { type DbtNode, parentsOf } from "./node.js";
import { columnsIn } from "./sql-names.js";

/** The check that a test stands for, or why there is none. `tables` has the models' lake names, by their ids. */
export function checkOf(test: DbtNode, model: DbtNode, tables: Map<string, string>): Check | string {
  const { where, severity = "error", error_if = "!= 0" } = test.config ?? {};
  const { name, kwargs = {} } = test.test_metadata ?? {};
  const columns = testedColumns(test);
  if (where) return "has a where";
  if (severity.toLowerCase() !== "error" || !/^(!=|<>|>) *0$/.test(error_if.trim())) return "allows failures";
  if (!isUnique(test) && !["not_null", "accepted_values", "relationships"].includes(name ?? ""))
    return "is not built in";
  if (!columns) return "tests an expression";
  if (model.resource_type === "snapshot" && columns.some((column) => column.startsWith("dbt_")))
    return "tests a column that dbt adds";
  if (isUnique(test)) return { unique: columns };
  if (name === "not_null") return { not_null: columns };
  if (name === "accepted_values") {
    const values = [kwargs.values].flat().map((value) => plainValue(value, kwargs.quote !== false));
    return values.every((value) => value !== undefined)
      ? { accepted_values: { [columns[0]]: values } }
      : "has values that are computed";
  }
  // `to` is a template. What it refers to is the test's other parent, if it has one.
  const to = tables.get(parentsOf(test).find((id) => id !== model.unique_id) ?? model.unique_id);
  const field = columnsIn(kwargs.field);
  if (!to) return "refers to what is not selected";
  return field ? { relationships: { column: columns, to, field } } : "tests an expression";
}

/**
 * dbt's `primary_key` is the declared constraint, or else the union of the columns that any test calls unique. That
 * may be several keys in one, or rest on a test that is disabled or holds for only some rows.
 */
export function keyOf(model: DbtNode, tests: DbtNode[]): string[] | undefined {
  const declared = columnsIn(model.config?.unique_key);
  if (declared) return declared;
  const holds = ({ config }: DbtNode): boolean => config?.enabled !== false && !config?.where;
  const columnsOf = (some: DbtNode[]): string[][] => some.map(testedColumns).filter((it) => it !== undefined);
  const guess = columnsIn(model.primary_key)?.sort();
  const filled = columnsOf(tests.filter((test) => holds(test) && test.test_metadata?.name === "not_null")).flat();
  const rank = (key: string[]): string =>
    [key.some((column) => !filled.includes(column)), key.length, !/(^|_)(id|key)$/.test(key[0]), key].join();
  const [tested] = columnsOf(tests.filter((test) => holds(test) && isUnique(test)))
    .filter((key) => !guess || key.every((column) => guess.includes(column)))
    .sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
  const unproven = columnsOf(tests.filter((test) => !holds(test) && isUnique(test))).flat();
  if (tested || !guess?.every((column) => unproven.includes(column))) return tested ?? guess;
  return keyOf({ ...model, primary_key: undefined }, tests);
}

function isUnique({ test_metadata }: DbtNode): boolean {
  return test_metadata?.name === "unique" || test_metadata?.name === "unique_combination_of_columns";
}

function testedColumns({ test_metadata, column_name }: DbtNode): string[] | undefined {
  const { combination_of_columns: several, quote_columns, column_name: one } = test_metadata?.kwargs ?? {};
  if (quote_columns && Array.isArray(several)) return several.map(String);
  return columnsIn(several ?? one ?? column_name);
}

/** dbt puts each value in its SQL as it is, between quotes unless told not to. */
function plainValue(value: unknown, quoted: boolean): string | number | boolean | undefined {
  if (typeof value === "number" || typeof value === "boolean") return value;
  if (typeof value !== "string" || /\{[{%]/.test(value)) return undefined;
  if (!quoted && /^(-?[\d.]+|true|false)$/i.test(value)) return value.toLowerCase();
  return (quoted ? value : /^'((?:[^']|'')*)'$/.exec(value)?.[1])?.replaceAll("''", "'");
}
