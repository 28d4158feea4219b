/** Reads the slot once for all tables, up to the run's snapshot, without consuming it. */
import { messageOf, Pg2DeltaError } from "../errors.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { PreparedTable } from "../pipeline/prepare.js";
import { isOverflow, reconcileRecovers } from "../pipeline/recovery.js";
import type { Decoder, Subscription } from "../postgres/decoding/decoder.js";
import { hasChanges, peek } from "../postgres/decoding/peek.js";
import { testDecoding } from "../postgres/decoding/test-decoding.js";
import type { Lsn } from "../postgres/lsn.js";
import type { Session } from "../postgres/session.js";
import type { SharedSnapshot } from "../postgres/shared-snapshot.js";
import { type Slot, slotFailure } from "../postgres/slot.js";
import { flushWal, lingeringTransactions, takeSnapshot } from "../postgres/snapshot.js";
import type { Reason } from "../query/reason.js";
import { findSlot } from "./capture.js";
import type { PendingChanges } from "./pending.js";
import { ChangeRouter } from "./router.js";
import { subscriptionsOf } from "./subscriptions.js";

const OVERFLOW_REMEDIES = {
  test_decoding:
    "test_decoding decodes the changes of every table, also those that the lake does not read. Set " +
    "`source.plugin: pgoutput`, which decodes only its own; or sync more often, or give the server more temporary space.",
  pgoutput: "Sync more often, set source.key_columns_only, or give the server more temporary space (temp_file_limit).",
};

export interface Peeked {
  /** How far the slot may be confirmed, once the tables equal the snapshot. */
  confirmable: Lsn;
  /** By table; one that is absent has none. */
  changes?: Map<string, PendingChanges>;
  /** Set if the slot could not be decoded, with the transactions whose changes may be skipped with it. */
  undecodable?: { gap: Reason; awaited: number[] };
}

const lastDecoders = new WeakMap<Session, Decoder>();

/**
 * A cheap guess, for a watch, at whether the tables of this session's last run have changes. It records and confirms
 * nothing, so a wrong answer only delays a run. Call it under the slot's lock.
 */
export async function mayHaveChanges(session: Session, slot: string): Promise<boolean> {
  const decoder = lastDecoders.get(session);
  return !decoder || hasChanges(session.main, slot, decoder);
}

export async function peekChanges(
  pipeline: Pipeline,
  tables: PreparedTable[],
  slot: Slot,
  snapshot: SharedSnapshot,
): Promise<Peeked> {
  const { session, server, config } = pipeline;
  const upTo = snapshot.position;
  if (slot.confirmed >= upTo) return { confirmable: slot.confirmed };
  await flushWal(session, upTo);
  const subscriptions = subscriptionsOf(tables);
  const decoder = await decoderFor(pipeline, subscriptions);
  lastDecoders.set(session, decoder);
  const request = { slot: slot.name, decoder, snapshot: snapshot.mvcc, from: slot.confirmed, upTo };
  const router = new ChangeRouter(tables, subscriptions, config.source.plugin);
  try {
    const confirmable = await session.main.savepoint(() => peek(session.main, request, router));
    if ((await findSlot(pipeline))?.confirmed === slot.confirmed) return { confirmable, changes: router.changes };
  } catch (error) {
    if (!reconcileRecovers("peek", error)) throw slotFailure(error, slot.name, server);
    const gap = {
      reason: `the slot's changes cannot be decoded: ${messageOf(error).split("\n")[0]}`,
      remedy: isOverflow(error) ? OVERFLOW_REMEDIES[config.source.plugin] : undefined,
    };
    return { confirmable: upTo, changes: router.changes, undecodable: { gap, awaited: await unseenBy(snapshot) } };
  }
  throw new Pg2DeltaError("BUSY", `another program moved the slot ${slot.name} during the run`, {
    remedy: "Give this lake a source.slot of its own, then run again.",
  });
}

/** The transactions that may have committed before the snapshot's position without being visible to it. */
function unseenBy({ session, mvcc }: SharedSnapshot): Promise<number[]> {
  return session.pool.use(async (connection) => {
    const open = await lingeringTransactions(connection, 0);
    return [...open, ...mvcc.endedBy((await takeSnapshot(connection)).snapshot)];
  });
}

async function decoderFor({ config: { source }, server }: Pipeline, subscriptions: Subscription[]): Promise<Decoder> {
  if (source.plugin === "test_decoding") return testDecoding(subscriptions, server.encoding);
  return (await import("../postgres/decoding/pgoutput.js")).pgoutput(subscriptions, source.slot);
}
