/**
 * The configuration leaves data out by the name of its table, but a migration can rename, move, detach or copy that
 * table. This follows it, so that discovery does not take it for a new one.
 */
import type { Config } from "../config/schema.js";
import { entryFor, isSelected } from "../config/schemas.js";
import type { TableConfig } from "../config/tables.js";
import { type ListedTable, listRelations } from "../postgres/catalog/tables.js";
import type { Connection } from "../postgres/connection.js";
import { type QualifiedName, readable } from "../postgres/sql.js";
import type { Withheld } from "../state/scope.js";
import { type Found, hasNoFile } from "./configured.js";
import { folderName } from "./mirrors.js";

/** Whether the entry may show less than its source has. */
export function isPartial({ query, columns, exclude, where }: TableConfig): boolean {
  return [query, columns, exclude, where].some((setting) => setting !== undefined);
}

/** What discovery has found so far. Tables outside `listed` go by their oids. */
interface Survey {
  listed: ListedTable[];
  /** Those that it would mirror. */
  candidates: ListedTable[];
  isKnown(table: ListedTable): boolean;
  /** The tables that an entry stands for, by whether it shows all of them. */
  partial: number[];
  whole: number[];
  /** The tenants' tables of the unions that show less than those have, each with its union. */
  partialTenants: Map<number, TableConfig>;
  /** The entries that name a table, by its oid. */
  entries: Map<number, TableConfig>;
  /** More tables to look up. */
  others: number[];
}

/** The records to remember, why each of the candidates that is withheld is so, and all the tables that it looked at. */
export async function findWithheld(
  connection: Connection,
  config: Config,
  found: Found,
  { listed, candidates, isKnown, partial, whole, partialTenants, entries, others }: Survey,
): Promise<{ records: Withheld[]; reasons: Map<number, string>; tables: Map<number, ListedTable> }> {
  const { schemas } = config;
  const excluded = listed.filter(
    (table) => table.standalone && entryFor(schemas, table.schema) && !isSelected(schemas, table),
  );
  const earlier = remembered(config, found).filter(({ cause }) => cause !== "unknown" || hasNoFile(config));
  const tables = new Map(listed.map((table) => [table.oid, table]));
  // They may have moved to any schema, and so may their partitions.
  const sought = [
    ...partial,
    ...partialTenants.keys(),
    ...[...excluded, ...earlier].map(({ oid }) => oid),
    ...[...whole, ...others].filter((oid) => !tables.has(oid)),
  ];
  if (sought.length > 0) for (const table of await listRelations(connection, [], sought)) tables.set(table.oid, table);

  const named = new Set(candidates.filter(isKnown).map(({ oid }) => oid));
  const roots = [
    ...partial.flatMap((oid) => tables.get(oid) ?? []).map((table) => withheld(table, "entry")),
    ...excluded.map((table) => withheld(table, "exclude")),
  ].filter(({ oid }) => !whole.includes(oid));
  const tenants = candidates.filter(({ oid }) => partialTenants.has(oid)).map((table) => withheld(table, "union"));
  const fresh = candidates.filter((table) => !isKnown(table));
  // Tenants have thousands of tables, and few shapes.
  const originals = new Map<string, Withheld | undefined>();
  const copies = fresh.flatMap((table) => {
    const shape = JSON.stringify([table.name, table.columns]);
    const isOriginal = ({ oid }: Withheld): boolean =>
      looksLikeCopy(table, tables.get(oid) as ListedTable, entries.get(oid) ?? partialTenants.get(oid));
    if (!originals.has(shape)) originals.set(shape, roots.find(isOriginal) ?? tenants.find(isOriginal));
    const root = originals.get(shape);
    return root ? [{ ...root, oid: table.oid, seenAs: readable(table) }] : [];
  });
  const { chosenBy = found.state ? undefined : "flags" } = found.scope ?? {};
  const doubtful = hasNoFile(config) && chosenBy !== "flags" ? fresh.map((table) => withheld(table, "unknown")) : [];
  const { present, absent } = follow(config, tables, {
    roots,
    tenants,
    earlier: [...earlier.filter(({ cause, oid }) => cause !== "unknown" || !named.has(oid)), ...copies, ...doubtful],
    wanted: new Set(whole),
  });

  // Reading a parent reads its children too.
  const causes = new Map(present);
  for (const root of [...roots, ...tenants])
    for (const oid of tables.get(root.oid)?.ancestors ?? []) if (!causes.has(oid)) causes.set(oid, root);
  const reasons = new Map<number, string>();
  for (const table of candidates) {
    const record = causes.get(table.oid);
    if (record && !isOwnUnion(record, table, partialTenants)) reasons.set(table.oid, reasonFor(table, record, tables));
  }
  return { records: [...present.values(), ...absent], reasons, tables };
}

/** Whether the record says no more than that the table's own union leaves something out. */
function isOwnUnion({ cause, of }: Withheld, { oid, name }: ListedTable, tenants: Pick<Set<number>, "has">): boolean {
  return cause === "union" && of.name === name && tenants.has(oid);
}

function withheld({ oid, schema, name }: QualifiedName & { oid: number }, cause: Withheld["cause"]): Withheld {
  return { oid, seenAs: readable({ schema, name }), of: { schema, name }, cause };
}

/** What earlier runs withheld, and what the partial entries read when last synced. Another database's oids become 0. */
function remembered(config: Config, { source, state, scope }: Found): Withheld[] {
  const from = (theirs: string | undefined, records: Withheld[]): Withheld[] =>
    theirs === source ? records : records.map((record) => ({ ...record, oid: 0 }));
  const read = config.tables.filter(isPartial).flatMap(({ name }) => {
    const { origin, relations = [], lock = [] } = state?.tables[name]?.analysis ?? {};
    const named = new Set(lock.map((table) => readable(table)));
    const isHidden = (table: QualifiedName): boolean =>
      (origin ? readable(origin) === readable(table) : folderName(table.name) === name) ||
      !isSelected(config.schemas, table);
    // With no view in between, a table that the query reads without naming it is a partition or a child.
    const parents = relations.some(({ kind }) => kind === "v") ? [] : relations.filter((it) => named.has(readable(it)));
    const parent = parents.length === 1 ? parents[0] : parents.find((it) => it.kind === "p" && isHidden(it));
    return relations.flatMap((table) => {
      const root = named.has(readable(table)) ? table : (parent ?? table);
      return isHidden(root) ? [{ ...withheld(root, "entry"), oid: table.oid, seenAs: readable(table) }] : [];
    });
  });
  return [...from(scope?.source, scope?.withheld ?? []), ...from(state?.source, read)];
}

/**
 * The records as they stand in the catalog now. `roots` are the tables that the configuration itself withholds, and
 * `wanted` those that an entry asks for whole. `tenants` are kept for their union, unless a record keeps them from that too.
 */
function follow(
  { schemas }: Config,
  tables: Map<number, ListedTable>,
  { roots, tenants, earlier, wanted }: Record<"roots" | "tenants" | "earlier", Withheld[]> & { wanted: Set<number> },
): { present: Map<number, Withheld>; absent: Withheld[] } {
  const byName = new Map(Array.from(tables.values(), (table) => [readable(table), table]));
  const present = new Map<number, Withheld>();
  const add = (table: ListedTable, { of, cause }: Withheld, astray?: true): void => {
    if (!present.has(table.oid) && !wanted.has(table.oid))
      present.set(table.oid, { oid: table.oid, seenAs: readable(table), of, cause, astray });
  };
  const addDescendants = (): void => {
    for (const table of tables.values()) {
      const record = table.ancestors.map((oid) => present.get(oid)).find((it) => it && it.cause !== "unknown");
      if (record) add(table, record);
    }
  };
  for (const root of roots) if (tables.has(root.oid)) add(tables.get(root.oid) as ListedTable, root);
  addDescendants();

  const absent = new Map<string, Withheld>();
  const united = new Set(tenants.map(({ oid }) => oid));
  for (const record of earlier) {
    if (record.cause === "exclude" && isSelected(schemas, record.of)) continue;
    const table = tables.get(record.oid) ?? byName.get(record.seenAs);
    if (!table) {
      if (record.astray) absent.set(record.seenAs, { ...record, oid: 0 });
      continue;
    }
    // Under its old name, or its old parent, it is for the configuration to decide.
    const family = [table, ...table.ancestors.flatMap((oid) => tables.get(oid) ?? [])];
    if (family.some((it) => isOwnUnion(record, it, united))) continue;
    if (record.cause === "unknown" || !family.some((it) => readable(it) === readable(record.of)))
      add(table, record, table.standalone || undefined);
  }
  for (const tenant of tenants) add(tables.get(tenant.oid) as ListedTable, tenant);
  addDescendants();
  return { present, absent: [...absent.values()] };
}

/**
 * A copy has an oid of its own, as has a partition that came and went between two runs. It is known by having just the
 * columns of the original and, unless that is partitioned, the original's name in its own. One that has a column which
 * the `entry` leaves out may also have the very name, in another schema, and more columns or fewer.
 */
function looksLikeCopy(table: ListedTable, original: ListedTable, entry: TableConfig | undefined): boolean {
  const isNamesake = wordsOf(table.name).includes(wordsOf(original.name));
  const shared = table.columns.filter((column) => original.columns.includes(column));
  const isWhole = [table, original].map(({ columns }) => columns.length === shared.length);
  const isLeftOut = (column: string): boolean =>
    entry?.exclude?.includes(column) ?? entry?.columns?.includes(column) === false;
  if (isNamesake && isWhole.includes(true) && shared.some(isLeftOut)) return true;
  return table.name !== original.name && (original.partitioned || isNamesake) && !isWhole.includes(false);
}

/** `UsersBackup2` is ` users backup 2 `. */
function wordsOf(name: string): string {
  return ` ${name.match(/\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|\p{L}+|\d+/gu)?.join(" ") ?? name} `.toLowerCase();
}

function reasonFor(table: ListedTable, { of, cause }: Withheld, tables: Map<number, ListedTable>): string {
  const name = readable(table);
  if (cause === "unknown")
    return `${name} is not mirrored: a file may have left it out of this lake. To mirror it, run once with --table ${name}`;
  const inherited = table.ancestors.flatMap((oid) => tables.get(oid)?.columns ?? []);
  const own = inherited.length > 0 ? table.columns.filter((column) => !inherited.includes(column)) : [];
  return (
    `${name} is not mirrored${own.length > 0 ? `, nor are its own columns (${own.join(", ")})` : ""}: ` +
    `it may hold data of ${readable(of)} that the configuration leaves out. Give it an entry, or exclude it`
  );
}
