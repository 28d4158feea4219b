/**
 * capture/ finds which keys changed: the slot and its gaps, the peek, routing each change to the tables that it may
 * affect, and resolving changes to keys. This file makes the slot and the publication.
 * https://www.postgresql.org/docs/current/logicaldecoding.html
 */

import {
  alignPublication,
  dropPublication,
  type Publication,
  type PublicationGoal,
  readPublication,
} from "../postgres/decoding/publication.js";
import type { TimelineHistory } from "../postgres/failover.js";
import { storableMessage } from "../postgres/failures.js";
import type { ConnectionPool } from "../postgres/pool.js";
import { assertLogicalWal, UNCAPPED_WAL } from "../postgres/server.js";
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
import { withBacklog } from "../state/spans.js";
import { stateFolder } from "../state/state.js";
import type { Context } from "../tables/context.js";
import { followsSlot, type PreparedTable } from "../tables/prepare.js";
import { assertUnclaimed, claim } from "./ownership.js";
import { type Plugin, pluginFor, subscriptionsOf } from "./subscriptions.js";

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
  /** Read only for a failover slot, while a table stands on another timeline. */
  history?: TimelineHistory | Reason;
}

export function findSlot({ connection, config, server }: Context): Promise<Slot | undefined> {
  return readSlot(connection, config.source.slot, server.database);
}

/** What is there, changing nothing. */
export async function inspectCapture(context: Context): Promise<Capture> {
  const { connection, config } = context;
  assertLogicalWal(context.server);
  const slot = await findSlot(context);
  const renewal = renewalOf(slot, context);
  const { slot: name, plugin } = config.source;
  const publication = plugin === "pgoutput" ? await readPublication(connection, name) : undefined;
  const history = slot?.failover && !renewal ? await historyIfNeeded(context) : undefined;
  return { name, plugin, slot: renewal ? undefined : slot, renewal, publication, history };
}

async function historyIfNeeded({ connection, config, server, state }: Context): Promise<Capture["history"]> {
  const isElsewhere = (name: string): boolean => {
    const saved = state.table(name);
    return saved !== undefined && withBacklog(saved, state.backlog(name)).timeline !== server.timeline;
  };
  if (!config.tables.some(({ name, mode }) => mode === "cdc" && isElsewhere(name))) return undefined;
  const { readTimelineHistory } = await import("../postgres/failover.js");
  return readTimelineHistory(connection, server.timeline).catch((error) => ({
    reason: `the server is on another timeline, and its history cannot be read: ${storableMessage(error)}`,
    remedy: "Let the role open one replication connection: not through a pooler, and within max_wal_senders.",
  }));
}

/** Makes what is missing. The publication comes first, since decoding cannot use one younger than the WAL. */
export async function ensureCapture(
  context: Context,
  found: Capture,
  tables: PreparedTable[],
  adopt: boolean,
): Promise<Capture> {
  const { connection, config, server } = context;
  const old = found.slot ?? (await findSlot(context));
  if (old && !context.state.exists && !adopt) await assertUnclaimed(context);
  if (found.renewal) await assertCanCreate(context, old);

  let { publication } = found;
  if (config.source.plugin === "pgoutput") {
    publication = await alignPublication(connection, publication, publicationGoal(context, tables), server);
  }
  if (found.renewal) await renewSlot(context, old);
  if (found.renewal || !context.state.exists || adopt) await claim(context);
  return { ...found, publication, slot: found.renewal ? await findSlot(context) : found.slot };
}

export function publicationGoal({ config }: Context, tables: PreparedTable[]): PublicationGoal {
  const { source } = config;
  const followers = tables.filter(followsSlot);
  return {
    name: source.slot,
    keyColumnsOnly: source.key_columns_only,
    subscriptions: subscriptionsOf(followers.filter(({ analysis }) => pluginFor(analysis, "pgoutput") === "pgoutput")),
    complete: followers.length === config.tables.filter(({ mode }) => mode === "cdc").length,
  };
}

function renewalOf(slot: Slot | undefined, { config: { source } }: Context): Capture["renewal"] {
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
async function assertCanCreate({ connection, server, lake, config }: Context, old: Slot | undefined): Promise<void> {
  await assertReplicationRight(connection, server);
  if (!old) await assertFreeSlot(connection);
  const probe = `${stateFolder(config.source.slot)}/write-test`;
  // Written as a commit is, which some stores and disks cannot do.
  await lake.putIfAbsent(probe, new Uint8Array());
  await lake.delete(probe);
}

async function renewSlot(
  { connection, pool, config, server, runtime: { logger } }: Context,
  old: Slot | undefined,
): Promise<void> {
  const { slot: name, plugin } = config.source;
  if (old) await dropSlot(connection, name, server);
  // Left in place, it would go on restricting its tables' updates for nothing.
  if (old?.plugin === "pgoutput" && plugin !== "pgoutput") await dropPublication(connection, name);
  const patience = setTimeout(() => void nameBlockers(pool, logger), 2000);
  await createSlot(connection, name, plugin, server).finally(() => clearTimeout(patience));
  logger?.info(
    `Created the replication slot ${name}. Postgres keeps WAL for it until the next sync; ` +
      "when you stop syncing, remove it with `pg2delta drop`.",
  );
  if (server.walCap === null) logger?.warn(`${UNCAPPED_WAL.message}. ${UNCAPPED_WAL.remedy}`);
}

/** The main connection is the one that waits, so another one looks. It is a warning, since the wait has no end of its own. */
async function nameBlockers(pool: ConnectionPool, logger: Logger | undefined): Promise<void> {
  const { describeTransactions, howToEnd, longTransactions } = await import("../postgres/activity.js");
  const open = await pool.use(longTransactions).catch(() => []);
  if (open.length === 0) logger?.info("Creating the slot waits for open transactions to end…");
  else logger?.warn(`creating the slot waits for ${describeTransactions(open)}. ${howToEnd(open)}`);
}
