/**
 * write/ranges/ reads a large table as ranges of its key. In a first load each range has a short transaction of its own,
 * under any snapshot later than the load's position, so ranges share nothing: they resume, and run on threads, on a
 * replica or on other machines. This file chooses those loads. See docs/first-loads.md.
 */

import { randomBytes } from "node:crypto";
import type { Capture } from "../../capture/capture.js";
import type { CoveredTable } from "../../capture/gaps.js";
import { layoutFor, type TableDefinition } from "../../delta/schema/definition.js";
import { digest } from "../../digest.js";
import type { Connection } from "../../postgres/connection.js";
import { readInShortTries } from "../../postgres/locks.js";
import { formatLsn, type Lsn } from "../../postgres/lsn.js";
import type { ConnectionPool } from "../../postgres/pool.js";
import type { Slot } from "../../postgres/slot.js";
import { lingeringTransactions, takeSnapshot } from "../../postgres/snapshot.js";
import { lostPartitions } from "../../query/lost-partitions.js";
import { redefinition } from "../../query/migrations.js";
import { mirrorsRows } from "../../query/partition-rows.js";
import type { Receipt } from "../../state/manifest.js";
import { type Manifest, ManifestStore, stagedTables } from "../../state/manifest.js";
import type { Context } from "../../tables/context.js";
import { definitionOf } from "../../tables/definition.js";
import type { OrFailure } from "../../tables/failure.js";
import { mapTables } from "../../tables/failure.js";
import { followsSlot, type PreparedTable } from "../../tables/prepare.js";
import { cutTable } from "./cut.js";
import { workerCount } from "./workers.js";

/**
 * Of the tables that are not in the lake yet, those with a manifest that still holds, or that are worth a new one, come
 * back `loading`. The others load under one snapshot. With `parts`, consecutive ranges go to consecutive parts.
 */
export async function planLoads(
  context: Context,
  tables: OrFailure<CoveredTable>[],
  capture: Capture | undefined,
  parts?: number,
): Promise<OrFailure<CoveredTable>[]> {
  const begun = await stagedTables(context.lake, context.config.source.slot);
  let firstPart = 0;
  // `stage --parts` reads nothing but its small samples, and so does not wait for a replica.
  const replica = parts ? undefined : context.replica;
  let caughtUp: Promise<{ pool: ConnectionPool }> | undefined;
  const samplers = async (): Promise<ConnectionPool> => {
    caughtUp ??= replica?.caughtUp(context);
    return ((await caughtUp) ?? context).pool;
  };
  return mapTables(context, tables, async (table): Promise<CoveredTable> => {
    if (table.phase.kind === "following") return table;
    const { name } = table.config;
    const store = new ManifestStore(context.lake, context.config.source.slot, name);
    const slot = followsOwnKey(table) ? capture?.slot : undefined;
    const resumed = resumable(context, table, slot);
    if (!resumed && begun.includes(name)) await store.remove();
    let manifest = resumed ?? (slot && (await newManifest(context, table, slot, samplers, parts)));
    if (!manifest) return { ...table, phase: { kind: "new" }, cursor: undefined };

    if (parts && (!resumed || parts !== manifest.parts))
      manifest = { ...manifest, parts, firstPart: firstPart % parts };
    if (manifest !== resumed) await store.write(manifest);
    firstPart += manifest.bounds.length + 1;
    const written = resumed ? await store.receipts(manifest) : new Map<number, Receipt>();
    const receipts = [...written].sort(([a], [b]) => a - b).map(([, receipt]) => receipt);
    const isWhole = receipts.length > manifest.bounds.length;
    const staged = isWhole ? { receipts, definition: stagedDefinition(context, table, manifest) } : undefined;
    return { ...table, phase: { kind: "loading", manifest, staged }, cursor: resumed ? table.cursor : manifest.state };
  });
}

/** Why ranges that this server gives now, for this table, would not fit the manifest. */
export function whyNotSameLoad(context: Context, table: PreparedTable, manifest: Manifest): string | undefined {
  const { state, server } = context;
  if (manifest.source !== state.source) return "it was begun from another database";
  // The server may have lost commits that a range saw, and the slot would not say so.
  if (manifest.state.serverStartedAt !== server.startedAt) return "the server has restarted";
  const redefined = redefinition(manifest.state.analysis, table.analysis);
  if (redefined) return redefined;
  if (lostPartitions(manifest.state.analysis, table.analysis).length > 0)
    return "a partition was dropped, detached, truncated or rewritten";
  return manifest.layout === layoutDigest(stagedDefinition(context, table, manifest))
    ? undefined
    : "its layout changed";
}

/** Every range has the columns that the table had when it was cut. The last step adds any that came since. */
export function stagedDefinition(
  { state, config }: Context,
  table: PreparedTable,
  manifest: Manifest,
): TableDefinition {
  return definitionOf(table.config, manifest.state.analysis, {
    source: state.source,
    slot: config.source.slot,
    creates: true,
  });
}

/** A gap would make the last step read the whole table in one transaction; reading its ranges again costs less. */
function resumable(context: Context, table: CoveredTable, slot: Slot | undefined): Manifest | undefined {
  if (table.phase.kind !== "loading") return undefined;
  const { manifest } = table.phase;
  // Its last step copes with anything, if need be by comparing; a load that always began again might never end.
  if (table.loaded === manifest.id && table.cursor) return manifest;
  const reason =
    whyNotSameLoad(context, table, manifest) ??
    (slot ? table.coverage.gap?.reason : "the slot cannot follow its changes");
  if (reason) context.runtime.logger?.info(`The first load of ${table.config.name} starts again: ${reason}.`);
  return reason ? undefined : manifest;
}

/** Whether the slot names every row that changes, by the key that ranges are cut by. */
function followsOwnKey(table: CoveredTable): boolean {
  const { origin, rules, relations, blindSpots } = table.analysis;
  const isFollowed = followsSlot(table) && blindSpots.length === 0 && table.coverage.unpublished.length === 0;
  return isFollowed && origin !== undefined && rules.length === 1 && mirrorsRows(table.analysis, relations);
}

function layoutDigest(definition: TableDefinition): string {
  return digest({ ...layoutFor(definition), fileSize: undefined });
}

/**
 * A position that every later snapshot is past. The slot's own always is, but the slot may hold the very statements
 * that filled the table. A commit is in the WAL before it is visible, so the present one must outlast what is open.
 */
async function startingPosition(connection: Connection, position: Lsn, slot: Slot): Promise<Lsn> {
  if (position <= slot.confirmed) return slot.confirmed;
  return (await lingeringTransactions(connection)).length === 0 ? position : slot.confirmed;
}

/** Undefined if the table is not worth cutting. */
async function newManifest(
  context: Context,
  table: CoveredTable,
  slot: Slot,
  samplers: () => Promise<ConnectionPool>,
  parts?: number,
): Promise<Manifest | undefined> {
  const { connection, pool, server, state, config } = context;
  const workers = (bytes: number): number => workerCount(context, pool.size, bytes);
  const options = { workers, parts, evenIfOne: !!config.source.replica };
  const cut = await (await samplers()).use((reader) =>
    readInShortTries(reader, () => cutTable(reader, table, options, table.meter)),
  );
  if (!cut) return undefined;
  // The slot may lack these transactions' changes. Once they have ended, every range sees them.
  const { awaited: open, digest: capture, stamps } = table.coverage;
  const awaited = open.length > 0 ? await lingeringTransactions(connection, connection.lockTimeoutMs, open) : [];
  const { position, clock } = await takeSnapshot(connection);
  const lsn = formatLsn(await startingPosition(connection, position, slot));
  return {
    id: randomBytes(6).toString("hex"),
    source: state.source,
    layout: layoutDigest(table.definition),
    bounds: cut.bounds,
    bytes: cut.bytes,
    parts: 1,
    firstPart: 0,
    state: {
      lsn,
      ahead: "unknown",
      pass: { lsn, time: new Date().toISOString() },
      clock: table.analysis.moving && clock,
      timeline: server.timeline,
      serverStartedAt: server.startedAt,
      capture,
      stamps,
      awaited,
      rows: cut.rows,
      analysis: structuredClone(table.analysis),
    },
  };
}
