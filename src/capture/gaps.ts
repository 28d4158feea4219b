/** Where the slot falls short of what one table needs. These are pure functions of what a run found. */
import { digest } from "../digest.js";
import type { PreparedTable } from "../pipeline/prepare.js";
import type { TableState } from "../pipeline/state.js";
import type { Relation } from "../postgres/catalog/relations.js";
import { publishingHazard } from "../postgres/decoding/publication.js";
import { parseLsn } from "../postgres/lsn.js";
import type { Server } from "../postgres/server.js";
import type { Slot } from "../postgres/slot.js";
import { readable } from "../postgres/sql.js";
import { newPartitions } from "../query/migrations.js";
import type { Reason } from "../query/reason.js";
import type { Capture } from "./capture.js";
import { decodedRelations } from "./subscriptions.js";

/** How well the slot covers one table. */
export interface Coverage {
  /** A digest of how the slot sees the table's sources, as `TableState.capture`. */
  readonly digest: string;
  /** Why the slot may lack changes that the table needs. */
  readonly gap?: Reason;
  /** Its sources that the publication leaves out. */
  readonly unpublished: Reason[];
  /** Transactions whose changes may never be decoded, as `TableState.awaited`. */
  readonly awaited: number[];
}

/** For a table that does not follow the slot. */
export function noCoverage(saved: TableState | undefined): Coverage {
  return { digest: "", unpublished: [], awaited: saved?.awaited ?? [] };
}

export function coverageOf(
  { saved, analysis }: Pick<PreparedTable, "saved" | "analysis">,
  capture: Capture,
  server: Server,
): Coverage {
  const relations = capture.plugin === "pgoutput" ? decodedRelations(analysis) : [];
  const members = capture.publication?.members;
  const digestOf = (sources: Relation[]): string =>
    digest([capture.plugin, ...sources.map(({ oid }) => members?.get(oid)?.stamp)]);
  const added = new Set(newPartitions(saved?.analysis, analysis));
  return {
    digest: digestOf(relations),
    gap:
      capture.renewal ?? gapOf(saved, digestOf(relations.filter((it) => !added.has(it))), capture.slot as Slot, server),
    unpublished: relations
      .filter(({ oid }) => !members?.has(oid))
      .map((relation) => whyUnpublished(relation, capture.name, server)),
    awaited: saved?.awaited ?? [],
  };
}

export function awaiting(coverage: Coverage, transactions: number[]): Coverage {
  return { ...coverage, awaited: [...new Set([...coverage.awaited, ...transactions])] };
}

function gapOf(saved: TableState | undefined, seenAs: string, slot: Slot, server: Server): Reason | undefined {
  if (!saved) return undefined;
  if (saved.owed) return { reason: saved.owed };
  const lsn = parseLsn(saved.lsn);
  if (saved.timeline !== server.timeline)
    return { reason: "the server is on another timeline, after a failover or a restore" };
  if (slot.confirmed > lsn) {
    return {
      reason: "the slot is ahead of this table, so it no longer holds all of its changes",
      remedy: "If this repeats, something else reads the slot: give this lake a source.slot of its own.",
    };
  }
  if (saved.serverStartedAt !== server.startedAt && (slot.confirmed < lsn || saved.aheadOfLsn)) {
    return { reason: "the server has restarted and the slot is behind this table, as after a crash or a restore" };
  }
  return saved.capture === seenAs ? undefined : { reason: "the way that its sources are published has changed" };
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
    `If it lacks the table, have the owner run: alter publication ${readable(publication)} add table ${name}`;
  return { reason: `${name} is not in the publication, or only in part`, remedy };
}
