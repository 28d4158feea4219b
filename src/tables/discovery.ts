/** Finds the tables of `schemas`, at the start of each run. */

import type { Config } from "../config/schema.js";
import { entryFor, hasSchema, isPattern, isSelected } from "../config/schemas.js";
import type { TableConfig, UnionOf } from "../config/tables.js";
import { hasCode, Pg2DeltaError } from "../errors.js";
import { findRelation } from "../postgres/catalog/relations.js";
import {
  allSchemas,
  isCoveredBy,
  type ListedTable,
  listRelations,
  missingSchemas,
  userSchemas,
} from "../postgres/catalog/tables.js";
import type { Connection } from "../postgres/connection.js";
import { readable } from "../postgres/sql.js";
import type { Withheld } from "../state/scope.js";
import type { State, TableState } from "../state/state.js";
import type { Storage } from "../storage/storage.js";
import { listSome } from "../units.js";
import type { Found } from "./configured.js";
import {
  folderName,
  knownMirrors,
  lakeNames,
  type Mirror,
  mirrorTable,
  type Nameless,
  namesInLake,
} from "./mirrors.js";
import { assertEntriesApply, isWanted, type KnownUnion, knownUnions, unionId, unionOf, unionTable } from "./unions.js";
import { findWithheld, isPartial } from "./withheld.js";

export interface Discovery {
  /** The entries, and then the discovered tables. */
  tables: TableConfig[];
  /** The lake tables whose source table is no longer there, or is withheld. See `TableState.stopped`. */
  gone: (Mirror & { stopped?: string; warning?: string })[];
  withheld: Withheld[];
  warnings: string[];
}

/** A table with its name in the lake, and the unique index that stands in for its primary key. */
export interface NamedTable extends ListedTable {
  lakeName: string;
  uniqueIndex?: { name: string; columns: string[] };
}

/** The state may be that of another database: the names in it still hold. */
export async function discoverTables(connection: Connection, config: Config, found: Found): Promise<Discovery> {
  const { lake, state } = found;
  const known = knownMirrors(config, state);
  const unions = knownUnions(config, state);
  const { schemas, warnings } = await matchSchemas(connection, config);
  schemas.push(...[...known.values()].map(({ origin }) => origin.schema));
  const listed = await listRelations(connection, [...new Set(schemas)]);
  await assertSchemasExist(connection, config, listed, state);

  const entries = await sourcesOfEntries(connection, config, listed, state);
  const sources = new Set([...entries.whole, ...entries.partial, ...entries.lost]);
  const isTenant = (table: ListedTable): boolean => unionOf(config, table) !== undefined;
  // An entry that shows all of a tenant's table takes nothing from the union.
  const unlisted = listed.filter(
    (table) => !sources.has(table.oid) || (isTenant(table) && !entries.partial.includes(table.oid)),
  );
  const knownTenants = new Set(
    [...unions.values()].flatMap(
      ({ table: name, saved }) => saved.analysis.union?.tenants.map(({ schema }) => readable({ schema, name })) ?? [],
    ),
  );
  const isKnown = (table: ListedTable): boolean => (isTenant(table) ? knownTenants : known).has(readable(table));
  const selected = unlisted.filter(
    (table) => known.has(readable(table)) || (table.standalone && isSelected(config.schemas, table)),
  );
  const replaced = new Set(
    selected.filter((table) => !known.has(readable(table)) && isReplacedByQuery(config, table, listed)),
  );
  const candidates = selected.filter((table) => !replaced.has(table));
  const present = new Set(listed.map((table) => readable(table)));
  const missing = [...known].flatMap(([table, mirror]) => (present.has(table) ? [] : [mirror]));
  const oidsOf = ({ saved }: Mirror): number[] => (state?.source === found.source ? originOids(saved) : []);

  const offered =
    config.unionEntries.size > 0 ? await gatherUnions(config, candidates.filter(isTenant), unions, found) : [];
  const partialTenants = new Map(
    offered.filter(isPartial).flatMap((union) => union.tenants?.map(({ oid }) => [oid, union] as const) ?? []),
  );

  const { tables, records, reasons } = await findWithheld(connection, config, found, {
    listed,
    candidates,
    isKnown,
    partial: [...entries.partial, ...Array.from(replaced, ({ oid }) => oid)],
    whole: entries.whole,
    partialTenants,
    entries: entries.byOid,
    others: [...entries.lost, ...missing.flatMap(oidsOf)],
  });
  const allowed = candidates.filter(({ oid }) => !reasons.has(oid));
  const among = (oids: Iterable<number>): Map<number, ListedTable> =>
    new Map([...oids].filter((oid) => tables.has(oid)).map((oid) => [oid, tables.get(oid) as ListedTable]));
  const read = among([...entries.whole, ...entries.lost, ...allowed.map(({ oid }) => oid)]);
  const mirrored = allowed.filter((table) => !isTenant(table) && (isKnown(table) || !isCoveredBy(table, read)));
  // A parent outside the union does not stand in for a tenant's table.
  const inUnions = among(allowed.filter(isTenant).map(({ oid }) => oid));
  const tenants = [...inUnions.values()].filter((table) => !isCoveredBy(table, inUnions));
  const united = await gatherUnions(config, tenants, unions, found);
  assertEntriesApply(config, united);
  const named = await nameTables({ ...config, tables: [...config.tables, ...united] }, mirrored, lake, state);
  const discovered = [...united, ...named.map((table) => settingsOf(config, table))];

  const gone: Discovery["gone"] = missing.map((mirror) => {
    const now = tables.get(oidsOf(mirror)[0]);
    const table = readable(mirror.origin);
    return {
      ...mirror,
      stopped: now && `${table} is now ${readable(now)}`,
      warning: goneWarning({ ...mirror, table }),
    };
  });
  for (const table of listed.filter(
    (it) => entries.partial.includes(it.oid) && isTenant(it) && isSelected(config.schemas, it),
  )) {
    const entry = entries.byOid.get(table.oid)?.name;
    warnings.push(`${readable(table)} is not in its union, since the entry ${entry} leaves some of it out`);
  }
  const accountedFor = among([...sources, ...partialTenants.keys(), ...reasons.keys()]);
  for (const table of candidates) {
    const [reason, mirror] = [reasons.get(table.oid), known.get(readable(table))];
    if (reason && mirror) gone.push({ ...mirror, stopped: reason });
    if (reason && (mirror || !isCoveredBy(table, accountedFor))) warnings.push(reason);
  }
  // The state has them in the order in which their tasks happened to end.
  gone.sort((a, b) => (a.name < b.name ? -1 : 1));
  return { tables: [...config.tables, ...discovered], gone, withheld: records, warnings };
}

/** The schemas that `schemas` names or matches, in its order. */
async function matchSchemas(
  connection: Connection,
  config: Config,
): Promise<{ schemas: string[]; warnings: string[] }> {
  const all = config.schemas.some(isPattern) ? await allSchemas(connection) : [];
  const matched = config.schemas.map((entry) =>
    isPattern(entry) ? all.filter((it) => hasSchema(entry, it)) : [entry.name],
  );
  const warnings = config.schemas.flatMap(({ name }, place) =>
    matched[place].length > 0 ? [] : `no schema of ${connection.label} matches ${name} yet`,
  );
  return { schemas: matched.flat(), warnings };
}

/** One lake table for each name among the tenants' tables, and those whose last tenant has gone. */
async function gatherUnions(
  config: Config,
  tables: ListedTable[],
  known: Map<string, KnownUnion>,
  { lake, state }: Found,
): Promise<TableConfig[]> {
  const groups = new Map<string, UnionOf & { tables: ListedTable[] }>();
  for (const [id, union] of known) if (isWanted(config, union)) groups.set(id, { ...union, tables: [] });
  for (const table of tables) {
    const union = unionOf(config, table) as UnionOf;
    const id = unionId(union);
    if (!groups.has(id)) groups.set(id, { ...union, tables: [] });
    groups.get(id)?.tables.push(table);
  }
  const nameless = Array.from(groups, ([id, { column, table }]) => ({ id, schema: column, name: table }));
  const names = await giveNames(config, nameless, known, lake, state);
  const united = Array.from(groups, ([id, group]) => {
    const key = keyOf(known.get(id)?.saved)?.slice(1);
    const tenants = group.tables.map((it) => ({ schema: it.schema, oid: it.oid, key: uniqueKey(it, key)?.columns }));
    return unionTable(config, names.get(id) as string, group, tenants);
  });
  return united.sort((a, b) => (a.name < b.name ? -1 : 1));
}

async function giveNames(
  config: Config,
  tables: Nameless[],
  known: Map<string, { name: string }>,
  lake: Storage | undefined,
  state: State | undefined,
): Promise<Map<string, string>> {
  const taken = [...config.tables.map(({ name }) => name), ...Object.keys(state?.tables ?? {})];
  const added = tables.filter(({ id }) => !known.has(id));
  const given = lake ? await namesInLake(lake, added, taken) : new Map<string, string>();
  for (const [id, { name }] of known) given.set(id, name);
  return lakeNames(tables, given, taken);
}

/** A table that the lake mirrors already keeps its name and its key. */
export async function nameTables(
  config: Config,
  tables: ListedTable[],
  lake: Storage | undefined,
  state: State | undefined,
): Promise<NamedTable[]> {
  const known = knownMirrors({ ...config, resume: true }, state);
  const nameless = tables.map((table) => ({ ...table, id: readable(table), prefixed: isMatched(config, table) }));
  const names = await giveNames(config, nameless, known, lake, state);
  return tables.map((table) => ({
    ...table,
    lakeName: names.get(readable(table)) as string,
    uniqueIndex: uniqueKey(table, keyOf(known.get(readable(table))?.saved)),
  }));
}

export function settingsOf(config: Config, table: NamedTable): TableConfig {
  return mirrorTable(config, table.lakeName, table, table.uniqueIndex?.columns);
}

/** Whether its schema is in `schemas` by a pattern, and not by name. */
function isMatched({ schemas }: Config, { schema }: ListedTable): boolean {
  return (entryFor(schemas, schema)?.name ?? schema) !== schema;
}

function keyOf(saved: TableState | undefined): string[] | undefined {
  return saved?.analysis.key.map((index) => saved.analysis.columns[index].name);
}

/** The unique index that is the key of a table with no primary key. A lake table keeps the key that it has, or none. */
function uniqueKey({ uniqueIndexes }: ListedTable, key: string[] | undefined): NamedTable["uniqueIndex"] {
  if (key?.length === 0) return undefined;
  return uniqueIndexes.find(({ columns }) => String(columns) === String(key)) ?? uniqueIndexes[0];
}

/** Those of the discovered `tables` whose source table is not there now. */
export async function missingSources(connection: Connection, tables: TableConfig[]): Promise<TableConfig[]> {
  const rows = await connection.query<{ sql: string }>(
    `select sql from unnest($1::text[]) as sql
     where not exists (select from pg_class join pg_namespace as n on n.oid = relnamespace
                       where nspname = (parse_ident(sql))[1] and relname = (parse_ident(sql))[2])`,
    [tables.map(({ table }) => table)],
  );
  return tables.filter(({ table }) => rows.some(({ sql }) => sql === table));
}

export function goneWarning({ name, table }: { name: string; table: string }): string {
  return `${table} is no longer in the source: it was dropped or renamed. Its lake table ${name} stays as it is`;
}

/** The oids of the tables that have an entry. One that cannot be resolved is `lost`, and fails later, on its own. */
async function sourcesOfEntries(
  connection: Connection,
  config: Config,
  listed: ListedTable[],
  state: State | undefined,
): Promise<Record<"whole" | "partial" | "lost", number[]> & { byOid: Map<number, TableConfig> }> {
  const byName = new Map(listed.map((table) => [readable(table), table.oid]));
  const [whole, partial, lost]: number[][] = [[], [], []];
  const byOid = new Map<number, TableConfig>();
  for (const entry of config.tables) {
    const { name, table } = entry;
    if (table === undefined) continue;
    try {
      const oid = byName.get(table) ?? (await findRelation(connection, table))[0].oid;
      (isPartial(entry) ? partial : whole).push(oid);
      byOid.set(oid, entry);
    } catch (error) {
      if (!hasCode(error, "QUERY_INVALID", "PERMISSION_DENIED")) throw error;
      // If it was renamed, it must not arrive a second time under its new name.
      lost.push(...originOids(state?.tables[name]));
    }
  }
  return { whole, partial, lost, byOid };
}

function originOids(saved: TableState | undefined): number[] {
  const { origin, relations = [] } = saved?.analysis ?? {};
  return relations.filter((each) => origin && readable(each) === readable(origin)).map(({ oid }) => oid);
}

/**
 * A query that takes a table's name stands for that table: it may be there to hide a column, so the table must not
 * arrive whole under another name. Of several tables of that name, it stands for the one in the first schema, and
 * for all those of a union. Under a pattern, `schema_table` is a table's name too.
 */
function isReplacedByQuery(config: Config, table: ListedTable, listed: ListedTable[]): boolean {
  const { tables, schemas } = config;
  const isTaken = (wanted: string): boolean =>
    tables.some(({ name, query }) => query !== undefined && name === folderName(wanted));
  if (unionOf(config, table)) return isTaken(table.name);
  if (isMatched(config, table) && isTaken(`${table.schema}_${table.name}`)) return true;
  if (!isTaken(table.name)) return false;
  return table === listed.find((other) => other.name === table.name && other.standalone && isSelected(schemas, other));
}

/** A schema that the lake has tables of was dropped. Any other that is missing is a mistake in the name or the URL. */
async function assertSchemasExist(
  connection: Connection,
  config: Config,
  listed: ListedTable[],
  state: State | undefined,
): Promise<void> {
  const origins = Object.values(state?.tables ?? {}).flatMap(({ analysis }): { schema: string }[] =>
    analysis.origin ? [analysis.origin] : (analysis.union?.tenants ?? []),
  );
  const seen = new Set([...listed, ...origins].map(({ schema }) => schema));
  const empty = config.schemas.flatMap((entry) => (isPattern(entry) || seen.has(entry.name) ? [] : entry.name));
  const [missing] = empty.length > 0 ? await missingSchemas(connection, empty) : [];
  if (missing === undefined) return;
  throw new Pg2DeltaError("NOT_FOUND", `the schema ${missing} does not exist in ${connection.label}`, {
    remedy: `Check the database's name in the URL. Its schemas are ${listSome(await userSchemas(connection), 20)}.`,
  });
}
