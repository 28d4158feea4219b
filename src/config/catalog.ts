/** The catalogs in which a sync keeps an entry for each table. */
import * as z from "zod/mini";
import { described, httpUrl, optional, text } from "./values.js";

const url = z.string().check(z.refine((address) => httpUrl(address) !== undefined, "must be an http or https URL"));

const glue = z.strictObject({
  database: described(text, "The Glue database, which must exist."),
  endpoint: optional(url, "Glue's address, if it is not the region's usual one."),
  region: optional(text, "The catalog's region. The default is s3.region, and then the AWS SDK's."),
});

export const catalogSchema = z.strictObject({
  glue: optional(glue, "The AWS Glue Data Catalog, for an s3:// lake."),
});

/** An entry is read as Delta or as Iceberg, so a table that is both has two. Glue folds names to lower case. */
export function glueNames(table: string): { delta: string; iceberg: string } {
  const delta = table.toLowerCase();
  return { delta, iceberg: `${delta}_iceberg` };
}

export function* catalogProblems(
  { glue }: z.output<typeof catalogSchema>,
  lake: string | undefined,
  tables: Record<string, { iceberg?: boolean }>,
): Generator<string> {
  if (!glue) return;
  if (lake && !lake.startsWith("s3://")) yield "catalog.glue: needs an s3:// lake";
  const holders = new Map(Object.keys(tables).map((name) => [glueNames(name).delta, name]));
  for (const [name, { iceberg }] of Object.entries(tables)) {
    const entry = glueNames(name).iceberg;
    const other = iceberg && holders.get(entry);
    if (other) yield `tables: "${name}" and "${other}" would share the Glue entry ${entry}; rename one`;
  }
}
