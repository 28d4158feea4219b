/** COMMENT ON changes no row and no fingerprint, so every run reads the comments, in one query for all its tables. */

import { type Comments, TABLE_COMMENT } from "../delta/schema/comments.js";
import { type Comment, readComments } from "../postgres/catalog/comments.js";
import type { Analysis } from "../query/analysis.js";
import type { Context } from "./context.js";
import { mapTables, type OrFailure, succeeded } from "./failure.js";
import type { PreparedTable } from "./prepare.js";

/** Puts the source's comments into each table's definition, and over them a dbt model's descriptions. */
export async function addComments<Table extends PreparedTable>(
  context: Context,
  tables: OrFailure<Table>[],
): Promise<OrFailure<Table>[]> {
  const relations = succeeded(tables).flatMap(({ analysis }) => commentedRelations(analysis));
  const found = relations.length > 0 ? await readComments(context.connection, [...new Set(relations)]) : [];
  const byRelation = new Map<number, Comment[]>(relations.map((oid) => [oid, []]));
  for (const comment of found) byRelation.get(comment.relation)?.push(comment);
  return mapTables(context, tables, (table) => {
    const own = commentedRelations(table.analysis).flatMap((oid) => byRelation.get(oid) ?? []);
    const comments = [...new Map([...commentsOf(table.analysis, own), ...descriptionsOf(table)])];
    return { ...table, definition: { ...table.definition, comments } };
  });
}

function commentedRelations({ origin, relations, shown = [] }: Analysis): number[] {
  if (!origin) return [...new Set(shown.flatMap((column) => column?.[0] ?? []))];
  return relations.filter(({ schema, name }) => schema === origin.schema && name === origin.name).map(({ oid }) => oid);
}

/** A `table:` entry has its table's comment. A column has that of the source column which it shows unchanged. */
function commentsOf({ origin, columns, shown }: Analysis, found: Comment[]): Comments {
  const comments: Comments = [];
  const add = (name: string, matches: (comment: Comment) => boolean): void => {
    const text = found.find(matches)?.text;
    if (text !== undefined) comments.push([name, text]);
  };
  if (origin) add(TABLE_COMMENT, ({ position }) => position === 0);
  for (const [index, { name, lakeName }] of columns.entries()) {
    const [oid, number] = shown?.[index] ?? [];
    if (!origin) add(lakeName, ({ relation, position }) => relation === oid && position === number);
    else if (origin.columns.includes(name)) add(lakeName, ({ column }) => column === name);
  }
  return comments;
}

/** A project may write a column's name in any case, and may describe columns that its model no longer has. */
function descriptionsOf({ config: { model }, analysis: { columns } }: PreparedTable): Comments {
  const comments: Comments = model?.description ? [[TABLE_COMMENT, model.description]] : [];
  for (const [written, text] of model?.columns ?? []) {
    const [column] = [written, written.toLowerCase(), written.replace(/^"|"$/g, "")].flatMap((name) =>
      columns.filter((each) => each.name === name),
    );
    if (column) comments.push([column.lakeName, text]);
  }
  return comments;
}
