/** `schemas:`, the Postgres schemas whose every table is mirrored. */
import * as z from "zod/mini";
import { optional, text } from "./values.js";

export interface SchemaConfig {
  /** As the catalog has it, with no SQL quoting. */
  name: string;
  /** Patterns of table names, in which `*` is any text and `?` any character. */
  exclude: string[];
}

const settings = z.strictObject({
  exclude: optional(
    z.union([text, z.array(text)], "expected a table's name or pattern, or a list of them"),
    "Tables to leave out, by name. * stands for any text, and ? for one character.",
  ),
});

export const schemasSchema = z.pipe(
  z.union(
    [z.record(text, z.nullable(settings)), z.array(text)],
    "expected schemas by name, as in `public: { exclude: [tmp_*] }`, or a list of names",
  ),
  z.transform((input): SchemaConfig[] =>
    Array.isArray(input)
      ? input.map((name) => ({ name, exclude: [] }))
      : Object.entries(input).map(([name, each]) => ({ name, exclude: [each?.exclude ?? []].flat() })),
  ),
);

/** Whether the table is in one of `schemas`, and not excluded. A pattern may begin with its schema's name. */
export function isSelected(schemas: SchemaConfig[], { schema, name }: { schema: string; name: string }): boolean {
  const excludes = (pattern: string): boolean =>
    matches(pattern.startsWith(`${schema}.`) ? pattern.slice(schema.length + 1) : pattern, name) || pattern === name;
  return schemas.some((each) => each.name === schema && !each.exclude.some(excludes));
}

export function matches(pattern: string, name: string): boolean {
  if (!/[*?]/.test(pattern)) return pattern === name;
  const escaped = pattern.replace(/[\\^$.+()[\]{}|/]/g, "\\$&");
  return new RegExp(`^${escaped.replaceAll("?", ".").replace(/\*+/g, ".*")}$`, "su").test(name);
}
