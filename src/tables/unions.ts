/** Gathers the tables of the schemas that have `union` into lake tables. None of this needs the database. */

import { discoveredTable } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { entryFor, isSelected, type SchemaConfig } from "../config/schemas.js";
import { overDefaults, type TableConfig, type TenantTable, type UnionOf } from "../config/tables.js";
import { Pg2DeltaError } from "../errors.js";
import { type QualifiedName, readable } from "../postgres/sql.js";
import type { State, TableState } from "../state/state.js";
import { listSome } from "../units.js";

/** A union that the lake has, and that the configuration still asks for. */
export interface KnownUnion extends UnionOf {
  name: string;
  saved: TableState;
}

/** What tells one union from another, as a table's SQL name does. */
export function unionId({ column, table }: UnionOf): string {
  return `${readable(table)} by ${readable(column)}`;
}

/** The union that a source table belongs to, if any. */
export function unionOf({ schemas }: Config, { schema, name }: QualifiedName): UnionOf | undefined {
  const column = entryFor(schemas, schema)?.union;
  return column === undefined ? undefined : { column, table: name };
}

/** By `unionId`. One whose column has been given another name goes on under that. */
export function knownUnions(config: Config, state: State | undefined): Map<string, KnownUnion> {
  const entries = new Set(config.tables.flatMap(({ name, discovered }) => (discovered ? [] : name.toLowerCase())));
  const known = new Map<string, KnownUnion>();
  for (const [name, saved] of Object.entries(state?.tables ?? {})) {
    const { union, columns } = saved.analysis;
    if (!union || entries.has(name.toLowerCase())) continue;
    const entry =
      config.schemas.find((it) => it.union === columns[0].name) ??
      union.tenants.map(({ schema }) => entryFor(config.schemas, schema)).find((it) => it?.union);
    const found = entry?.union && { name, saved, column: entry.union, table: union.table };
    if (found && (found.column === columns[0].name || !known.has(unionId(found)))) known.set(unionId(found), found);
  }
  return known;
}

export function unionTable(config: Config, name: string, union: UnionOf, tenants: TenantTable[]): TableConfig {
  const { settings: shared } = config.schemas.find((it) => it.union === union.column) as SchemaConfig;
  const own = config.unionEntries.get(name);
  const settings = own ? overDefaults(overDefaults(config.defaults, shared ?? {}), own) : shared;
  const { column, table } = union;
  return { ...discoveredTable(config, name, table, { settings }), table: undefined, union: { column, table }, tenants };
}

/** It stops the whole run: under a mistyped name, an entry would let in what it is there to leave out. */
export function assertEntriesApply({ unionEntries, dbt }: Config, unions: TableConfig[]): void {
  const names = unions.map(({ name }) => name);
  const stray = [...unionEntries.keys()].find((name) => !names.includes(name));
  if (stray === undefined) return;
  const what = `${dbt ? "selected model and no " : ""}union`;
  const choices = names.length > 0 ? `Name one of the unions: ${listSome(names, 20)}.` : "There is no union yet.";
  throw new Pg2DeltaError("CONFIG_INVALID", `tables.${stray} has no table, query or query_file, and names no ${what}`, {
    remedy: `${choices} For a table that no tenant has yet, put it in the schemas' \`exclude\` until one does.`,
  });
}

/** Whether the configuration would still take in what its last sync read. If so, and that is gone, the table empties. */
export function isWanted(config: Config, { column, table: name, saved }: KnownUnion): boolean {
  const tenants = saved.analysis.union?.tenants.map(({ schema }) => schema) ?? [];
  // A pattern matches itself.
  const schemas = tenants.length > 0 ? tenants : config.schemas.map((entry) => entry.name);
  return schemas.some(
    (schema) => unionOf(config, { schema, name })?.column === column && isSelected(config.schemas, { schema, name }),
  );
}

/** With the tenants that its last sync found. */
export function recordedUnion(config: Config, known: KnownUnion): TableConfig {
  const tenants = known.saved.analysis.union?.tenants.map(({ schema, relations }) => ({ schema, oid: relations[0] }));
  return unionTable(config, known.name, known, tenants ?? []);
}
