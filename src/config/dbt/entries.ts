/** Joins the models with the entries of `tables`. One with only settings adds them to its model; any other replaces it. */
import type { TableConfig, TableDefaults } from "../tables.js";
import type { Model } from "./models.js";

type Entry = TableDefaults & { table?: string; query?: string; query_file?: string; key?: string | string[] };

export function hasOnlySettings(entry: Entry | undefined): boolean {
  return (entry?.table ?? entry?.query ?? entry?.query_file) === undefined;
}

/** To be validated as any other entry. Its query is put in afterwards, since a refused model has none. */
export function entryOf({ key, keep }: Model, own: Entry = {}): Entry {
  const given = Object.entries(own).filter(([, value]) => value !== undefined);
  return { key, keep, ...Object.fromEntries(given), query: "select" };
}

export function withModel(table: TableConfig, { query, checks, facts }: Model): TableConfig {
  const keyless =
    "its dbt model has no key, so any change reconciles it. Give it a unique test or a unique_key that names " +
    `columns, or set tables.${table.name}.key`;
  const warnings = [...(table.key || table.mode !== "cdc" ? [] : [keyless]), ...facts.warnings];
  return { ...table, query, checks: [...checks, ...table.checks], model: { ...facts, warnings } };
}
