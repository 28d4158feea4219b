/** DDL can change a query's result without any change in the slot. It shows as a change of the catalog's fingerprint. */
import { Pg2DeltaError } from "../errors.js";
import { type Fingerprint, firstDifference, readFingerprints } from "../postgres/catalog/fingerprint.js";
import type { Connection } from "../postgres/connection.js";
import { readable } from "../postgres/sql.js";
import type { Analysis } from "./analysis.js";

/** For each analysis, what has changed in the catalog that this connection sees, if anything has. */
export async function catalogChanges(connection: Connection, analyses: Analysis[]): Promise<(string | undefined)[]> {
  if (analyses.length === 0) return [];
  const fingerprints = await readFingerprints(
    connection,
    analyses.map(({ objects }) => objects),
  );
  return analyses.map((analysis, index) => describeChange(analysis, fingerprints[index]));
}

export async function assertCurrent(connection: Connection, analysis: Analysis): Promise<void> {
  const [change] = await catalogChanges(connection, [analysis]);
  if (change) throw sourceChanged(change);
}

export function sourceChanged(change: string): Pg2DeltaError {
  return new Pg2DeltaError("SOURCE_CHANGED", `its sources kept changing during the run: ${change}`, {
    remedy: "Run again when the migration has ended.",
  });
}

/** What may have changed the query's result between two analyses. */
export function redefinition(before: Analysis, after: Analysis): string | undefined {
  if (before.definition !== after.definition) return "its query or its configuration changed";
  return describeChange({ ...before, relations: [...before.relations, ...after.relations] }, after.fingerprint);
}

function describeChange({ fingerprint, relations }: Analysis, now: Fingerprint): string | undefined {
  const key = firstDifference(fingerprint, now);
  if (!key) return undefined;
  const [kind, id] = key.split(/ (.*)/s);
  const relation = relations.find(({ oid }) => String(oid) === id);
  const name = relation ? readable(relation) : "a type that it uses";
  const changes: Record<string, string> = {
    storage: `${name} was truncated, rewritten or replaced`,
    function: `the function ${id}() changed`,
    name: `the name ${id} now stands for another table`,
    expressions: "a cast, operator, collation or setting that it may use changed",
    session: "the role, its search_path, its datestyle or the server's major version changed",
  };
  return changes[kind] ?? `the definition of ${name} changed`;
}
