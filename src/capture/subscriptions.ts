/** What the decoder must keep of each source table, and which changes cannot be followed to keys. */
import type { Config } from "../config/schema.js";
import type { Relation } from "../postgres/catalog/relations.js";
import type { Alteration, Subscription, UnknownCause } from "../postgres/decoding/decoder.js";
import type { Operation } from "../postgres/decoding/peek.js";
import { readable } from "../postgres/sql.js";
import type { Analysis, SourceRelation } from "../query/analysis.js";
import type { Rule } from "../query/follow.js";
import { alterationOf } from "../query/migrations.js";
import type { Reason } from "../query/reason.js";
import { describeObstacle } from "../query/tree/obstacles.js";

export type Plugin = Config["source"]["plugin"];

/** The tables whose rows the query reads and logical decoding can see. */
export function decodedRelations({ relations }: Analysis): SourceRelation[] {
  return relations.filter(({ kind, logged }) => kind === "r" && logged);
}

/**
 * The plugin that decodes a query's sources. pgoutput cannot tell of updates to a table with no replica identity, since
 * publishing those would make them fail, and it leaves out generated columns.
 */
export function pluginFor(analysis: Analysis, configured: Plugin): Plugin {
  const isWhole = ({ identityKind, generated }: Relation): boolean =>
    identityKind === "f" && Object.keys(generated).length === 0;
  const isKeylessUnion = analysis.union && analysis.key.length === 0;
  return !(analysis.appends || isKeylessUnion) || decodedRelations(analysis).every(isWhole)
    ? configured
    : "test_decoding";
}

export function rulesFor({ rules }: Analysis, { oid }: Relation): Rule[] {
  return rules.filter((rule) => rule.relations.includes(oid));
}

export function subscriptionsOf(tables: { analysis: Analysis; cursor?: { analysis: Analysis } }[]): Subscription[] {
  const byOid = new Map<number, Subscription>();
  for (const { analysis, cursor } of tables) {
    for (const relation of decodedRelations(analysis)) {
      const appended = analysis.appends?.relations.includes(relation.oid) ? analysis.appends.columns : [];
      const wanted = [
        ...rulesFor(analysis, relation).flatMap((rule) => rule.columns),
        ...appended.map(({ name }) => name),
      ];
      const known = byOid.get(relation.oid);
      const columns = [...new Set([...(known?.columns ?? []), ...wanted])];
      const altered = either(known?.altered, alterationOf(cursor?.analysis, analysis, relation, wanted));
      const types = new Map([...(known?.types ?? []), ...appended.map(({ name, type }) => [name, type] as const)]);
      byOid.set(relation.oid, { relation, columns, types, altered });
    }
  }
  return [...byOid.values()];
}

function either(a: Alteration | undefined, b: Alteration | undefined): Alteration | undefined {
  if (!a || !b) return a ?? b;
  return {
    schemaName: a.schemaName || b.schemaName,
    identity: a.identity || b.identity,
    columnNames: a.columnNames || b.columnNames,
  };
}

/** For a change whose keys cannot be read. */
export function unknownChange(relation: Relation, cause: UnknownCause): Reason {
  const name = readable(relation);
  const reasons: Record<UnknownCause, string> = {
    truncate: `${name} was emptied by TRUNCATE`,
    oversized: `a changed row of ${name} is too large to decode`,
    renamed: `${name} was altered, and rows may have changed while its schema or a column had another name or type`,
    identity: `${name} was altered, and rows may have changed while it had another replica identity`,
  };
  return { reason: reasons[cause] };
}

/** Why any change to this source table, but an insert that is appended, leaves the keys unknown, if it does. */
export function unfollowed(analysis: Analysis, relation: Relation, plugin: Plugin): Reason | undefined {
  const name = readable(relation);
  if (analysis.key.length === 0) {
    const what = analysis.appends?.relations.includes(relation.oid)
      ? `a row of ${name} was updated or deleted`
      : `${name} changed`;
    return { reason: `${what}, and the table has no key`, remedy: "Add a primary key, or name a `key`." };
  }
  const rules = rulesFor(analysis, relation).filter((rule) => !rule.redundant);
  const untraced = analysis.untraced.find(({ relations }) => relations.includes(relation.oid));
  if (untraced ? !rules.some((rule) => rule.written) : rules.length === 0) {
    const { construct, remedy } = describeObstacle(untraced?.obstacle ?? "unknown");
    return {
      reason: `${name} changed, and its rows cannot be traced to keys through ${construct}`,
      remedy: `${remedy}. If you know which keys such a change affects, add a rule for ${name} under \`follow\`.`,
    };
  }
  const generated = (kind: string): string | undefined =>
    rules.flatMap((rule) => rule.columns).find((column) => relation.generated[column] === kind);
  const [virtual, stored] = [generated("v"), generated("s")];
  if (virtual !== undefined) {
    return {
      reason: `${name} changed, and its virtual column ${virtual} is not in the WAL`,
      remedy: "Follow a stored column.",
    };
  }
  if (stored === undefined || plugin !== "pgoutput") return undefined;
  return {
    reason: `${name} changed, and pgoutput does not send its generated column ${stored}`,
    remedy: "Follow a plain column, or use plugin: test_decoding.",
  };
}

/** A column that a rule needs, and whose old value is not in the WAL. */
export function unloggedColumn(analysis: Analysis, relation: Relation): string | undefined {
  const columns = rulesFor(analysis, relation).flatMap((rule) => (rule.redundant ? [] : rule.columns));
  return columns.find((column) => !relation.identity.includes(column));
}

/** For a change that does not carry a value that a rule needs. `identityRemedy` is for a missing old value. */
export function missingValue(
  relation: Relation,
  column: string,
  operation: Operation,
  identityRemedy?: string,
): Reason {
  const name = readable(relation);
  if (operation === "insert" || relation.identity.includes(column)) {
    return {
      reason: `a change to ${name} came without its column ${column}`,
      remedy: "Follow a plain, published column.",
    };
  }
  return {
    reason: `a row of ${name} was ${operation}d, and the old value of ${column} is not in its replica identity`,
    remedy: identityRemedy,
  };
}
