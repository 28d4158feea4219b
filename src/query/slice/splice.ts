/**
 * Puts conditions on the tables in a query's own text. A table becomes `(t join (select) on condition)`, whose empty side
 * Postgres removes. Unlike a subquery in its place, that keeps its alias, its row type and its primary key, which
 * GROUP BY may rest on.
 */

import type { Connection } from "../../postgres/connection.js";
import { identifier, subquery } from "../../postgres/sql.js";
import type { Analysis, SourceRelation } from "../analysis.js";
import { labelOf } from "../derive/lookup.js";
import { spliced, type TableReference, tablesNamedIn } from "../sql-text.js";

/** A join hides these unless their table is named with them, and an outer query's could then take their place. */
const BARE_SYSTEM_COLUMN = /(?<![.\w"])"?(tableoid|ctid|[xc]m(in|ax))\b/i;

/** By a table's label. Undefined leaves it whole; so does empty text, but the views around it are still replaced. */
export type Conditions = (table: string) => string | undefined;

/** A SELECT, with the views in it that may be replaced by their own text. */
export interface SplicedText {
  with(conditions: Conditions): string;
  /** Every table that it reads itself, and whether a condition can be put on it there. */
  tables: { label: string; isPlain: boolean }[];
  /** The views that stay as they are, so that the tables beneath stay whole. */
  closedViews: SourceRelation[];
  /** Whether the role could run this text. */
  isReadable: boolean;
}

type Relation = SourceRelation & { isVisible: boolean; isReadable: boolean; definition: string | null };

/** Undefined if the parser, which is that of one version of Postgres, refuses it. Call it in a transaction. */
export async function readText(
  connection: Connection,
  sql: string,
  { relations }: Analysis,
): Promise<SplicedText | undefined> {
  const oids = relations.map(({ oid }) => oid);
  const rights = await connection.query<Pick<Relation, "isVisible" | "isReadable">>(
    `select pg_table_is_visible(oid) as "isVisible",
            has_table_privilege(oid, 'select') and has_schema_privilege(relnamespace, 'usage')
                and not row_security_active(oid) as "isReadable"
     from unnest($1::oid[]) with ordinality as given (oid, place) join pg_class using (oid) order by place`,
    [oids],
  );
  const views = relations.filter(({ kind }) => kind === "v").map(({ oid }) => oid);
  const definitions = views.length > 0 ? await readDefinitions(connection, views) : {};
  const known = relations.map((it, place) => ({ ...it, ...rights[place], definition: definitions[it.oid] ?? null }));
  return parsed(sql, known, new Map()).catch((error) => {
    if (error.name !== "SqlError") throw error;
    return undefined;
  });
}

/** With an empty search path every name comes with its schema, so that no CTE around the view can take it. */
async function readDefinitions(connection: Connection, views: number[]): Promise<Record<number, string | undefined>> {
  await connection.query("savepoint views; set local search_path = ''");
  const found = await connection.query<{ oid: number; text: string }>(
    `select oid, pg_get_viewdef(oid) as text from pg_class
     where oid = any($1) and not exists (
         select from pg_options_to_table(reloptions) where option_name = 'security_barrier' and option_value ~* '^(t|y|on|1)')`,
    [views],
  );
  await connection.query("rollback to views; release views");
  return Object.fromEntries(found.map(({ oid, text }) => [oid, text]));
}

async function parsed(sql: string, relations: Relation[], views: Map<number, SplicedText>): Promise<SplicedText> {
  const named: (TableReference & { relation?: Relation; view?: SplicedText; label?: string })[] = [];
  for (const reference of await tablesNamedIn(sql)) {
    const [name, schema] = reference.names.toReversed();
    const relation = relations.find(
      (it) => it.name === name && (schema === undefined ? it.isVisible : it.schema === schema),
    );
    if (relation?.definition && !views.has(relation.oid))
      views.set(relation.oid, await parsed(relation.definition, relations, views));
    const view = relation && views.get(relation.oid);
    // A view reads with its owner's rights, and its text would read with the role's.
    const isOpen = reference.isPlain && view?.isReadable;
    const label =
      relation && relation.kind !== "v" ? labelOf({ ...relation, only: reference.only || undefined }) : undefined;
    named.push({
      ...reference,
      isPlain: reference.isPlain && !BARE_SYSTEM_COLUMN.test(sql),
      relation,
      view: isOpen ? view : undefined,
      label,
    });
  }
  return {
    isReadable: named.every(({ relation }) => relation?.isReadable),
    tables: named.flatMap(({ view, label, isPlain }) => view?.tables ?? (label ? { label, isPlain } : [])),
    closedViews: named.flatMap(({ view, relation }) => view?.closedViews ?? (relation?.kind === "v" ? relation : [])),
    with: (conditions) =>
      spliced(sql, named, ({ view, label, isPlain, alias, names, start }, old) => {
        if (view?.tables.some((table) => conditions(table.label) !== undefined))
          return `${subquery(view.with(conditions))} as ${identifier(alias ?? names[names.length - 1])}`;
        const condition = label && isPlain && conditions(label);
        return condition ? `(${old} join (select) as "slice ${start}" on ${condition})` : old;
      }),
  };
}
