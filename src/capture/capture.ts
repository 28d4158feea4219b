/**
 * capture/ finds which keys changed: the slot and its gaps, the peek, routing each change to the tables that it may
 * affect, and resolving changes to keys. This file makes the slot and the publication.
 * https://www.postgresql.org/docs/current/logicaldecoding.html
 */
import type { Pipeline } from "../pipeline/pipeline.js";
import { followsSlot, type PreparedTable } from "../pipeline/prepare.js";
import { assertUnclaimed, claim } from "../pipeline/slot-ownership.js";
import { stateFolder } from "../pipeline/state.js";
import {
  alignPublication,
  dropPublication,
  type Publication,
  type PublicationGoal,
  readPublication,
} from "../postgres/decoding/publication.js";
import { assertLogicalWal, UNCAPPED_WAL } from "../postgres/server.js";
import type { Session } from "../postgres/session.js";
import {
  assertFreeSlot,
  assertReplicationRight,
  createSlot,
  dropSlot,
  lossOf,
  readSlot,
  type Slot,
} from "../postgres/slot.js";
import type { Reason } from "../query/reason.js";
import type { Logger } from "../runtime.js";
import { type Plugin, subscriptionsOf } from "./subscriptions.js";

/** The slot and, with pgoutput, the publication. */
export interface Capture {
  /** Of both. */
  name: string;
  plugin: Plugin;
  /** Undefined if there is none that can be read. */
  slot: Slot | undefined;
  /** Why the slot is, or would be, a new one. */
  renewal: (Reason & { lost?: true; lostReason?: string }) | undefined;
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
  const { slot: name, plugin } = config.source;
  const publication = plugin === "pgoutput" ? await readPublication(session.main, name) : undefined;
  return { name, plugin, slot: renewal ? undefined : slot, renewal, publication };
}

/** Makes what is missing. The publication comes first, since decoding cannot use one younger than the WAL. */
export async function ensureCapture(
  pipeline: Pipeline,
  found: Capture,
  tables: PreparedTable[],
  adopt: boolean,
): Promise<Capture> {
  const { session, config, server } = pipeline;
  const old = found.slot ?? (await findSlot(pipeline));
  if (old && !pipeline.state.exists && !adopt) await assertUnclaimed(pipeline);
  if (found.renewal) await assertCanCreate(pipeline, old);

  let { publication } = found;
  if (config.source.plugin === "pgoutput") {
    publication = await alignPublication(session.main, publication, publicationGoal(pipeline, tables), server);
  }
  if (found.renewal) await renewSlot(pipeline, old);
  if (found.renewal || !pipeline.state.exists || adopt) await claim(pipeline);
  return { ...found, publication, slot: found.renewal ? await findSlot(pipeline) : found.slot };
}

export function publicationGoal({ config }: Pipeline, tables: PreparedTable[]): PublicationGoal {
  const { source } = config;
  const followers = tables.filter(followsSlot);
  return {
    name: source.slot,
    keyColumnsOnly: source.key_columns_only,
    subscriptions: subscriptionsOf(followers),
    complete: followers.length === config.tables.filter(({ mode }) => mode === "cdc").length,
  };
}

function renewalOf(slot: Slot | undefined, { config: { source } }: Pipeline): Capture["renewal"] {
  if (!slot) return { reason: `the slot ${source.slot} is new or missing, and holds no earlier changes` };
  if (slot.lost) {
    const { cause, prevention: remedy } = lossOf(slot.lostReason);
    const reason = `the server invalidated the slot ${source.slot}, because ${cause}`;
    return { reason, remedy, lost: true, lostReason: slot.lostReason ?? undefined };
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
  const patience = setTimeout(() => void nameBlockers(session, logger), 2000);
  await createSlot(session.main, name, plugin, server).finally(() => clearTimeout(patience));
  logger?.info(
    `Created the replication slot ${name}. Postgres keeps WAL for it until the next sync; ` +
      "when you stop syncing, remove it with `pg2delta drop`.",
  );
  if (server.walCap === null) logger?.warn(`${UNCAPPED_WAL.message}. ${UNCAPPED_WAL.remedy}`);
}

/** The main connection is the one that waits, so another one looks. It is a warning, since the wait has no end of its own. */
async function nameBlockers({ pool }: Session, logger: Logger | undefined): Promise<void> {
  const { describeTransactions, howToEnd, longTransactions } = await import("../postgres/activity.js");
  const open = await pool.use(longTransactions).catch(() => []);
  if (open.length === 0) logger?.info("Creating the slot waits for open transactions to end…");
  else logger?.warn(`creating the slot waits for ${describeTransactions(open)}. ${howToEnd(open)}`);
}
