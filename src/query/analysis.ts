/**
 * query/ knows what a table's SQL means: its columns, what it reads, how changes to that lead to its keys, and how to
 * fetch its rows. It knows no lake. An analysis is what Postgres says of one query; the state stores it as it is.
 * https://www.postgresql.org/docs/current/querytree.html
 */

import { safeColumnName } from "../columnar/names.js";
import type { TableConfig } from "../config/tables.js";
import { Pg2DeltaError } from "../errors.js";
import { readDependencies } from "../postgres/catalog/dependencies.js";
import { type CatalogObjects, type Fingerprint, readFingerprints } from "../postgres/catalog/fingerprint.js";
import { FIRST_USER_OID } from "../postgres/catalog/oids.js";
import { type QueryTree, readQueryTree } from "../postgres/catalog/query-tree.js";
import { type DescribedRelation, findRelation, type Relation, tryLocks } from "../postgres/catalog/relations.js";
import { readsTimeZone } from "../postgres/catalog/time-zone.js";
import type { Connection } from "../postgres/connection.js";
import { readInShortTries } from "../postgres/locks.js";
import type { QualifiedName } from "../postgres/sql.js";
import { mapTypes } from "../postgres/types.js";
import { findAppends } from "./appends.js";
import { namingValues, undecodedRelations, unfollowedInputs, unlockedRelations } from "./blind-spots.js";
import type { MovingFilter } from "./clock.js";
import { columnIndex, type QueryColumn } from "./columns.js";
import { definitionDigest } from "./definition-digest.js";
import type { Rule } from "./follow.js";
import type { Appends } from "./inserted-sql.js";
import { withEqualities } from "./key-sql.js";
import { findMovingFilter } from "./moving-filter.js";
import { namedColumns } from "./named-columns.js";
import { originsOf } from "./origins.js";
import { keyOfPartitions, type Partitioning, partitioningOf } from "./partitioning.js";
import type { Reason } from "./reason.js";
import { type OrderDependence, orderDependence } from "./row-order.js";
import { findRules, type TableSlice, type Untraced } from "./rules.js";
import { type Origin, originOf, selectOf } from "./select.js";
import { pruneUnused } from "./tree/liveness.js";
import type { Union } from "./union.js";

export interface SourceRelation extends Relation {
  columns: string[];
}

export interface Analysis extends OrderDependence {
  /** The `definitionDigest` that it was made for. */
  definition: string;
  /** The catalog that it was made from. */
  objects: CatalogObjects;
  fingerprint: Fingerprint;
  /** An earlier release made it, so it is made again. */
  outdated?: true;
  /** The session's. */
  timeZone: string;
  /** Whether its rows, or the keys of its link indexes, may differ in another zone. */
  readsTimeZone?: true;

  origin?: Origin;
  union?: Union;
  columns: QueryColumn[];
  /** For each column of a `query:`, the source column that it shows unchanged, if any. Comments come from there. */
  shown?: ([relation: number, column: number] | null)[];
  /** Indexes into `columns`. */
  key: number[];
  partitionBy: number[];
  watermark?: number;
  /** Whether it groups, ranks or limits rows anywhere, so that a list of keys may not reach its tables. */
  combinesRows?: true;

  /** Every table, partition and view that the query reads. */
  relations: SourceRelation[];
  /** The source columns that its SQL may use, beside those of `origin`. Undefined if it may use any. */
  namedColumns?: string[];
  partitioning?: Partitioning;
  moving?: MovingFilter;
  /** Those to lock; the locks reach the others. */
  lock: QualifiedName[];
  rules: Rule[];
  untraced: Untraced[];
  /** If it has no key, and its table's inserts can be appended. */
  appends?: Appends;
  /** Undefined for a plain mirror, and for a table that is not fetched by key. */
  slices?: TableSlice[];
  /** While there is any, every run reconciles. */
  blindSpots: Reason[];
  warnings: string[];
}

/** Whether the lake table must stay without a key. It is asked only if partitions offer one. */
type StaysKeyless = () => Promise<boolean>;

/** Call it outside a transaction. It reads no rows. */
export async function analyse(
  connection: Connection,
  config: TableConfig,
  role: string,
  staysKeyless: StaysKeyless,
): Promise<Analysis> {
  // The snapshot comes before the query is parsed: DDL in between then shows as a fingerprint that is out of date.
  const { roots, ...analysis } = await readInShortTries(connection, () => describe(connection, config, staysKeyless));
  const { lockable, covered } = await tryLocks(connection, roots);
  return {
    ...analysis,
    lock: lockable.map(({ schema, name }) => ({ schema, name })),
    blindSpots: [...analysis.blindSpots, ...unlockedRelations(analysis.relations, covered, role)],
  };
}

type Description = Omit<Analysis, "lock"> & { roots: Relation[] };

/** Given the description of the `whole` query, it describes only what has a say in the result. */
async function describe(
  connection: Connection,
  config: TableConfig,
  staysKeyless: StaysKeyless,
  whole?: Description,
): Promise<Description> {
  // Looking the table up takes the snapshot too.
  if (!config.table) await connection.query("select");
  const family = config.table ? await findRelation(connection, config.table) : undefined;
  const origin = family && originOf(config, family[0]);
  const treeOf = (settings: TableConfig): Promise<QueryTree> =>
    readQueryTree(connection, selectOf(settings, origin), 0, whole && pruneUnused);
  const tree = await treeOf(config);
  const declared: number[] = [];
  for (const name of config.depends_on ?? []) declared.push((await findRelation(connection, name))[0].oid);
  const dependencies = await readDependencies(connection, tree, declared, family);
  // An unused column's function may be replaced by one that returns a set.
  if (whole) dependencies.objects.functionNames = whole.objects.functionNames;

  const keyNames = config.key ?? (family && origin ? await keyOf(connection, family, origin, staysKeyless) : []);
  const mappings = await mapTypes(connection, tree.columns, {
    timestampNtz: config.timestamp_ntz,
    numeric: config.numeric === "string" ? undefined : config.numeric,
    key: keyNames.map((name) => tree.columns.findIndex((it) => [it.name, safeColumnName(it.name)].includes(name))),
  });
  const described = tree.columns.map(({ name }, index): QueryColumn => {
    const mapping = mappings[index];
    const exact = mapping.exact && !(dependencies.nondeterministicCollation && mapping.type.kind === "string");
    return { ...mapping, exact, name, lakeName: safeColumnName(name) };
  });
  const columns = await withEqualities(connection, described);
  if (columns.length === 0)
    throw new Pg2DeltaError("QUERY_INVALID", "it has no columns", { remedy: "Select at least one." });
  const key = keyNames.map((name) => columnIndex(columns, config.key ? "key" : "the primary key", name));
  if (config.keep !== "current")
    for (const [index, origin] of originsOf(tree, key).entries()) if (origin) columns[index].origin = origin;

  const [fingerprint] = await readFingerprints(connection, [dependencies.objects]);
  const relations = dependencies.relations.map(
    ({ key: _key, types: _types, numbers: _numbers, ...relation }) => relation,
  );
  const unfollowed = [...unfollowedInputs(config, tree, dependencies)];
  const filtered = { connection, config, tree, dependencies, key, declared, treeOf };
  const moving = unfollowed.length > 0 ? await findMovingFilter(filtered) : undefined;
  const blindSpots = [
    ...(moving ? [] : unfollowed),
    ...namingValues(columns, tree),
    ...undecodedRelations(relations, fingerprint),
  ];
  const warnings: string[] = [];
  const { rules, untraced, slices } = await findRules({
    ...{ connection, config, tree, dependencies, columns, warnings },
    key: key.map((index) => columns[index]),
    keyIndexes: key,
    mirrored: family && origin && { family, columns: origin.columns },
    // A link index holds only the rows that pass the filters, and the clock changes which those are.
    linkable: config.link_index && blindSpots.length === 0 && !moving,
  });
  const linkKeys = rules.flatMap(({ link }) => link?.columns.slice(0, link.keyColumns) ?? []);
  // A link index prints a plain instant in UTC.
  const printed = [...columns, ...linkKeys].filter(
    (it) => it.conversion === "print" && it.source.name !== "timestamptz",
  );
  const inZone =
    moving !== undefined ||
    dependencies.functions.hasBody ||
    dependencies.indirect.length > 0 ||
    (await readsTimeZone(
      connection,
      tree.nodes,
      printed.map(({ source }) => source),
    ));
  const isAlone = tree.relations.length === 1 && dependencies.indirect.length === 0 && !tree.combinesRows;
  // Another rule may have a link index, which holds rows of the partitions too.
  const isMirror = isAlone && rules.length === Math.min(1, key.length) && rules.every((rule) => rule.own);
  const stored = columns.filter(({ name }) => origin?.columns.includes(name));
  const partitioning =
    family && isMirror && config.mode === "cdc"
      ? await partitioningOf(connection, family, { config, stored, key: keyNames })
      : undefined;
  const appends =
    family && origin && key.length === 0 && config.mode === "cdc"
      ? await findAppends({ connection, config, tree, dependencies, family, origin, moves: moving !== undefined })
      : undefined;
  const named = [...tree.relations, ...dependencies.indirect];
  const description: Description = {
    definition: definitionDigest(config),
    objects: dependencies.objects,
    fingerprint,
    timeZone: connection.timeZone,
    readsTimeZone: inZone || undefined,
    origin,
    columns,
    shown: origin
      ? undefined
      : tree.columns.map(({ tableID, columnID }) => (tableID > 0 && columnID > 0 ? [tableID, columnID] : null)),
    key,
    partitionBy: (config.partition_by ?? []).map((name) => columnIndex(columns, "partition_by", name)),
    watermark: config.watermark === undefined ? undefined : watermarkIndex(columns, config.watermark),
    combinesRows: tree.combinesRows || undefined,
    ...(await orderDependence(connection, tree)),
    relations,
    namedColumns: namedColumns(config, tree, dependencies),
    partitioning,
    moving,
    roots: relations.filter(({ oid }) => named.includes(oid) && oid >= FIRST_USER_OID),
    rules,
    untraced,
    appends,
    slices,
    blindSpots,
    warnings,
  };
  const isHindered = config.mode === "cdc" && blindSpots.length + untraced.length > 0;
  if (whole || !isHindered || !pruneUnused(tree.root)) return description;
  // What causes reconciles may lie in an unused column, as a view's `current_timestamp` often does.
  const used = await describe(connection, config, staysKeyless, description);
  return blindSpots.length > 0 || used.untraced.length < untraced.length ? used : description;
}

async function keyOf(
  connection: Connection,
  family: DescribedRelation[],
  origin: Origin,
  staysKeyless: StaysKeyless,
): Promise<string[]> {
  if (family[0].key.length > 0) return family[0].key;
  const key = await keyOfPartitions(connection, family);
  const isSelected = key.length > 0 && key.every((name) => origin.columns.includes(name));
  return isSelected && !(await staysKeyless()) ? key : [];
}

export function watermarkIndex(columns: QueryColumn[], name: string): number {
  const index = columnIndex(columns, "watermark", name);
  if (/^(date|timestamp)/.test(columns[index].type.kind)) return index;
  throw new Pg2DeltaError(
    "CONFIG_INVALID",
    `the watermark ${name} is ${columns[index].label}, not a date or timestamp`,
    {
      remedy:
        "A window is a span of time, and lookback is taken from its newest value. Choose such a column, or use mode: cdc.",
    },
  );
}
