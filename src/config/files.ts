import * as z from "zod/mini";
import { described, freshness, optional, text } from "./values.js";

export const fileSchema = z.strictObject({
  url: described(text, "A URL or path with {yyyy} and {mm}."),
  table: described(text, "The Postgres table that receives the rows."),
  freshness: optional(freshness, "When the source counts as stale."),
});

export type FileConfig = z.output<typeof fileSchema> & { name: string };
