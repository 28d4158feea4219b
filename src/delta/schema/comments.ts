/**
 * Comments on a table and its columns, where Spark's COMMENT puts them: in the metadata's `description`, and under
 * `comment` in a field's metadata. https://github.com/delta-io/delta/blob/master/PROTOCOL.md#change-metadata
 */
import type { Metadata } from "../log/actions.js";
import type { StructType } from "../log/schema.js";

/** By column name, with the table's own under `TABLE_COMMENT`. */
export type Comments = [name: string, text: string][];

export const TABLE_COMMENT = "";

/** A JSON list of the names that we commented. Comments that another engine wrote on the others are kept. */
const COMMENTED_PROPERTY = "pg2delta.commented";

/** `next` with these comments. `previous` is the table's metadata so far, whose schema `next` may have replaced. */
export function withComments(next: Metadata, previous: Metadata | undefined, comments: Comments | undefined): Metadata {
  const ours: string[] = JSON.parse(previous?.configuration[COMMENTED_PROPERTY] ?? "[]");
  const keepsSchema = !previous || previous.schemaString === next.schemaString;
  if (keepsSchema && (!comments || comments.length + ours.length === 0)) return next;

  const texts = new Map(previous ? commentsIn(previous) : []);
  if (comments) for (const name of ours) texts.delete(name);
  for (const [name, text] of comments ?? []) texts.set(name, text);
  const schema: StructType = JSON.parse(next.schemaString);
  for (const field of schema.fields) field.metadata = { ...field.metadata, comment: texts.get(field.name) };
  const result = { ...next, description: texts.get(TABLE_COMMENT), schemaString: JSON.stringify(schema) };
  if (result.description === undefined) delete result.description;
  if (!comments) return result;
  result.configuration = {
    ...next.configuration,
    [COMMENTED_PROPERTY]: JSON.stringify(comments.map(([name]) => name)),
  };
  if (comments.length === 0) delete result.configuration[COMMENTED_PROPERTY];
  return result;
}

function commentsIn({ description, schemaString }: Metadata): Comments {
  const { fields }: StructType = JSON.parse(schemaString);
  const all = [[TABLE_COMMENT, description], ...fields.map(({ name, metadata }) => [name, metadata?.comment])];
  return all.filter(([, text]) => typeof text === "string") as Comments;
}
