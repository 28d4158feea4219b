/** DDL can change a query's result without any change in the slot. It shows as a change of the catalog's fingerprint. */
import { Pg2DeltaError } from "../errors.js";
import { differences, type Fingerprint, isTrace, readFingerprints } from "../postgres/catalog/fingerprint.js";
import type { Connection } from "../postgres/connection.js";
import { qualified, readable } from "../postgres/sql.js";
import type { Analysis } from "./analysis.js";

export interface CatalogCheck {
  fingerprint: Fingerprint;
  /** Whether any DDL touched what the query reads, if only a GRANT. */
  touched: boolean;
  /** What has changed so that the analysis no longer holds, if anything has. */
  change: string | undefined;
}

/** Compares each analysis with the catalog that this connection sees. */
export async function checkCatalog(connection: Connection, analyses: Analysis[]): Promise<CatalogCheck[]> {
  if (analyses.length === 0) return [];
  const fingerprints = await readFingerprints(
    connection,
    analyses.map(({ objects }) => objects),
  );
  return analyses.map((analysis, index) => {
    const keys = differences(analysis.fingerprint, fingerprints[index]);
    const key = keys.find((each) => !isTrace(each));
    return { fingerprint: fingerprints[index], touched: keys.length > 0, change: key && describeChange(analysis, key) };
  });
}

export async function assertCurrent(connection: Connection, analysis: Analysis): Promise<void> {
  const [{ change }] = await checkCatalog(connection, [analysis]);
  if (change) throw sourceChanged(change);
}

/**
 * Postgres resolves names by the newest catalog, whatever the snapshot. If two schemas swap names after the snapshot
 * and swap back during the read, the fingerprint ends as after a GRANT; so the names are checked once they are locked.
 */
export async function assertNamesHold(connection: Connection, { relations, lock }: Analysis): Promise<void> {
  const names = new Set(lock.map(qualified));
  const locked = relations.filter((relation) => names.has(qualified(relation)));
  const found = await connection.query<{ oid: number }>(
    "select oid from unnest($1::text[], $2::oid[]) as locked (name, oid) where to_regclass(name)::oid = oid",
    [locked.map(qualified), locked.map(({ oid }) => oid)],
  );
  const replaced = locked.find(({ oid }) => !found.some((row) => row.oid === oid));
  if (replaced) throw sourceChanged(`the name ${readable(replaced)} came to stand for another table`);
}

export function sourceChanged(change: string): Pg2DeltaError {
  return new Pg2DeltaError("SOURCE_CHANGED", `${change} during the run`, {
    remedy: "Run again when the migration has ended.",
  });
}

/** A difference at one key of the fingerprint, in words. */
export function describeChange({ relations }: Analysis, key: string): string {
  const [kind, id] = key.split(/ (.*)/s);
  const relation = relations.find(({ oid }) => String(oid) === id);
  const name = relation ? readable(relation) : "a type that it uses";
  const changes: Record<string, string> = {
    storage: `${name} was truncated, rewritten or replaced`,
    rename: `${name} was renamed, moved to another schema or given to another owner`,
    identity: `the primary key or the replica identity of ${name} changed`,
    columns: `the columns of ${name} changed`,
    partitions: `the partitions of ${name} changed`,
    constraints: `the constraints of ${name} changed`,
    function: `the function ${id}() changed`,
    name: `the name ${id} now stands for another table`,
    expressions: "a cast, operator, collation or setting that it may use changed",
    session: "the role, its search_path, its datestyle or the server's major version changed",
  };
  return changes[kind] ?? `the definition of ${name} changed`;
}
