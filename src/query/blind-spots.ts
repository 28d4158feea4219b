/** What can change a query's result without the slot telling. A table with any of these is reconciled on every run. */
import type { TableConfig } from "../config/tables.js";
import type { Dependencies } from "../postgres/catalog/dependencies.js";
import { type Fingerprint, placementOf } from "../postgres/catalog/fingerprint.js";
import { FIRST_USER_OID } from "../postgres/catalog/oids.js";
import type { QueryTree } from "../postgres/catalog/query-tree.js";
import type { Relation } from "../postgres/catalog/relations.js";
import { inStatement, readable } from "../postgres/sql.js";
import type { QueryColumn } from "./columns.js";
import type { Reason } from "./reason.js";

/** By the kind of a relation, or its placement. */
const UNDECODED: Record<string, [string, string?]> = {
  m: ["a materialized view", "Read the tables behind it instead."],
  f: ["a foreign table", "Sync from the database that holds it."],
  S: ["a sequence"],
  distributed: ["distributed by Citus into shards"],
  compressed: ["a hypertable with compressed chunks"],
};

export function* unfollowedInputs(
  config: TableConfig,
  tree: QueryTree,
  { functions }: Dependencies,
): Generator<Reason> {
  const unstable = functions.unstable.map((name) => `${name}()`);
  if (tree.readsClock || functions.readsSession) unstable.push("the clock or the session");
  if (tree.samples) unstable.push("a random sample");
  if (unstable.length > 0) {
    yield {
      reason: `the query depends on ${unstable.join(", ")}, which can change without a change in the slot`,
      remedy: "Compute that when reading the lake instead.",
    };
  }
  if (functions.opaque.length > 0 && !config.depends_on) {
    yield {
      reason: `the query calls ${functions.opaque.map((name) => `${name}()`).join(", ")}, which may read anything`,
      remedy: "List every table that it reads under depends_on; [] if it reads none.",
    };
  }
}

/** A value of such a type prints as the name of some other object, which can be renamed. */
export function* namingValues(columns: QueryColumn[], tree: QueryTree): Generator<Reason> {
  for (const { name, source, label } of columns) {
    if (source.schema !== "pg_catalog" || !/^_?(reg|aclitem)/.test(source.name)) continue;
    yield {
      reason: `the column ${name} is ${label}, whose text can change without a change in the slot`,
      remedy: "Select it as oid, or leave it out.",
    };
  }
  if (!tree.readsNames) return;
  yield {
    reason: "the query uses a regclass or the like, whose text can change without a change in the slot",
    remedy: "Store the name as text, or leave it out.",
  };
}

export function* undecodedRelations(relations: Relation[], fingerprint: Fingerprint): Generator<Reason> {
  for (const relation of relations) {
    const [what, remedy] =
      UNDECODED[placementOf(fingerprint, relation.oid) ?? relation.kind] ?? undecodedTable(relation);
    if (what) yield { reason: `${readable(relation)} is ${what}, which logical decoding cannot see`, remedy };
  }
}

function undecodedTable(table: Relation): [what?: string, remedy?: string] {
  if (table.kind !== "r") return [];
  if (table.oid < FIRST_USER_OID) return ["a system catalog"];
  // A publication of all tables takes it in once it is logged, and refuses its updates if it has no replica identity.
  const first = table.identity.length === 0 ? "Give it a primary key, then run: " : "";
  if (!table.logged) return ["an unlogged table", `${first}alter table ${inStatement(table)} set logged`];
  return table.method === "heap" ? [] : [`stored by the access method ${table.method}`];
}

export function* unlockedRelations(relations: Relation[], covered: number[], role: string): Generator<Reason> {
  for (const relation of relations) {
    if (relation.kind !== "r" || covered.includes(relation.oid)) continue;
    yield {
      reason: `${readable(relation)} cannot be locked without the right to select all of it`,
      remedy: `grant select on ${inStatement(relation)} to ${inStatement(role)}`,
    };
  }
}
