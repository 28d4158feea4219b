/** Finds the tables of `schemas`, at the start of each run. */
import { discoveredTable } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { isSelected } from "../config/schemas.js";
import type { TableConfig } from "../config/tables.js";
import { hasCode, Pg2DeltaError } from "../errors.js";
import { findRelation } from "../postgres/catalog/relations.js";
import {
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
import { folderName, knownMirrors, lakeNames, type Mirror, namesInLake } from "./mirrors.js";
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
  const schemas = [
    ...config.schemas.map(({ name }) => name),
    ...[...known.values()].map(({ origin }) => origin.schema),
  ];
  const listed = await listRelations(connection, [...new Set(schemas)]);
  await assertSchemasExist(connection, config, listed, state);

  const entries = await sourcesOfEntries(connection, config, listed, state);
  const sources = new Set([...entries.whole, ...entries.partial, ...entries.lost]);
  const unlisted = listed.filter(({ oid }) => !sources.has(oid));
  const isKnown = (table: ListedTable): boolean => known.has(readable(table));
  const selected = unlisted.filter(
    (table) => isKnown(table) || (table.standalone && isSelected(config.schemas, table)),
  );
  const replaced = selected.filter((table) => !isKnown(table) && isReplacedByQuery(config, table, listed));
  const candidates = selected.filter((table) => !replaced.includes(table));
  const present = new Set(listed.map((table) => readable(table)));
  const missing = [...known].flatMap(([table, mirror]) => (present.has(table) ? [] : [mirror]));
  const oidsOf = ({ saved }: Mirror): number[] => (state?.source === found.source ? originOids(saved) : []);

  const { tables, records, reasons } = await findWithheld(connection, config, found, {
    listed,
    candidates,
    isKnown,
    partial: [...entries.partial, ...replaced.map(({ oid }) => oid)],
    whole: entries.whole,
    entries: entries.byOid,
    others: [...entries.lost, ...missing.flatMap(oidsOf)],
  });
  const allowed = candidates.filter(({ oid }) => !reasons.has(oid));
  const among = (oids: Iterable<number>): Map<number, ListedTable> =>
    new Map([...oids].filter((oid) => tables.has(oid)).map((oid) => [oid, tables.get(oid) as ListedTable]));
  const read = among([...entries.whole, ...entries.lost, ...allowed.map(({ oid }) => oid)]);
  const mirrored = allowed.filter((table) => isKnown(table) || !isCoveredBy(table, read));
  const discovered = (await nameTables(config, mirrored, lake, state)).map((table) => settingsOf(config, table));

  const gone: Discovery["gone"] = missing.map((mirror) => {
    const now = tables.get(oidsOf(mirror)[0]);
    const table = readable(mirror.origin);
    return {
      ...mirror,
      stopped: now && `${table} is now ${readable(now)}`,
      warning: goneWarning({ ...mirror, table }),
    };
  });
  const warnings: string[] = [];
  const accountedFor = among([...sources, ...reasons.keys()]);
  for (const table of candidates) {
    const [reason, mirror] = [reasons.get(table.oid), known.get(readable(table))];
    if (reason && mirror) gone.push({ ...mirror, stopped: reason });
    if (reason && (mirror || !isCoveredBy(table, accountedFor))) warnings.push(reason);
  }
  // The state has them in the order in which their tasks happened to end.
  gone.sort((a, b) => (a.name < b.name ? -1 : 1));
  return { tables: [...config.tables, ...discovered], gone, withheld: records, warnings };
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
