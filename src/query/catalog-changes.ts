/** DDL can change a query's result without any change in the slot. It shows as a change of the catalog's fingerprint. */
import { Pg2DeltaError } from "../errors.js";
import { differences, type Fingerprint, isTrace, readFingerprints } from "../postgres/catalog/fingerprint.js";
import type { Connection } from "../postgres/connection.js";
import { readable } from "../postgres/sql.js";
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
 * Call it after the read, in its transaction. Postgres resolves names by the newest catalog, whatever the snapshot, and
 * renaming a schema takes no lock. If two swap names and swap back, the fingerprint ends as after a GRANT; but the
 * transaction then holds a lock on a source's namesake. Locks are listed only if a schema has changed since the snapshot.
 */
export async function assertNamesHeld(connection: Connection, { relations }: Analysis): Promise<void> {
  const [stranger] = await connection.prepared<{ name: string }>(
    `select parts[cardinality(parts)] as name
     from (select relation from pg_locks where pid = pg_backend_pid() and relation <> all($2::oid[]) offset 0) as held,
          parse_ident(relation::regclass::text) as parts
     where exists (select from pg_namespace
                   where nspname = any($1::name[]) and age(xmax) <= age(pg_snapshot_xmin(pg_current_snapshot())::xid))
       and parts[cardinality(parts)] = any($3::text[])`,
    [relations.map(({ schema }) => schema), relations.map(({ oid }) => oid), relations.map(({ name }) => name)],
  );
  if (stranger) throw sourceChanged(`the name ${readable(stranger.name)} came to stand for another table`);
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
    rows: `the rows of ${id} changed, which the functions of its extension may read`,
    placement: "Citus or TimescaleDB changed where the rows of one of its sources are kept",
    expressions: "a cast, operator, collation or setting that it may use changed",
    collation: "the server has another version of a collation that it uses",
    money: "lc_monetary is not the one that it was last read in",
    session: "the role, its search_path, its datestyle or the server's major version changed",
  };
  return changes[kind] ?? `the definition of ${name} changed`;
}
