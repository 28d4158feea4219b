/**
 * How to get the old values that a rule needs into the WAL. REPLICA IDENTITY FULL does that, but Postgres then refuses
 * the application's own updates if a publication leaves out any of the table's columns.
 * https://www.postgresql.org/docs/current/logical-replication-col-lists.html
 */

import { publicationsOf, publishingHazard } from "../postgres/decoding/publication.js";
import { inStatement } from "../postgres/sql.js";
import type { Analysis, SourceRelation } from "../query/analysis.js";
import type { Context } from "../tables/context.js";
import { decodedRelations, unloggedColumn } from "./subscriptions.js";

const OTHERWISE =
  "A link index keeps old values instead, for a table with a primary key, unless `link_index` is false.";

/** By oid, for the source tables whose replica identity lacks a column that a rule needs. */
export async function identityRemedies(
  context: Context,
  tables: { analysis: Analysis }[],
): Promise<Map<number, string>> {
  const remedies = new Map<number, string>();
  for (const { analysis } of tables) {
    for (const relation of decodedRelations(analysis).filter((it) => unloggedColumn(analysis, it) !== undefined))
      remedies.set(relation.oid, await remedyFor(context, relation));
  }
  return remedies;
}

async function remedyFor(
  { connection, server, config: { source } }: Context,
  relation: SourceRelation,
): Promise<string> {
  const publications = await publicationsOf(connection, relation.oid);
  const listing = publications.filter(({ listsColumns }) => listsColumns);
  const foreign = listing.find(({ name, ours }) => !ours || name !== source.slot);
  const isPublished = source.plugin === "pgoutput" || publications.length > 0;
  const asFull = { ...relation, identity: relation.columns };
  const hazard = foreign
    ? `the publication ${foreign.name} lists its columns`
    : isPublished && publishingHazard(asFull, server) && "it is published and has a generated column";
  if (hazard)
    return `Leave its replica identity as it is: under FULL its updates would fail, since ${hazard}. ${OTHERWISE}`;
  const table = inStatement(relation);
  // Ours lists them under key_columns_only. The next sync adds the table again, whole.
  const unlist = listing.map(({ name }) => `alter publication ${inStatement(name)} drop table ${table}; `);
  return `${unlist.join("")}alter table ${table} replica identity full`;
}
