/** The slot and the publication: making them, and finding where they fall short of what a table needs. */
import { digest } from "../digest.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import { assertUnclaimed, claim } from "../pipeline/slot-ownership.js";
import { stateFolder } from "../pipeline/state.js";
import {
  alignPublication,
  dropPublication,
  type Publication,
  type PublicationGoal,
  publishingHazard,
  readPublication,
} from "../postgres/decoding/publication.js";
import { parseLsn } from "../postgres/lsn.js";
import { assertLogicalWal, UNCAPPED_WAL } from "../postgres/server.js";
import { assertFreeSlot, assertReplicationRight, createSlot, dropSlot, readSlot, type Slot } from "../postgres/slot.js";
import { readable } from "../postgres/sql.js";
import type { Reason } from "../query/reason.js";
import { healthy, type Job } from "../sync/job.js";
import { decodedRelations, subscriptionsOf } from "./changes.js";

export interface Capture {
  /** Undefined if there is none that can be read. */
  slot: Slot | undefined;
  /** Why the slot is, or would be, a new one. */
  renewal: (Reason & { lost?: true }) | undefined;
  publication: Publication | undefined;
}

export function findSlot({ session, config, server }: Pipeline): Promise<Slot | undefined> {
  return readSlot(session.main, config.source.slot, server.database);
}

/** What is there, changing nothing. */
export async function inspectCapture(pipeline: Pipeline): Promise<Capture> {
  const { session, config } = pipeline;
  assertLogicalWal(pipeline.server);
  const slot = await findSlot(pipeline);
  const renewal = renewalOf(slot, pipeline);
  const published = config.source.plugin === "pgoutput";
  const publication = published ? await readPublication(session.main, config.source.slot) : undefined;
  return { slot: renewal ? undefined : slot, renewal, publication };
}

/** Makes what is missing. The publication comes first, since decoding cannot use one younger than the WAL. */
export async function ensureCapture(pipeline: Pipeline, found: Capture, jobs: Job[], adopt: boolean): Promise<Capture> {
  const { session, config, server } = pipeline;
  const old = found.slot ?? (await findSlot(pipeline));
  if (old && !pipeline.known && !adopt) await assertUnclaimed(pipeline);
  if (found.renewal) await assertCanCreate(pipeline, old);

  let { publication } = found;
  if (config.source.plugin === "pgoutput") {
    publication = await alignPublication(session.main, publication, publicationGoal(pipeline, jobs), server);
  }
  if (found.renewal) await renewSlot(pipeline, old);
  if (found.renewal || !pipeline.known || adopt) await claim(pipeline);
  return { ...found, publication, slot: found.renewal ? await findSlot(pipeline) : found.slot };
}

export function publicationGoal({ config: { source, tables } }: Pipeline, followers: Job[]): PublicationGoal {
  return {
    name: source.slot,
    keyColumnsOnly: source.key_columns_only,
    subscriptions: subscriptionsOf(healthy(followers)),
    complete: healthy(followers).length === tables.filter(({ mode }) => mode === "cdc").length,
  };
}

/** Records on the job how its sources are captured, and any gap. */
export function assessCapture(job: Job, capture: Capture): void {
  const { config, server } = job.pipeline;
  const relations = config.source.plugin === "pgoutput" ? decodedRelations(job.analysis) : [];
  const members = capture.publication?.members;
  job.capture = digest([config.source.plugin, ...relations.map(({ oid }) => members?.get(oid)?.stamp)]);
  job.unpublished = relations
    .filter(({ oid }) => !members?.has(oid))
    .map((relation): Reason => {
      const name = readable(relation);
      const hazard = publishingHazard(relation, server);
      if (!hazard) {
        const remedy =
          "The publication must publish insert, update and delete, with no row filter and not via the partition root. " +
          `If it lacks the table, have the owner run: alter publication ${readable(config.source.slot)} add table ${name}`;
        return { reason: `${name} is not in the publication, or only in part`, remedy };
      }
      const remedy = "Give it a primary key of plain columns, or use plugin: test_decoding.";
      return { reason: `${name} ${hazard}, so publishing it would break the application's updates`, remedy };
    });
  job.gap = capture.renewal ?? gapOf(job, capture.slot as Slot);
}

function gapOf({ saved, capture, pipeline: { server } }: Job, slot: Slot): Reason | undefined {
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
  return saved.capture === capture ? undefined : { reason: "the way that its sources are published has changed" };
}

function renewalOf(slot: Slot | undefined, { config: { source } }: Pipeline): Capture["renewal"] {
  if (!slot) return { reason: `the slot ${source.slot} is new or missing, and holds no earlier changes` };
  if (slot.lost) {
    const remedy = "Sync more often, or raise max_slot_wal_keep_size.";
    return {
      reason: `the server invalidated the slot ${source.slot} and removed the WAL that it needed`,
      remedy,
      lost: true,
    };
  }
  return slot.plugin === source.plugin
    ? undefined
    : { reason: `the slot's plugin changed from ${slot.plugin} to ${source.plugin}` };
}

/** A slot that nothing can confirm would fill the server's disk, so all else is tried first. */
async function assertCanCreate({ session, server, lake, config }: Pipeline, old: Slot | undefined): Promise<void> {
  await assertReplicationRight(session.main, server);
  if (!old) await assertFreeSlot(session.main);
  const probe = `${stateFolder(config.source.slot)}/write-test`;
  await lake.put(probe, new Uint8Array());
  await lake.delete(probe);
}

async function renewSlot(
  { session, config, server, runtime: { logger } }: Pipeline,
  old: Slot | undefined,
): Promise<void> {
  const { slot: name, plugin } = config.source;
  if (old) await dropSlot(session.main, name, server);
  // Left in place, it would go on restricting its tables' updates for nothing.
  if (old?.plugin === "pgoutput" && plugin !== "pgoutput") await dropPublication(session.main, name);
  const patience = setTimeout(() => logger?.info("Creating the slot waits for open transactions to end…"), 3000);
  await createSlot(session.main, name, plugin, server).finally(() => clearTimeout(patience));
  logger?.info(
    `Created the replication slot ${name}. Postgres keeps WAL for it until the next sync; ` +
      "when you stop syncing, remove it with `pg2delta drop`.",
  );
  if (server.walCap === null) logger?.warn(`${UNCAPPED_WAL.message}. ${UNCAPPED_WAL.remedy}`);
}
