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
import { withSlotCopy } from "../postgres/slot-copy.js";
import { flushWal, lingeringTransactions, takeSnapshot } from "../postgres/snapshot.js";
import type { Reason } from "../query/reason.js";
import type { Context } from "../tables/context.js";
import { isOverflow, reconcileRecovers } from "../tables/recovery.js";
import { findSlot } from "./capture.js";
import { identityRemedies } from "./full-identity.js";
import { awaiting, type Coverage } from "./gaps.js";
import { unsureLabelTest } from "./new-labels.js";
import type { PendingChanges } from "./pending.js";
import type { Follower } from "./router.js";
import { ChangeRouter } from "./router.js";
import { type Plugin, pluginFor, subscriptionsOf } from "./subscriptions.js";

const OVERFLOW_REMEDIES = {
  test_decoding:
    "test_decoding decodes the changes of every table, also those that the lake does not read. Set " +
    "`source.plugin: pgoutput`, which decodes only its own; or sync more often, or give the server more temporary space.",
  pgoutput: "Sync more often, set source.key_columns_only, or give the server more temporary space (temp_file_limit).",
};

const COPY_REMEDY =
  "The copy needs test_decoding, and one more slot under max_replication_slots. " +
  "A table with replica identity full and no generated column needs no copy.";

/** Why a peek failed, with the transactions whose changes may be skipped with it. */
interface Undecoded {
  gap: Reason;
  awaited: number[];
  /** Then it is likely to fail again, and the table is as one that is not published. */
  isCopy: boolean;
}

export interface Peeked {
  /** How far the slot may be confirmed, once the tables equal the snapshot. */
  confirmable: Lsn;
  /** By table; one that is absent has none. The caller releases them. */
  changes?: Map<string, PendingChanges>;
  decoder?: Decoder;
  /** By table, for those whose changes could not be decoded. */
  undecodable?: Map<string, Undecoded>;
}

export async function peekChanges(
  context: Context,
  tables: Follower[],
  slot: Slot,
  snapshot: SharedSnapshot,
): Promise<Peeked> {
  const { connection, pool, config } = context;
  const upTo = snapshot.position;
  if (slot.confirmed >= upTo) return { confirmable: slot.confirmed };
  await flushWal(connection, pool, upTo);
  if (slot.awaitsStandbys) await (await import("../postgres/failover.js")).awaitStandbys(connection, slot, upTo);

  const { plugin } = config.source;
  const copied = tables.filter(({ analysis }) => pluginFor(analysis, plugin) !== plugin);
  const others = tables.filter((table) => !copied.includes(table));
  const peeked: Gathered = { confirmable: upTo, changes: new Map(), undecodable: new Map() };
  try {
    if (others.length > 0 || copied.length === 0) await peekWith(context, plugin, others, { slot, snapshot }, peeked);
    if (copied.length > 0) await peekWith(context, "test_decoding", copied, { slot, snapshot }, peeked);
    if ((await findSlot(context))?.confirmed === slot.confirmed) return peeked;
    const remedy = "Give this lake a source.slot of its own, then run again.";
    throw new Pg2DeltaError("BUSY", `another program moved the slot ${slot.name} during the run`, { remedy });
  } catch (error) {
    for (const changes of peeked.changes.values()) await changes.release();
    throw error;
  }
}

/** The table's coverage, given what its peek ran into. */
export function withUndecoded(coverage: Coverage, undecoded: Undecoded | undefined): Coverage {
  if (!undecoded) return coverage;
  const { gap, awaited, isCopy } = undecoded;
  const unpublished = isCopy ? [...coverage.unpublished, gap] : coverage.unpublished;
  return { ...awaiting(coverage, awaited), gap: coverage.gap ?? gap, unpublished };
}

type Gathered = Peeked & Required<Pick<Peeked, "changes" | "undecodable">>;

/** Adds one plugin's findings to `peeked`. If the slot has the other plugin, it reads a copy. */
async function peekWith(
  context: Context,
  plugin: Plugin,
  tables: Follower[],
  { slot, snapshot }: { slot: Slot; snapshot: SharedSnapshot },
  peeked: Gathered,
): Promise<void> {
  const { connection, pool, server, config } = context;
  const isCopy = plugin !== config.source.plugin;
  const subscriptions = subscriptionsOf(tables);
  const decoder = await decoderFor(context, plugin, subscriptions);
  const router = new ChangeRouter(
    tables,
    subscriptions,
    plugin,
    await identityRemedies(context, tables),
    snapshot.mvcc,
    await unsureLabelTest(connection, tables),
  );
  for (const [name, changes] of router.changes) peeked.changes.set(name, changes);
  const request = { decoder, snapshot: snapshot.mvcc, from: slot.confirmed, upTo: snapshot.position };
  const from = (name: string): Promise<Lsn> => peek(connection, { ...request, slot: name }, router);
  const read = (): Promise<Lsn> => (isCopy ? withSlotCopy(connection, slot.name, plugin, from) : from(slot.name));
  // The slot's own plugin cannot tell whether a copy has changes.
  peeked.decoder = undefined;
  try {
    const confirmable = await (snapshot.holder === connection ? connection.savepoint(read) : read());
    if (confirmable < peeked.confirmable) peeked.confirmable = confirmable;
    if (!isCopy) peeked.decoder = decoder;
  } catch (error) {
    if (!reconcileRecovers(isCopy ? "copy of the slot" : "peek", error)) throw slotFailure(error, slot.name, server);
    const gap = isCopy
      ? {
          reason: `it has no key, and the copy of the slot that gives its inserts failed: ${storableMessage(error)}`,
          remedy: COPY_REMEDY,
        }
      : {
          reason: `the slot's changes cannot be decoded: ${storableMessage(error)}`,
          remedy: isOverflow(error) ? OVERFLOW_REMEDIES[plugin] : undefined,
        };
    const awaited = await unseenBy(pool, snapshot);
    for (const table of tables) peeked.undecodable.set(table.config.name, { gap, awaited, isCopy });
  }
}

/** The transactions that may have committed before the snapshot's position without being visible to it. */
function unseenBy(pool: ConnectionPool, { mvcc }: SharedSnapshot): Promise<number[]> {
  return pool.use(async (connection) => {
    const open = await lingeringTransactions(connection, 0);
    return [...open, ...mvcc.endedBy((await takeSnapshot(connection)).snapshot)];
  });
}

async function decoderFor(
  { config: { source }, server }: Context,
  plugin: Plugin,
  subscriptions: Subscription[],
): Promise<Decoder> {
  if (plugin === "test_decoding") return testDecoding(subscriptions, server.encoding);
  return (await import("../postgres/decoding/pgoutput.js")).pgoutput(subscriptions, source.slot);
}
