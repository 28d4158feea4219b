/** `dbt:`, the models of a dbt project that become lake tables. See docs/dbt.md. */
import * as z from "zod/mini";
import { described, optional, text, withDefault } from "../values.js";

// Lazy, since most configurations have no dbt project.
export const dbtSchema = z.lazy(() => {
  const selectors = z.pipe(
    z.union([text, z.array(text).check(z.minLength(1, "must not be empty"))], "expected a selector or a list of them"),
    z.transform((input) => [input].flat().flatMap((each) => each.trim().split(/\s+/))),
  );
  return z.strictObject({
    manifest: withDefault(text, "target/manifest.json", "The manifest that `dbt compile --full-refresh` wrote."),
    select: described(selectors, "The models and snapshots that become lake tables, as for dbt's --select."),
    exclude: optional(selectors, "Those to leave out, as for dbt's --exclude."),
  });
});

export type DbtSettings = z.output<typeof dbtSchema>;

/** The settings, with the manifest's path made absolute, and what it held when the configuration was read. */
export interface DbtConfig extends DbtSettings {
  stamp: string;
  /** Of the selected models. */
  digest: string;
}
