/** What a rule is, and the rules that need no derivation: those that the user wrote, and a mirror's own key. */
import type { FollowRule, TableConfig } from "../config/tables.js";
import { hasCode, Pg2DeltaError } from "../errors.js";
import type { Dependencies } from "../postgres/catalog/dependencies.js";
import { type QueryTree, readQueryTree } from "../postgres/catalog/query-tree.js";
import { type DescribedRelation, findRelation, readRelations } from "../postgres/catalog/relations.js";
import type { Connection } from "../postgres/connection.js";
import { type QualifiedName, qualified, readable } from "../postgres/sql.js";
import type { QueryColumn } from "./columns.js";
import type { Link } from "./derive/link.js";
import type { Lookup } from "./derive/lookup.js";

const LOOKUP_EXAMPLE = "A lookup reads like: select id from t where c = any($1)";

export interface Rule {
  /** The followed table, as a person would write it. */
  table: string;
  /** That table and its partitions or children. */
  relations: number[];
  /** Those whose values the WAL must give. */
  columns: string[];
  /** If the rule is derived: the lookups that start from those values. Other tables' lookups may read them too. */
  derived?: Lookup[];
  /** If the lookups need more than the WAL has: `columns` then name the row, and this index has the rest. */
  link?: Link;
  /** An index that tells which updates changed no used column. `columns` then also name the row. It may be absent. */
  digests?: Digests;
  /** Whether the user wrote it, under `follow`. */
  written?: true;
  /** Whether derived rules cover its table anyway, so that a value which it lacks does not matter. */
  redundant?: true;
  /** Where the lookup's SQL is in the configuration: no SQL is ever taken from the state. */
  lookup?: { entry: string; index: number };
  /** The columns' types, if they hold the key but are not of the key's types. */
  castFrom?: QualifiedName[];
  /** Whether it comes from the table's own key, and so gives each key exactly as the lake stores it. */
  own?: boolean;
  /** If it gives only a part of that key: those columns, as indexes into the query's. */
  part?: number[];
}

export interface Digests extends Link {
  /** Whether one row leads to many keys. If not, it leads to a group, which may stand for many rows. */
  fansOut?: true;
}

export interface FollowContext {
  connection: Connection;
  config: TableConfig;
  key: QueryColumn[];
  tree: QueryTree;
  dependencies: Dependencies;
  warnings: string[];
}

export async function resolveRules(context: FollowContext): Promise<Rule[]> {
  const { connection, config, key, dependencies, warnings } = context;
  const resolved: Rule[] = [];
  for (const [entry, rules] of Object.entries(config.follow)) {
    if (key.length === 0) throw invalid(entry, "there is no key to follow", "Add `key`, or remove `follow`.");
    const family = await findRelation(connection, entry);
    const [table] = family;
    if (table.kind === "v") throw invalid(entry, "it is a view", "Follow the tables that the view reads.");
    if (!family.some(({ oid }) => dependencies.objects.relations.includes(oid))) {
      warnings.push(`follow names ${entry}, which the query does not read; if a function does, list it in depends_on`);
      continue;
    }
    for (const [index, rule] of rules.entries()) {
      const missing = rule.columns.find((column) => !table.columns.includes(column));
      if (missing) throw invalid(entry, `it has no column ${missing}`, `Its columns are ${table.columns.join(", ")}.`);
      if (rule.lookup) await checkLookup(context, entry, family, rule);
      else if (rule.columns.length !== key.length) {
        throw invalid(entry, `the key has ${key.length} columns`, "List a column for each, or give a `keys` lookup.");
      }
      const lookup = rule.lookup ? { entry, index } : undefined;
      resolved.push({
        ...ruleFor(family, rule.columns, key, lookup),
        written: true,
        own: isOwnKey(context, table, rule),
      });
    }
  }
  return resolved;
}

/** A `table:` entry follows its own key, unless one row of the result can depend on other rows of the table. */
export async function ownRule(
  { connection, key, tree, dependencies }: FollowContext,
  family: DescribedRelation[],
  plainColumns: string[],
): Promise<Rule[]> {
  const columns = key.map(({ name }) => name);
  if (family[0].kind === "v" || tree.hasWindow) return [];
  if (columns.length === 0 || !columns.every((name) => plainColumns.includes(name))) return [];
  const itself = tree.relations.indexOf(family[0].oid);
  const others = [...tree.relations.filter((_, place) => place !== itself), ...dependencies.indirect];
  // To read a partition's parent is to read the partition again.
  const alsoRead = others.length > 0 ? await readRelations(connection, others) : [];
  if (alsoRead.some(({ oid }) => family.some((relation) => relation.oid === oid))) return [];
  return [{ ...ruleFor(family, columns, key), castFrom: undefined, own: true }];
}

/** Whether the query's key is this table's primary key, taken as it is. */
function isOwnKey({ key, tree }: FollowContext, table: DescribedRelation, { columns, lookup }: FollowRule): boolean {
  const fromTable = key.every(({ name }) => tree.columns.find((column) => column.name === name)?.tableID === table.oid);
  return !lookup && fromTable && table.key.length > 0 && table.key.every((name) => columns.includes(name));
}

function ruleFor(family: DescribedRelation[], columns: string[], key: QueryColumn[], lookup?: Rule["lookup"]): Rule {
  const [table] = family;
  const types = columns.map((column) => table.types[table.columns.indexOf(column)]);
  const differs = !lookup && types.some((type, place) => qualified(type) !== qualified(key[place].source));
  const relations = family.map(({ oid }) => oid);
  return { table: readable(table), relations, columns, lookup, castFrom: differs ? types : undefined };
}

async function checkLookup(
  context: FollowContext,
  entry: string,
  family: DescribedRelation[],
  rule: FollowRule,
): Promise<void> {
  const { connection, config, key } = context;
  const tree = await readQueryTree(connection, rule.lookup as string, rule.columns.length).catch((error) => {
    if (!hasCode(error, "QUERY_INVALID")) throw error;
    throw invalid(entry, `its lookup fails: ${error.message}`, LOOKUP_EXAMPLE);
  });
  if (tree.columns.length !== key.length) {
    throw invalid(entry, `its lookup returns ${tree.columns.length} columns`, `Return the key's ${key.length}.`);
  }
  // `code = $1` would compare with the text of the whole array, and quietly find nothing.
  const scalars = await connection.query("select from pg_type where oid = any($1) and typcategory <> 'A'", [
    tree.parameterTypes,
  ]);
  if (scalars.length > 0) throw invalid(entry, "its lookup takes an array for a single value", LOOKUP_EXAMPLE);
  const readsItself = family.some(({ oid }) => tree.relations.includes(oid));
  if (readsItself && config.follow[entry].every(({ lookup }) => lookup)) {
    throw invalid(
      entry,
      "its lookup reads the table that it follows, where a deleted row is gone by then",
      "Follow a column that holds the key, or look the keys up in another table.",
    );
  }
}

function invalid(entry: string, problem: string, remedy: string): Pg2DeltaError {
  return new Pg2DeltaError("CONFIG_INVALID", `cannot follow ${entry}: ${problem}`, { remedy });
}
