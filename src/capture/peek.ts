/** Reads the slot once for all tables, up to the run's snapshot, without consuming it. */

import { Pg2DeltaError } from "../errors.js";
import type { Decoder, Subscription } from "../postgres/decoding/decoder.js";
import { peek } from "../postgres/decoding/peek.js";
import { testDecoding } from "../postgres/decoding/test-decoding.js";
import { storableMessage } from "../postgres/failures.js";
import type { Lsn } from "../postgres/lsn.js";
import type { ConnectionPool } from "../postgres/pool.js";
import type { SharedSnapshot } from "../postgres/shared-snapshot.js";
import { type Slot, slotFailure } from "../postgres/slot.js";
import { flushWal, lingeringTransactions, takeSnapshot } from "../postgres/snapshot.js";
import type { Reason } from "../query/reason.js";
import type { Context } from "../tables/context.js";
import { isOverflow, reconcileRecovers } from "../tables/recovery.js";
import { findSlot } from "./capture.js";
import { identityRemedies } from "./full-identity.js";
import type { PendingChanges } from "./pending.js";
import type { Follower } from "./router.js";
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
  /** By table; one that is absent has none. The caller releases them. */
  changes?: Map<string, PendingChanges>;
  decoder?: Decoder;
  /** Set if the slot could not be decoded, with the transactions whose changes may be skipped with it. */
  undecodable?: { gap: Reason; awaited: number[] };
}

export async function peekChanges(
  context: Context,
  tables: Follower[],
  slot: Slot,
  snapshot: SharedSnapshot,
): Promise<Peeked> {
  const { connection, pool, server, config } = context;
  const upTo = snapshot.position;
  if (slot.confirmed >= upTo) return { confirmable: slot.confirmed };
  await flushWal(connection, pool, upTo);
  if (slot.awaitsStandbys) await (await import("../postgres/failover.js")).awaitStandbys(connection, slot, upTo);
  const subscriptions = subscriptionsOf(tables);
  const decoder = await decoderFor(context, subscriptions);
  const request = { slot: slot.name, decoder, snapshot: snapshot.mvcc, from: slot.confirmed, upTo };
  const router = new ChangeRouter(tables, subscriptions, config.source.plugin, await identityRemedies(context, tables));
  const refuse = async (error: unknown): Promise<never> => {
    for (const changes of router.changes.values()) await changes.release();
    throw error;
  };
  try {
    const read = (): Promise<Lsn> => peek(connection, request, router);
    const confirmable = await (snapshot.holder === connection ? connection.savepoint(read) : read());
    if ((await findSlot(context))?.confirmed === slot.confirmed)
      return { confirmable, changes: router.changes, decoder };
  } catch (error) {
    if (!reconcileRecovers("peek", error)) return refuse(slotFailure(error, slot.name, server));
    const gap = {
      reason: `the slot's changes cannot be decoded: ${storableMessage(error)}`,
      remedy: isOverflow(error) ? OVERFLOW_REMEDIES[config.source.plugin] : undefined,
    };
    return {
      confirmable: upTo,
      changes: router.changes,
      undecodable: { gap, awaited: await unseenBy(pool, snapshot) },
    };
  }
  const remedy = "Give this lake a source.slot of its own, then run again.";
  return refuse(new Pg2DeltaError("BUSY", `another program moved the slot ${slot.name} during the run`, { remedy }));
}

/** The transactions that may have committed before the snapshot's position without being visible to it. */
function unseenBy(pool: ConnectionPool, { mvcc }: SharedSnapshot): Promise<number[]> {
  return pool.use(async (connection) => {
    const open = await lingeringTransactions(connection, 0);
    return [...open, ...mvcc.endedBy((await takeSnapshot(connection)).snapshot)];
  });
}

async function decoderFor({ config: { source }, server }: Context, subscriptions: Subscription[]): Promise<Decoder> {
  if (source.plugin === "test_decoding") return testDecoding(subscriptions, server.encoding);
  return (await import("../postgres/decoding/pgoutput.js")).pgoutput(subscriptions, source.slot);
}
