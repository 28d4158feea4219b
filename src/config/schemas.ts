/** `schemas:`, the Postgres schemas whose every table is mirrored. */

import * as z from "zod/mini";
import { defaultsSchema, type TableDefaults } from "./tables.js";
import { optional, text } from "./values.js";

/** In a pattern, `*` is any text and `?` any character. */
export interface SchemaConfig {
  /** As the catalog has it, with no SQL quoting; or a pattern. */
  name: string;
  /** Patterns of table names. */
  exclude: string[];
  /** The column that names the schema, if tables of one name share a lake table. */
  union?: string;
  /** For its tables, over `defaults`. */
  settings?: TableDefaults;
}

const entry = z.lazy(() =>
  z.strictObject({
    exclude: optional(
      z.union([text, z.array(text)], "expected a table's name or pattern, or a list of them"),
      "Tables to leave out, by name. * stands for any text, and ? for one character.",
    ),
    union: optional(text, "Gives tables of one name one lake table, with the schema's name in this column."),
    ...defaultsSchema.def.getter().shape,
  }),
);

export const schemasSchema = z.union(
  [z.record(text, z.nullable(entry)), z.array(text)],
  "expected schemas by name, as in `public: { exclude: [tmp_*] }`, or a list of names",
);

/** From valid input, whose settings stay as the user wrote them. */
export function schemaConfigs(input: z.input<typeof schemasSchema> = {}): SchemaConfig[] {
  if (Array.isArray(input)) return input.map((name) => ({ name, exclude: [] }));
  return Object.entries(input).map(([name, each]) => {
    const { exclude = [], union, ...settings } = each ?? {};
    return {
      name,
      exclude: [exclude].flat(),
      ...(union && { union }),
      ...(Object.keys(settings).length > 0 && { settings }),
    };
  });
}

export function isPattern({ name }: SchemaConfig): boolean {
  return /[*?]/.test(name);
}

/** The entry whose settings a schema has: the one with its name, or else the first pattern that matches it. */
export function entryFor(schemas: SchemaConfig[], schema: string): SchemaConfig | undefined {
  return schemas.find(({ name }) => name === schema) ?? schemas.find((each) => hasSchema(each, schema));
}

/** No pattern takes in Postgres's own schemas, or the one that holds `load`'s records. */
export function hasSchema({ name }: SchemaConfig, schema: string): boolean {
  return name === schema || (matches(name, schema) && !/^(pg_.*|information_schema|_pg2delta)$/s.test(schema));
}

/** Whether the table is in one of `schemas`, and none of those that it is in excludes it. */
export function isSelected(schemas: SchemaConfig[], { schema, name }: { schema: string; name: string }): boolean {
  // A pattern may begin with one for the schema.
  const excludes = (pattern: string): boolean =>
    matches(pattern, name) ||
    [...pattern.matchAll(/\./g)].some(
      ({ index }) => matches(pattern.slice(0, index), schema) && matches(pattern.slice(index + 1), name),
    );
  const entries = schemas.filter((each) => hasSchema(each, schema));
  return entries.length > 0 && !entries.some(({ exclude }) => exclude.some(excludes));
}

const compiled = new Map<string, RegExp>();

export function matches(pattern: string, name: string): boolean {
  if (!/[*?]/.test(pattern)) return pattern === name;
  if (!compiled.has(pattern)) {
    const escaped = pattern.replace(/[\\^$.+()[\]{}|/]/g, "\\$&");
    compiled.set(pattern, new RegExp(`^${escaped.replaceAll("?", ".").replace(/\*+/g, ".*")}$`, "su"));
  }
  return (compiled.get(pattern) as RegExp).test(name);
}
