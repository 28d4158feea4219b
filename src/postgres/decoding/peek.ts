import type { Connection } from "../connection.js";
import type { Block } from "../copy/rows.js";
import { sqlState } from "../failures.js";
import { formatLsn, type Lsn } from "../lsn.js";
import type { MvccSnapshot } from "../snapshot.js";
import { literal } from "../sql.js";
import type { Decoder, Message, Subscription, Tuple, UnknownCause } from "./decoder.js";

/** A longer message is not sent; its table is reconciled instead. */
const LARGEST_MESSAGE = 32 * 2 ** 20;

export type Operation = "insert" | "update" | "delete";

export interface ChangeSink {
  /** The changes that follow are this transaction's. */
  enter?(xid: number): void;
  /** `tuples` are the row's values before and after, as far as it has a before and an after. `unproven` is as in `Message`. */
  row(subscription: Subscription, operation: Operation, tuples: Tuple[], unproven?: boolean): void;
  /** Rows changed, but which is not known. */
  unknown(subscription: Subscription, cause: UnknownCause): void;
  commit(end: Lsn): void;
  /** Awaited between blocks of changes, so that it can free memory. */
  drain?(): Promise<void>;
}

export interface Peek {
  slot: string;
  decoder: Decoder;
  snapshot: MvccSnapshot;
  /** Where the slot stands, and how far to read. */
  from: Lsn;
  upTo: Lsn;
}

/**
 * Tells `sink` of the pending changes that the snapshot sees, without consuming them. Returns how far the slot may be
 * confirmed: a commit can be decodable before it is visible, and the slot must stop short of the first such commit.
 */
export async function peek(connection: Connection, request: Peek, sink: ChangeSink): Promise<Lsn> {
  const { slot, decoder, snapshot, from, upTo } = request;
  let lastSeen = from;
  let missedOne = false;
  const take = ({ bytes, view }: Block, at: number): void => {
    const [xid, cut, size] = [view.getUint32(at + 16), bytes[at + 24] === 1, view.getInt32(at + 25)];
    // Even what the snapshot cannot see is decoded, since pgoutput describes each table only once.
    const message = decoder.decode(bytes.subarray(at + 29, at + 29 + size), cut);
    if (!message) return;
    if (!snapshot.sees(xid)) missedOne = true;
    else if (message.kind !== "commit") {
      sink.enter?.(xid);
      deliver(message, sink);
    } else {
      const end = view.getBigUint64(at + 4);
      if (!missedOne) lastSeen = end;
      sink.commit(end);
    }
  };
  const parameters = [slot, formatLsn(upTo)].map(literal).concat("null", decoder.options.map(literal));
  const statement = `
    copy (
      select lsn, xid, length(data) > ${LARGEST_MESSAGE},
             case when length(data) > ${LARGEST_MESSAGE} then substring(${decoder.data} for 1024) else ${decoder.data} end
      from pg_logical_slot_peek_binary_changes(${parameters.join(", ")})
      where ${decoder.filter}
    ) to stdout (format binary)`;
  for await (const block of connection.copyOut(statement)) {
    if (block.oversized) throw new Error("a decoded message is larger than was asked for");
    for (const start of block.starts) take(block, start);
    await sink.drain?.();
  }
  return missedOne ? lastSeen : upTo;
}

/**
 * Whether the slot may hold anything but commits that passes the decoder's filter. Both plugins start a commit with C.
 * A failover slot can wait without end for a standby, so no answer in time counts as yes.
 */
export async function hasChanges(connection: Connection, slot: string, decoder: Decoder): Promise<boolean> {
  const parameters = [literal(slot), "null", "null", ...decoder.options.map(literal)];
  const statement = `
    set local statement_timeout = ${connection.lockTimeoutMs};
    select from pg_logical_slot_peek_binary_changes(${parameters.join(", ")})
    where get_byte(data, 0) <> ascii('C') and (${decoder.filter}) limit 1`;
  try {
    return (await connection.query(statement)).length > 0;
  } catch (error) {
    if (sqlState(error) === "57014") return true;
    throw error;
  }
}

function deliver(message: Exclude<Message, { kind: "commit" }>, sink: ChangeSink): void {
  if ("subscriptions" in message) {
    for (const subscription of message.subscriptions) sink.unknown(subscription, message.kind);
    return;
  }
  const { kind, subscription } = message;
  const { columns, relation } = subscription;
  // An UPDATE with no old tuple left the replica identity as it was; of other columns it says nothing.
  const before = columns.map((name, index) =>
    kind !== "insert" && relation.identity.includes(name) ? (message.old ?? message.new)?.[index] : undefined,
  );
  const after = columns.map((_, index) => (message.new?.[index] === undefined ? before[index] : message.new[index]));
  const tuples = kind === "insert" ? [after] : kind === "delete" ? [before] : [before, after];
  sink.row(subscription, kind, tuples, message.unproven);
}
