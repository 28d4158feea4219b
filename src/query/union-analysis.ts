/** But for its filter, the catalog alone describes a union, in as many queries for one tenant as for thousands. */

import { safeColumnName } from "../columnar/names.js";
import type { TableConfig, TenantTable, UnionOf } from "../config/tables.js";
import { Pg2DeltaError } from "../errors.js";
import { type CatalogObjects, readFingerprints } from "../postgres/catalog/fingerprint.js";
import { readMeaning } from "../postgres/catalog/meaning.js";
import { type DescribedRelation, readRelations } from "../postgres/catalog/relations.js";
import { readTableParts, type TableParts } from "../postgres/catalog/tenants.js";
import { readsTimeZone } from "../postgres/catalog/time-zone.js";
import type { Connection } from "../postgres/connection.js";
import { readInShortTries } from "../postgres/locks.js";
import { qualified, readable } from "../postgres/sql.js";
import { mapTypes, type TypeMapping } from "../postgres/types.js";
import { listSome } from "../units.js";
import { unknownName } from "../unknown-name.js";
import { type Analysis, watermarkIndex } from "./analysis.js";
import { namingValues, undecodedRelations, unfollowedInputs } from "./blind-spots.js";
import { sourceChanged } from "./catalog-changes.js";
import { columnIndex, type QueryColumn } from "./columns.js";
import { definitionDigest } from "./definition-digest.js";
import type { Rule } from "./follow.js";
import { withEqualities } from "./key-sql.js";
import { namedColumns } from "./named-columns.js";
import { analyseFilter } from "./union-filter.js";

const TEXT: TypeMapping = {
  source: { schema: "pg_catalog", name: "text" },
  modifiers: [],
  label: "text",
  type: { kind: "string" },
  conversion: "none",
  exact: true,
};

interface DescribedTenant extends TableParts {
  schema: string;
  table: DescribedRelation;
  key: string[];
}

/** As `analyse`. The columns that `before` has keep their order, whichever tenants come and go. */
export function analyseUnion(
  connection: Connection,
  config: TableConfig,
  union: UnionOf,
  before: Analysis | undefined,
): Promise<Analysis> {
  return readInShortTries(connection, () => describeUnion(connection, config, union, before));
}

async function describeUnion(
  connection: Connection,
  config: TableConfig,
  union: UnionOf,
  before: Analysis | undefined,
): Promise<Analysis> {
  const given = (config.tenants ?? []).toSorted((a, b) => Buffer.compare(Buffer.from(a.schema), Buffer.from(b.schema)));
  const oids = given.map(({ oid }) => oid);
  const found = await readRelations(connection, oids);
  const tenants = describeTenants(union, given, found, await readTableParts(connection, oids));
  if (tenants.length > 0) assertColumnsExist(config, union, tenants);
  const earlier = before?.union ? before.columns.slice(1).filter(({ name }) => isShown(config, name)) : [];
  const earlierKey = before?.union ? before.key.slice(1).map((index) => before.columns[index].name) : [];

  // When the last tenant has gone, an empty table stays.
  const keyNames = tenants.length > 0 ? commonKey(union, tenants, earlierKey) : earlierKey;
  const merged =
    tenants.length > 0
      ? await mergeColumns(connection, config, union, tenants, keyNames, earlier)
      : earlier.map((column) => ({ column: isBuiltIn(column) ? column : asText(column), isPrinted: false }));
  const columns = await withEqualities(connection, [
    { ...TEXT, name: union.column, lakeName: safeColumnName(union.column) },
    ...merged.map(({ column }) => column),
  ]);
  const key = keyNames.length > 0 ? [0, ...keyNames.map((name) => columnIndex(columns, "the key", name))] : [];

  const relations = found.map(({ key: _key, types: _types, numbers: _numbers, ...relation }) => relation);
  const { tree, dependencies } = await analyseFilter(connection, config, tenants);
  const { functions } = dependencies;
  // A type that only the filter names concerns every tenant.
  const ownTypes = new Set(tenants.flatMap(({ types }) => types));
  const filterTypes = dependencies.objects.types.filter((oid) => !ownTypes.has(oid));
  const filterComposites = filterTypes.length > 0 ? dependencies.composites : [];
  for (const tenant of tenants) {
    tenant.types.push(...filterTypes);
    tenant.composites.push(...filterComposites);
  }
  const [tables, types] = [relations.map(({ oid }) => oid), [...new Set(tenants.flatMap((it) => it.types))]];
  const templates = [...new Set(tenants.flatMap(({ composites }) => composites))];
  const objects: CatalogObjects = {
    ...dependencies.objects,
    meaning: await readMeaning(connection, { tree, functions, relations: tables, types, templates }),
    relations: [...new Set([...tables, ...templates])],
    types,
    relationNames: [],
    ...(tenants.some(({ money }) => money) && { money: true }),
  };
  const [fingerprint] = await readFingerprints(connection, [objects]);
  const printedTypes = merged.flatMap(({ isPrinted, column }) =>
    isPrinted || column.conversion === "print" ? column : [],
  );
  const sources = tenants.flatMap(({ table }) =>
    table.types.filter((_, place) => printedTypes.some(({ name }) => name === table.columns[place])),
  );
  const rule: Rule = { table: readable(union.table), relations: [], columns: [], own: true };
  return {
    definition: definitionDigest(config),
    objects,
    fingerprint,
    timeZone: connection.timeZone,
    readsTimeZone:
      functions.hasBody || (await readsTimeZone(connection, tree.nodes, distinctBy(sources, qualified))) || undefined,
    union: {
      table: union.table,
      tenants: tenants.map(({ schema, oid, table, descendants, types, composites }) => ({
        schema,
        relations: [oid, ...descendants],
        ...(types.length > 0 && { types, composites }),
        ...(config.exclude && { numbers: table.numbers }),
      })),
      printed: merged.flatMap(({ isPrinted, column }) => (isPrinted ? column.name : [])),
    },
    columns,
    shown: columns.map(({ name }) => {
      const table = tenants.find((it) => it.table.columns.includes(name))?.table;
      return table ? [table.oid, table.numbers[table.columns.indexOf(name)]] : null;
    }),
    key,
    partitionBy: (config.partition_by ?? []).map((name) => columnIndex(columns, "partition_by", name)),
    watermark: config.watermark === undefined ? undefined : watermarkIndex(columns, config.watermark),
    relations,
    namedColumns: namedColumns(config, tree, dependencies),
    // Each tenant is locked only while it is read.
    lock: [],
    rules: key.length > 0 ? [{ ...rule, relations: tables, columns: keyNames }, rule] : [rule],
    untraced: [],
    blindSpots: [
      ...unfollowedInputs(config, tree, dependencies),
      ...namingValues(columns, tree),
      ...undecodedRelations(relations, fingerprint),
    ],
    warnings: [],
  };
}

function describeTenants(
  union: UnionOf,
  given: TenantTable[],
  relations: DescribedRelation[],
  parts: TableParts[],
): DescribedTenant[] {
  const tables = new Map(relations.map((relation) => [relation.oid, relation]));
  const partsOf = new Map(parts.map((it) => [it.oid, it]));
  return given.map(({ schema, oid, key }) => {
    const table = tables.get(oid);
    if (table?.schema !== schema || table.name !== union.table)
      throw sourceChanged(`${readable({ schema, name: union.table })} was dropped or renamed`);
    return { ...(partsOf.get(oid) as TableParts), schema, table, key: table.key.length > 0 ? table.key : (key ?? []) };
  });
}

function isShown({ columns, exclude, union }: TableConfig, name: string): boolean {
  // In `columns`, that name is the union's own.
  return columns ? columns.includes(name) && name !== union?.column : !exclude?.includes(name);
}

function assertColumnsExist(config: TableConfig, union: UnionOf, tenants: DescribedTenant[]): void {
  const known = new Set(tenants.flatMap(({ table }) => table.columns));
  const named = config.columns?.filter((name) => name !== union.column) ?? config.exclude;
  const unknown = named?.find((name) => !known.has(name));
  if (unknown !== undefined)
    throw unknownName("CONFIG_INVALID", `the tenants' ${readable(union.table)}`, "column", unknown, [...known]);
}

function commonKey(union: UnionOf, tenants: DescribedTenant[], earlier: string[]): string[] {
  const idOf = (key: string[]): string => JSON.stringify(key.toSorted());
  const variants = tenants.map(({ schema, key }) => ({
    schema,
    id: idOf(key),
    label: key.length > 0 ? `(${key.join(", ")})` : "none",
  }));
  assertAlike(union, "its key", variants);
  return idOf(earlier) === variants[0].id ? earlier : tenants[0].key;
}

/** Every column that any tenant has, and that the entry does not leave out. */
async function mergeColumns(
  connection: Connection,
  config: TableConfig,
  union: UnionOf,
  tenants: DescribedTenant[],
  keyNames: string[],
  earlier: QueryColumn[],
): Promise<{ column: QueryColumn; isPrinted: boolean }[]> {
  const idOf = (column: TableParts["columns"][number]): string => JSON.stringify(column);
  const distinct = distinctBy(
    tenants.flatMap(({ columns }) => columns.filter(({ name }) => isShown(config, name))),
    idOf,
  );
  const mappings = await mapTypes(connection, distinct, {
    timestampNtz: config.timestamp_ntz,
    numeric: config.numeric === "string" ? undefined : config.numeric,
    key: distinct.flatMap(({ name }, place) => (keyNames.includes(name) ? place : [])),
  });
  const mappingOf = new Map(distinct.map((column, place) => [idOf(column), mappings[place]]));
  const order = config.columns ?? earlier.map(({ name }) => name);
  const byName = new Map(order.map((name): [string, { schema: string; mapping: TypeMapping }[]] => [name, []]));
  for (const { schema, columns } of tenants) {
    for (const column of columns.filter(({ name }) => isShown(config, name))) {
      if (!byName.has(column.name)) byName.set(column.name, []);
      byName.get(column.name)?.push({ schema, mapping: mappingOf.get(idOf(column)) as TypeMapping });
    }
  }

  const mayBeInexact = tenants.some(({ nondeterministicCollation }) => nondeterministicCollation);
  return [...byName].flatMap(([name, found]) => {
    if (found.length === 0) return [];
    if (safeColumnName(name).toLowerCase() === safeColumnName(union.column).toLowerCase()) {
      const schemas = listSome(found.map(({ schema }) => schema));
      throw new Pg2DeltaError("CONFIG_INVALID", `the column ${name} of ${schemas} has the name of the union's own`, {
        remedy: `Choose another name than ${union.column} for \`union\`, or leave the column out, with tables.${config.name}.exclude.`,
      });
    }
    const variants = found.map(({ schema, mapping }) => ({ schema, id: kindOf(mapping), label: mapping.label }));
    assertAlike(union, `the column ${name}`, variants);
    const first = { ...found[0].mapping, name, lakeName: safeColumnName(name) };
    const isShared = found.every(({ mapping }) => qualified(mapping.source) === qualified(first.source));
    const column = isShared ? first : asText(first);
    const exact = column.exact && !(mayBeInexact && column.type.kind === "string");
    return { column: { ...column, exact }, isPrinted: !isShared && !isBuiltIn(first) };
  });
}

/** Types of one kind give their values alike. A user's type goes by its name, whichever schema it is in. */
function kindOf(mapping: TypeMapping): string {
  const { source, type, modifiers } = mapping;
  return JSON.stringify([isBuiltIn(mapping), source.name.replace(/^(_?)varchar$/, "$1text"), type, modifiers]);
}

function isBuiltIn({ source }: TypeMapping): boolean {
  return source.schema === "pg_catalog";
}

function asText({ name, lakeName, label, type, exact }: QueryColumn): QueryColumn {
  const source = { ...TEXT.source, name: type.kind === "array" ? "_text" : "text" };
  return { ...TEXT, source, name, lakeName, label, type, exact };
}

function assertAlike(union: UnionOf, what: string, variants: { schema: string; id: string; label: string }[]): void {
  const groups = distinctBy(variants, ({ id }) => id);
  if (groups.length === 1) return;
  const described = groups.map(({ id, label }) => {
    const schemas = variants.flatMap((it) => (it.id === id ? it.schema : []));
    return `${label} in ${listSome(schemas, 5)}`;
  });
  throw new Pg2DeltaError("QUERY_INVALID", `${what} differs between tenants: ${described.join("; ")}`, {
    remedy: `Make it the same in all of them, and the table goes on. Or leave a tenant out, as with \`exclude: [${variants.findLast(({ id }) => id === groups[1].id)?.schema}.${union.table}]\`.`,
  });
}

/** The first of each. */
function distinctBy<Item>(items: Item[], idOf: (item: Item) => string): Item[] {
  const first = new Map<string, Item>();
  for (const item of items) if (!first.has(idOf(item))) first.set(idOf(item), item);
  return [...first.values()];
}
