/** All the rules of a table: those derived from its query, and those that the user wrote. */
import { type DescribedRelation, readRelations } from "../postgres/catalog/relations.js";
import { readable } from "../postgres/sql.js";
import type { QueryColumn } from "./columns.js";
import { isLogged, type Trace, traceSources } from "./derive/derive.js";
import { describeLink, rowIdentity } from "./derive/link.js";
import { type Lookup, labelOf, type TableName } from "./derive/lookup.js";
import type { SlicePath } from "./derive/slice-paths.js";
import { withDigests } from "./digests.js";
import { type FollowContext, ownRule, type Rule, resolveRules } from "./follow.js";
import { describeObstacle, type Obstacle } from "./tree/obstacles.js";
import { columnsIn, type Term } from "./tree/terms.js";

/** A source table whose changes the derived rules do not fully cover. Only a hand-written rule can stand in. */
export interface Untraced {
  table: string;
  relations: number[];
  obstacle: Obstacle;
}

/** How to find the rows of a source table that some keys can depend on. */
export interface TableSlice {
  table: TableName;
  relations: number[];
  paths: SlicePath[];
}

export interface RuleContext extends FollowContext {
  columns: QueryColumn[];
  /** Indexes of the key's columns. */
  keyIndexes: number[];
  /** For a `table:` entry: the table with its partitions, and the columns that are taken as they are. */
  mirrored?: { family: DescribedRelation[]; columns: string[] };
  /** Whether a link index may be kept. */
  linkable: boolean;
}

export async function findRules(
  context: RuleContext,
): Promise<{ rules: Rule[]; untraced: Untraced[]; slices?: TableSlice[] }> {
  const { connection, config, tree, dependencies, mirrored, columns, keyIndexes } = context;
  const [own] = mirrored ? await ownRule(context, mirrored.family, mirrored.columns) : [];
  if (config.mode !== "cdc") return { rules: own ? [own] : [], untraced: [] };
  const written = await resolveRules(context);
  if (keyIndexes.length === 0) return { rules: written, untraced: [] };

  // Most tables are plain mirrors, and have nothing to derive.
  const logsKey = (it: DescribedRelation): boolean =>
    it.kind === "p" || own.columns.every((name) => isLogged(it, name));
  const isPlain = own && tree.relations.length === 1 && mirrored?.family.every(logsKey);
  const partial = own && !isPlain && written.length === 0 && partialRule(context, own);
  if (partial) return { rules: [partial], untraced: [] };
  const traces = isPlain ? [] : await traceSources(connection, tree.root, { columns, key: keyIndexes }, dependencies);
  const untraced = await untracedAmong(context, traces);
  const isUntraced = (oid: number): boolean => untraced.some(({ relations }) => relations.includes(oid));
  const isWritten = (oid: number): boolean => written.some(({ relations }) => relations.includes(oid));

  const derived: Rule[] = [];
  for (const trace of traces) {
    // Any change to such a table reconciles, so its lookups would never run.
    if (trace.family.every(({ oid }) => isUntraced(oid) && !isWritten(oid))) continue;
    const rule = await derivedRule(context, trace);
    const maySkip = context.linkable && trace.readable && !trace.family.some(({ oid }) => isUntraced(oid));
    derived.push(maySkip ? await withDigests(rule, trace, { connection, tree, traces }) : rule);
  }
  const ofOwn = derived.find((rule) => rule.table === own?.table);
  const found = own && !ofOwn?.link ? [own, ...derived.filter((rule) => rule !== ofOwn)] : derived;
  const declared = written.map((rule): Rule => {
    return isPlain || rule.relations.some(isUntraced) ? rule : { ...rule, redundant: true };
  });
  context.warnings.push(...declared.flatMap((rule) => doubtsAbout(rule, derived, untraced)));
  const slices = traces.map(({ name, family, paths }) => ({
    table: name,
    relations: family.map(({ oid }) => oid),
    paths,
  }));
  return { rules: [...declared, ...found], untraced, slices: isPlain ? undefined : slices };
}

/**
 * Partitions that have keys of their own log only those, and not the columns that choose the partition. Every row with
 * a changed value in them is then compared, which is at most one in each partition.
 */
function partialRule({ tree, dependencies, mirrored, columns, keyIndexes }: RuleContext, own: Rule): Rule | undefined {
  const family = mirrored?.family ?? [];
  if (family[0]?.kind !== "p" || tree.relations.length > 1 || dependencies.indirect.length > 0) return undefined;
  const leaves = family.filter(({ kind }) => kind !== "p");
  const part = keyIndexes.filter((index) => leaves.every(({ key }) => key.includes(columns[index].name)));
  const names = part.map((index) => columns[index].name);
  const logsItsKey = (leaf: DescribedRelation): boolean =>
    leaf.key.length === part.length && names.every((name) => isLogged(leaf, name));
  const isPart = part.length > 0 && part.length < keyIndexes.length && part.every((index) => columns[index].exact);
  return isPart && leaves.every(logsItsKey) ? { ...own, columns: names, part } : undefined;
}

/** The untraced tables for which a hand-written rule is taken on trust. */
export function trustedTables({ rules, untraced }: { rules: Rule[]; untraced: Untraced[] }): Untraced[] {
  const written = rules.filter((rule) => rule.written);
  return untraced.filter(({ relations }) =>
    written.some((rule) => rule.relations.some((it) => relations.includes(it))),
  );
}

async function untracedAmong({ connection, dependencies }: RuleContext, traces: Trace[]): Promise<Untraced[]> {
  const byFunctions = dependencies.indirect.length > 0 ? await readRelations(connection, dependencies.indirect) : [];
  return [
    ...byFunctions.map((it): Untraced => ({ table: readable(it), relations: [it.oid], obstacle: "function" })),
    ...traces.flatMap(({ name, family, obstacle }) =>
      obstacle ? { table: labelOf(name), relations: family.map(({ oid }) => oid), obstacle } : [],
    ),
  ];
}

async function derivedRule({ connection, linkable, warnings }: RuleContext, trace: Trace): Promise<Rule> {
  const { name, family, needs, logged, lookups } = trace;
  const guards = columnsIn(needs.flatMap(({ guard }) => guard ?? [])).filter(({ name }) => logged.includes(name));
  const needed = [...columnsIn(needs.flatMap(({ values }) => values)), ...guards];
  const columns = [...new Set(needed.map((column) => column.name))];
  const rule = { table: labelOf(name), relations: family.map(({ oid }) => oid), columns, derived: lookups };
  if (!linkable || !trace.readable || columns.every((column) => logged.includes(column))) return rule;
  if (trace.hidesText) {
    warnings.push(
      `updates and deletes of ${rule.table} reconcile it, since its link index would hold text that the key hides in a hash over several tables; select that text too, or hash it by itself first`,
    );
    return rule;
  }
  const link = await describeLink(connection, name, family, needs);
  return link ? { ...rule, columns: rowIdentity(family) as string[], link } : rule;
}

/** Warns of a rule that takes columns for the key where the query shows that this cannot be right. */
function doubtsAbout(rule: Rule, derived: Rule[], untraced: Untraced[]): string[] {
  if (rule.lookup) return [];
  const claim = `follow takes ${rule.columns.join(", ")} of ${rule.table} for the key`;
  const overlaps = ({ relations }: { relations: number[] }): boolean =>
    relations.some((it) => rule.relations.includes(it));
  const obstacles = untraced.filter(overlaps).map(({ obstacle }) => describeObstacle(obstacle));
  const global = obstacles.find((it) => it.global);
  if (global) return [`${claim}, but a change reaches other rows too, through ${global.construct}; remove that rule`];
  const lookups = derived.filter(overlaps).flatMap((it) => it.derived ?? []);
  if (!rule.redundant || lookups.length === 0 || lookups.some((lookup) => givesKey(lookup, rule.columns))) return [];
  return [`${claim}, which the query does not tie to it; remove that rule, since the right one is derived`];
}

/** Whether the lookup computes the key from these columns of the changed rows, or matches it with them. */
function givesKey({ hops, key, columns: part }: Lookup, columns: string[]): boolean {
  if (part) return true;
  const names = (term: Term): string[] => columnsIn([term]).map(({ occurrence, name }) => `${occurrence}.${name}`);
  return key.every((term, place) => {
    const matches = hops[0]?.on.filter(({ sought }) => names(sought).some((name) => names(term).includes(name))) ?? [];
    return [term, ...matches.map(({ known }) => known)].some((it) => names(it).includes(`0.${columns[place]}`));
  });
}
