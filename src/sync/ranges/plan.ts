/** Which first loads go by ranges: those that have a manifest that still holds, and those that are worth a new one. */
import { randomBytes } from "node:crypto";
import type { Capture } from "../../capture/capture.js";
import { coverageOf } from "../../capture/gaps.js";
import { layoutFor, type TableDefinition } from "../../delta/schema/definition.js";
import { digest } from "../../digest.js";
import { definitionOf, propertiesDigest } from "../../pipeline/definition.js";
import { type Manifest, ManifestStore } from "../../pipeline/manifest.js";
import type { Pipeline } from "../../pipeline/pipeline.js";
import { followsSlot, type PreparedTable } from "../../pipeline/prepare.js";
import { inReadingTurns } from "../../postgres/locks.js";
import { formatLsn, type Lsn } from "../../postgres/lsn.js";
import type { Slot } from "../../postgres/slot.js";
import { lingeringTransactions, takeSnapshot } from "../../postgres/snapshot.js";
import { redefinition } from "../../query/migrations.js";
import { mirrorsRows } from "../../query/partition-rows.js";
import type { CoveredTable } from "../observe.js";
import { type Cut, cutTable } from "./cut.js";
import { workerCount } from "./workers.js";

export interface Load {
  table: PreparedTable;
  manifest: Manifest;
  store: ManifestStore;
}

export interface PlanOptions {
  /** The tables that `stagedTables` found. */
  staged: string[];
  /** Share the ranges among this many parts, beginning with `firstPart`. */
  parts?: number;
  firstPart?: number;
}

/** For a table that is not in the lake yet, and whose analysis is current. Undefined if it loads under one snapshot. */
export async function planLoad(
  pipeline: Pipeline,
  table: CoveredTable,
  capture: Capture | undefined,
  { staged, parts, firstPart = 0 }: PlanOptions,
): Promise<Load | undefined> {
  const { config, lake, session, runtime } = pipeline;
  const { name } = table.config;
  const store = new ManifestStore(lake, config.source.slot, name);
  const slot = followsOwnKey(table) ? capture?.slot : undefined;
  let manifest = staged.includes(name) ? await store.read() : undefined;
  if (manifest) {
    const reason = whyNotResumable(pipeline, table, manifest, slot && capture);
    if (reason) {
      runtime.logger?.info(`The first load of ${name} starts again: ${reason}.`);
      manifest = undefined;
    } else if (!parts || parts === manifest.parts) return { table, manifest, store };
  }
  if (!manifest) {
    if (staged.includes(name)) await store.remove();
    if (!slot) return undefined;
    const workers = (bytes: number): number => workerCount(pipeline, session.pool.size, bytes);
    const options = { workers, parts, evenIfOne: !!config.source.replica };
    const cut = await inReadingTurns(session, () => cutTable(session.main, table, options));
    if (!cut) return undefined;
    manifest = await newManifest(pipeline, table, slot, cut);
  }
  if (parts) manifest = { ...manifest, parts, firstPart: firstPart % parts };
  await store.write(manifest);
  return { table, manifest, store };
}

/** Why ranges that this server gives now, for this table, would not fit the manifest. */
export function whyNotSameLoad(pipeline: Pipeline, table: PreparedTable, manifest: Manifest): string | undefined {
  const { state, server } = pipeline;
  if (manifest.source !== state.source) return "it was begun from another database";
  // The server may have lost commits that a range saw, and the slot would not say so.
  if (manifest.state.serverStartedAt !== server.startedAt) return "the server has restarted";
  const redefined = redefinition(manifest.state.analysis, table.analysis);
  if (redefined) return redefined;
  return manifest.layout === layoutDigest(stagedDefinition(pipeline, table, manifest))
    ? undefined
    : "its layout changed";
}

/** Every range has the columns that the table had when it was cut. The last step adds any that came since. */
export function stagedDefinition(
  { state, config }: Pipeline,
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
function whyNotResumable(
  pipeline: Pipeline,
  table: PreparedTable,
  manifest: Manifest,
  capture: Capture | undefined,
): string | undefined {
  const reason = whyNotSameLoad(pipeline, table, manifest);
  if (reason || !capture) return reason ?? "the slot cannot follow its changes";
  return coverageOf({ ...table, saved: manifest.state }, capture, pipeline.server).gap?.reason;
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
async function startingPosition({ session }: Pipeline, slot: Slot): Promise<Lsn> {
  const { position } = await takeSnapshot(session.main);
  if (position <= slot.confirmed) return slot.confirmed;
  return (await lingeringTransactions(session.main)).length === 0 ? position : slot.confirmed;
}

async function newManifest(pipeline: Pipeline, table: CoveredTable, slot: Slot, cut: Cut): Promise<Manifest> {
  const { session, server, state } = pipeline;
  const { config, analysis, coverage } = table;
  // The slot may lack these transactions' changes. Once they have ended, every range sees them.
  const { awaited: open } = coverage;
  const awaited = open.length > 0 ? await lingeringTransactions(session.main, session.lockTimeoutMs, open) : [];
  const now = new Date().toISOString();
  return {
    id: randomBytes(6).toString("hex"),
    source: state.source,
    layout: layoutDigest(table.definition),
    bounds: cut.bounds,
    bytes: cut.bytes,
    parts: 1,
    firstPart: 0,
    state: {
      lsn: formatLsn(await startingPosition(pipeline, slot)),
      aheadOfLsn: true,
      timeline: server.timeline,
      serverStartedAt: server.startedAt,
      capture: coverage.digest,
      awaited,
      delta: { id: "", version: -1, commit: null },
      rows: cut.rows,
      properties: propertiesDigest(config),
      analysis: structuredClone(analysis),
      strategy: "initial",
      lastSuccess: now,
      lastChange: now,
      lastVacuum: now,
    },
  };
}
