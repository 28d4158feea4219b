/** Finds the tables of `schemas`, at the start of each run. */
import { discoveredTable } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { isSelected } from "../config/schemas.js";
import type { TableConfig } from "../config/tables.js";
import { hasCode, Pg2DeltaError } from "../errors.js";
import { findRelation } from "../postgres/catalog/relations.js";
import {
  type ListedTable,
  listRelations,
  missingSchemas,
  userSchemas,
  withoutInherited,
} from "../postgres/catalog/tables.js";
import type { Connection } from "../postgres/connection.js";
import { readable } from "../postgres/sql.js";
import type { Storage } from "../storage/storage.js";
import { listSome } from "../units.js";
import { folderName, knownMirrors, lakeNames, type Mirror, namesInLake } from "./mirrors.js";
import type { State, TableState } from "./state.js";

export interface Discovery {
  /** The entries, and then the discovered tables. */
  tables: TableConfig[];
  /** The lake tables whose source table is no longer there. */
  gone: Mirror[];
}

/** A table with its name in the lake, and the unique index that stands in for its primary key. */
export interface NamedTable extends ListedTable {
  lakeName: string;
  uniqueIndex?: { name: string; columns: string[] };
}

/** `state` may be that of another database: the names in it still hold. */
export async function discoverTables(
  connection: Connection,
  config: Config,
  lake: Storage,
  state: State | undefined,
): Promise<Discovery> {
  const known = knownMirrors(config, state);
  const schemas = [
    ...config.schemas.map(({ name }) => name),
    ...[...known.values()].map(({ origin }) => origin.schema),
  ];
  const listed = await listRelations(connection, [...new Set(schemas)]);
  await assertSchemasExist(connection, config, listed, state);

  const entries = await sourcesOfEntries(connection, config, listed, state);
  const unlisted = listed.filter(({ oid }) => !entries.includes(oid));
  const kept = unlisted.filter((table) => known.has(readable(table)));
  const candidates = unlisted.filter(
    (table) => !known.has(readable(table)) && table.standalone && isSelected(config.schemas, table),
  );
  const fresh = withoutInherited(candidates, [...entries, ...kept.map(({ oid }) => oid)]);
  const added = fresh.filter((table) => !isReplacedByQuery(config, table, listed));

  const mirrored = new Set([...kept, ...added]);
  const inOrder = listed.filter((table) => mirrored.has(table));
  const discovered = (await nameTables(config, inOrder, lake, state)).map((table) => settingsOf(config, table));
  const present = new Set(listed.map((table) => readable(table)));
  const gone = [...known].flatMap(([table, mirror]) => (present.has(table) ? [] : [mirror]));
  // The state has them in the order in which their tasks happened to end.
  return { tables: [...config.tables, ...discovered], gone: gone.sort((a, b) => (a.name < b.name ? -1 : 1)) };
}

/** A table that the lake mirrors already keeps its name and its key. */
export async function nameTables(
  config: Config,
  tables: ListedTable[],
  lake: Storage | undefined,
  state: State | undefined,
): Promise<NamedTable[]> {
  const known = knownMirrors({ ...config, resume: true }, state);
  const taken = [...config.tables.map(({ name }) => name), ...Object.keys(state?.tables ?? {})];
  const added = tables.filter((table) => !known.has(readable(table)));
  const given = lake ? await namesInLake(lake, added, taken) : new Map<string, string>();
  for (const [table, { name }] of known) given.set(table, name);
  const names = lakeNames(tables, given, taken);
  return tables.map((table) => ({
    ...table,
    lakeName: names.get(readable(table)) as string,
    uniqueIndex: uniqueKey(table, known.get(readable(table))?.saved),
  }));
}

export function settingsOf(config: Config, table: NamedTable): TableConfig {
  return discoveredTable(config, table.lakeName, readable(table), table.uniqueIndex?.columns);
}

/** The unique index that is the key of a table with no primary key. A lake table keeps the key that it has, or none. */
function uniqueKey({ uniqueIndexes }: ListedTable, saved: TableState | undefined): NamedTable["uniqueIndex"] {
  const key = saved?.analysis.key.map((index) => saved.analysis.columns[index].name);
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

/** The oids of the tables that have an entry. One that cannot be resolved fails later, on its own. */
async function sourcesOfEntries(
  connection: Connection,
  config: Config,
  listed: ListedTable[],
  state: State | undefined,
): Promise<number[]> {
  const byName = new Map(listed.map((table) => [readable(table), table.oid]));
  const oids: number[] = [];
  for (const { name, table } of config.tables) {
    if (table === undefined) continue;
    try {
      oids.push(byName.get(table) ?? (await findRelation(connection, table))[0].oid);
    } catch (error) {
      if (!hasCode(error, "QUERY_INVALID", "PERMISSION_DENIED")) throw error;
      // If it was renamed, it must not arrive under its new name with the columns that the entry leaves out.
      const { origin, relations = [] } = state?.tables[name]?.analysis ?? {};
      oids.push(...relations.filter((each) => origin && readable(each) === readable(origin)).map(({ oid }) => oid));
    }
  }
  return oids;
}

/**
 * A query that takes a table's name stands for that table: it may be there to hide a column, so the table must not
 * arrive whole under another name. Of several tables of that name, it stands for the one in the first schema.
 */
function isReplacedByQuery({ tables, schemas }: Config, table: ListedTable, listed: ListedTable[]): boolean {
  if (!tables.some(({ name, query }) => query !== undefined && name === folderName(table.name))) return false;
  return table === listed.find((other) => other.name === table.name && other.standalone && isSelected(schemas, other));
}

/** A schema that the lake has tables of was dropped. Any other that is missing is a mistake in the name or the URL. */
async function assertSchemasExist(
  connection: Connection,
  config: Config,
  listed: ListedTable[],
  state: State | undefined,
): Promise<void> {
  const origins = Object.values(state?.tables ?? {}).flatMap(({ analysis }) => analysis.origin ?? []);
  const seen = new Set([...listed, ...origins].map(({ schema }) => schema));
  const empty = config.schemas.map(({ name }) => name).filter((name) => !seen.has(name));
  const [missing] = empty.length > 0 ? await missingSchemas(connection, empty) : [];
  if (missing === undefined) return;
  throw new Pg2DeltaError("NOT_FOUND", `the schema ${missing} does not exist in ${connection.label}`, {
    remedy: `Check the database's name in the URL. Its schemas are ${listSome(await userSchemas(connection), 20)}.`,
  });
}
