/** Where the slot falls short of what one table needs. These are pure functions of what a run found. */

import { digest } from "../digest.js";
import type { Relation } from "../postgres/catalog/relations.js";
import { publishingHazard } from "../postgres/decoding/publication.js";
import { parseLsn } from "../postgres/lsn.js";
import type { Server } from "../postgres/server.js";
import type { Slot } from "../postgres/slot.js";
import { inStatement, readable } from "../postgres/sql.js";
import { lostPartitions } from "../query/lost-partitions.js";
import { newPartitions } from "../query/migrations.js";
import type { Reason } from "../query/reason.js";
import type { Union } from "../query/union.js";
import type { Cursor } from "../state/state.js";
import type { PreparedTable } from "../tables/prepare.js";
import type { Capture } from "./capture.js";
import { decodedRelations, pluginFor } from "./subscriptions.js";

/** How well the slot covers one table. */
export interface Coverage {
  /** A digest of how the slot sees the table's sources, as `Cursor.capture`. */
  readonly digest: string;
  /** As `Cursor.stamps`. */
  readonly stamps?: Cursor["stamps"];
  /** Why the slot may lack changes that the table needs. */
  readonly gap?: Reason;
  /** Its sources that the publication leaves out. */
  readonly unpublished: Reason[];
  /** Transactions whose changes may never be decoded, as `Cursor.awaited`. */
  readonly awaited: number[];
  readonly awaitedFor?: string[];
  /** The tenants of a union that have a gap of their own. */
  readonly republished?: string[];
}

export interface CoveredTable extends PreparedTable {
  readonly coverage: Coverage;
}

/** For a table that does not follow the slot. */
export function noCoverage(cursor: Cursor | undefined): Coverage {
  return { digest: "", unpublished: [], awaited: cursor?.awaited ?? [] };
}

export function coverageOf(
  { cursor, analysis }: Pick<PreparedTable, "cursor" | "analysis">,
  capture: Capture,
  server: Server,
): Coverage {
  const plugin = pluginFor(analysis, capture.plugin);
  const relations = plugin === "pgoutput" ? decodedRelations(analysis) : [];
  const members = capture.publication?.members;
  const stampOf = ({ oid }: Relation): string | undefined => members?.get(oid)?.stamp;
  // How a lost partition was published no longer matters.
  const lost = new Set(lostPartitions(cursor?.analysis, analysis).map(({ oid }) => oid));
  const added = new Set(newPartitions(cursor?.analysis, analysis));
  const earlier =
    cursor?.stamps && lost.size > 0
      ? decodedRelations(cursor.analysis).map((it) => (lost.has(it.oid) ? cursor.stamps?.[it.oid] : stampOf(it)))
      : relations.filter((it) => !added.has(it)).map(stampOf);
  const stamps = analysis.partitioning ? relations.map((it) => [it.oid, stampOf(it)]) : [];
  return {
    digest: digest([plugin, ...relations.map(stampOf)]),
    stamps: stamps.length > 0 ? Object.fromEntries(stamps) : undefined,
    gap: capture.renewal ?? gapOf(cursor, digest([plugin, ...earlier]), capture, server),
    unpublished: relations
      .filter(({ oid }) => !members?.has(oid) || (analysis.appends && members.get(oid)?.columns))
      .map((relation) => whyUnpublished(relation, capture.name, server)),
    awaited: cursor?.awaited ?? [],
    awaitedFor: cursor?.awaitedFor,
    ...(analysis.union && plugin === "pgoutput" && publishedTenants(cursor, analysis.union, capture, server)),
  };
}

/** Tenants enter and leave the publication one by one, so the digest has an entry for each. */
function publishedTenants(
  cursor: Cursor | undefined,
  { tenants }: Union,
  capture: Capture,
  server: Server,
): Pick<Coverage, "digest" | "gap" | "republished"> {
  const stampOf = (oid: number): string | undefined => capture.publication?.members.get(oid)?.stamp;
  const now = tenants.map(({ schema, relations }) => [schema, digest(relations.map(stampOf))]);
  const was = cursor?.capture.startsWith("[") ? new Map<string, string>(JSON.parse(cursor.capture)) : undefined;
  return {
    digest: JSON.stringify(now),
    gap: capture.renewal ?? gapOf(cursor, (was && cursor?.capture) ?? "", capture, server),
    republished: now.flatMap(([schema, stamps]) => (was?.get(schema) === stamps ? [] : schema)),
  };
}

/** With `tenants`, no other tenant of the union can lack their changes. */
export function awaiting(coverage: Coverage, transactions: number[], tenants?: string[]): Coverage {
  if (transactions.length === 0) return coverage;
  const earlier = coverage.awaited.length > 0 ? coverage.awaitedFor : [];
  return {
    ...coverage,
    awaited: [...new Set([...coverage.awaited, ...transactions])],
    awaitedFor: earlier && tenants && [...new Set([...earlier, ...tenants])],
  };
}

function gapOf(cursor: Cursor | undefined, seenAs: string, capture: Capture, server: Server): Reason | undefined {
  if (!cursor) return undefined;
  if (cursor.owed) return { reason: cursor.owed };
  const [lsn, slot] = [parseLsn(cursor.lsn), capture.slot as Slot];
  const isPromoted = cursor.timeline !== server.timeline;
  const fork = isPromoted && forkGap(cursor, slot, capture.history);
  if (fork) return fork;
  if (slot.confirmed > lsn) {
    return {
      reason: "the slot is ahead of this table, so it no longer holds all of its changes",
      remedy: "If this repeats, something else reads the slot: give this lake a source.slot of its own.",
    };
  }
  const hasRestarted = isPromoted ? !ranAtLastSync(server, cursor) : cursor.serverStartedAt !== server.startedAt;
  if (hasRestarted && (slot.confirmed < lsn || cursor.ahead)) {
    return { reason: "the server has restarted and the slot is behind this table, as after a crash or a restore" };
  }
  return cursor.capture === seenAs ? undefined : { reason: "the way that its sources are published has changed" };
}

/**
 * A primary that is restored from a copy of its files keeps its timeline, so no history tells of it. But its standbys
 * must then be made again, so one that has run since before the table's last sync has followed no such primary.
 */
function ranAtLastSync({ startedAt }: Server, { pass }: Cursor): boolean {
  return pass !== undefined && Date.parse(startedAt) < Date.parse(pass.time);
}

/**
 * The slot of a promoted standby serves a table if the standby had all the WAL that the table's snapshot saw. Then the
 * lake shows a state that this server went through, and the slot, which may lag, has every change since.
 */
function forkGap({ timeline, lsn, ahead }: Cursor, slot: Slot, history: Capture["history"]): Reason | undefined {
  if (history && "reason" in history) return history;
  const shared = history?.get(timeline);
  // Two standbys of one primary can each take the same number. Only on ours was the slot moved after that.
  if (!shared || slot.confirmed <= shared.from || ahead === "unknown")
    return { reason: "the server is on another timeline, after a failover or a restore" };
  if ([lsn, ahead ?? lsn].every((seen) => parseLsn(seen) <= shared.to)) return undefined;
  return {
    reason:
      "the server is on another timeline, which began before the last sync, so the lake may hold rows that it lost",
    remedy: "Name the standby's slot in the primary's synchronized_standby_slots, so that the lake never passes it.",
  };
}

function whyUnpublished(relation: Relation, publication: string, server: Server): Reason {
  const name = readable(relation);
  const hazard = publishingHazard(relation, server);
  if (hazard) {
    const remedy = "Give it a primary key of plain columns, or use plugin: test_decoding.";
    return { reason: `${name} ${hazard}, so publishing it would break the application's updates`, remedy };
  }
  const remedy =
    "The publication must publish insert, update and delete, with no row filter and not via the partition root. " +
    // Without ONLY it would add the children too, whose updates fail if they have no replica identity.
    `If it lacks the table, have the owner run: alter publication ${inStatement(publication)} add table only ${inStatement(relation)}`;
  return { reason: `${name} is not in the publication, or only in part`, remedy };
}
