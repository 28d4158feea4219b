/**
 * The WAL does not say which columns an update changed. So a table whose rows each lead to many others may have a second
 * link index, with a digest of each row's used columns. A row whose digest is as it was leads to no key.
 *
 * That is safe because a link index is read only while it shows the snapshot that its lake table shows. The digests
 * thus compare that state with the new one, whatever came between, and the query cannot tell two rows apart that are
 * written alike in all that it uses.
 *
 * Both the digests and their keys are hashed with a secret, so they tell a reader of the lake nothing of any value.
 */
import type { QueryTree } from "../postgres/catalog/query-tree.js";
import type { DescribedRelation } from "../postgres/catalog/relations.js";
import type { Connection } from "../postgres/connection.js";
import type { Trace } from "./derive/derive.js";
import { describeDigests, rowIdentity } from "./derive/link.js";
import { type Hop, labelOf } from "./derive/lookup.js";
import type { Rule } from "./follow.js";
import { usedColumns } from "./tree/liveness.js";
import { columnsIn } from "./tree/terms.js";

export interface DigestContext {
  connection: Connection;
  traces: Trace[];
  tree: QueryTree;
}

/** The rule, with digests if its table has unused columns, and an update of those could cost much. */
export async function withDigests(rule: Rule, trace: Trace, context: DigestContext): Promise<Rule> {
  const { connection, traces, tree } = context;
  const { name, family, lookups, logged } = trace;
  const identity = rowIdentity(family);
  if (!identity?.every((column) => logged.includes(column) && !isGenerated(family, column))) return rule;
  const fansOut = lookups.some(({ hops }) => hops.some((hop) => !findsOneRow(hop, traces)));
  const namesRows = identity.every((column) => rule.columns.includes(column));
  if (!fansOut && !(tree.combinesRows && traces.length > 1 && namesRows)) return rule;

  const columns = columnsToDigest(trace, identity, usedColumns(tree.root).get(family[0].oid) ?? new Set());
  const link = columns && (await describeDigests(connection, name, family, columns));
  if (!link) return rule;
  const digests = { ...link, fansOut: fansOut || undefined };
  return { ...rule, columns: [...new Set([...rule.columns, ...identity])], digests };
}

/** Undefined if that is all of them. Those of its other link index count, which a skipped row must not outdate. */
function columnsToDigest(
  { family: [table], needs }: Trace,
  identity: string[],
  used: Set<number>,
): string[] | undefined {
  if ([...used].some((number) => number <= 0)) return undefined;
  const linked = columnsIn(needs.flatMap(({ values, filters }) => [...values, ...filters])).map(({ name }) => name);
  const columns = table.columns.filter(
    (name, place) => used.has(table.numbers[place]) || identity.includes(name) || linked.includes(name),
  );
  return columns.length < table.columns.length ? columns : undefined;
}

function findsOneRow({ table, on }: Hop, traces: Trace[]): boolean {
  const key = traces.find(({ name }) => labelOf(name) === labelOf(table))?.key ?? [];
  const sought = columnsIn(on.map((match) => match.sought)).map(({ name }) => name);
  return key.length > 0 && key.every((name) => sought.includes(name));
}

function isGenerated(family: DescribedRelation[], column: string): boolean {
  return family.some(({ generated }) => Object.hasOwn(generated, column));
}
