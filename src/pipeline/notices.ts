/** What a run tells its operator besides its report: that it is still at work, and what costs it time. */

import type { Capture } from "../capture/capture.js";
import { findSlot } from "../capture/capture.js";
import { shortRetention } from "../config/retention.js";
import { untestedVersion } from "../postgres/server.js";
import type { Slot } from "../postgres/slot.js";
import type { Context } from "../tables/context.js";
import { followsSlot } from "../tables/prepare.js";
import { formatBytes, formatCount, formatDuration, plural, SECOND } from "../units.js";
import type { SyncReport } from "./report.js";

const FIRST_NOTE_MS = 5 * SECOND;
const NOTE_EVERY_MS = 15 * SECOND;
/** One WAL segment. Decoding less than this again is not worth a warning. */
const HELD_BYTES = 16 * 2 ** 20;

/** Logs how many tables are done, until it is stopped. It runs on a timer, so a query that sends no row yet shows too. */
export function startHeartbeat({ config, state, runtime }: Pick<Context, "config" | "state" | "runtime">): () => void {
  const began = Date.now();
  const before = config.tables.map(({ name }) => state.table(name)?.lastSuccess);
  const note = (): void => {
    const left = config.tables.filter(({ name }, index) => state.table(name)?.lastSuccess === before[index]);
    const done = `${formatCount(before.length - left.length)} of ${plural(before.length, "table")} done`;
    runtime.logger?.info(`Still syncing after ${formatDuration(Date.now() - began)}: ${done}.`);
    timer = setTimeout(note, NOTE_EVERY_MS);
  };
  let timer = setTimeout(note, FIRST_NOTE_MS);
  return () => clearTimeout(timer);
}

export function warnOfSetup(context: Context): void {
  const short = shortRetention(context.config.tables);
  if (short) context.warnOnce(`${short.message}. ${short.remedy}`, "retain");
  const untested = untestedVersion(context.server);
  if (untested) context.warnOnce(`${untested.message}. ${untested.remedy}`);
}

/** The slot as the turns left it. `renewal` says why one of them made it anew. */
export async function slotReport(context: Context, renewal: Capture["renewal"]): Promise<SyncReport["slot"]> {
  const slot = await findSlot(context);
  if (!slot) return null;
  const { name, retainedBytes } = slot;
  if (!context.config.tables.some((config) => followsSlot({ config })))
    context.warnOnce(`no table uses the slot ${name}; free its WAL with \`pg2delta drop\``);
  await warnIfHeldBack(context, slot);
  return {
    name,
    created: !!renewal,
    was_lost: renewal?.lost,
    lost_reason: renewal?.lostReason,
    retained_bytes: retainedBytes,
  };
}

/** Decoding starts again from the oldest transaction that is open, however far the slot is confirmed. */
async function warnIfHeldBack(context: Context, slot: Slot): Promise<void> {
  const held = slot.retainedBytes - slot.pendingBytes;
  if (held < HELD_BYTES) return;
  const { describeTransactions, howToEnd, longTransactions } = await import("../postgres/activity.js");
  const holders = await longTransactions(context.connection);
  if (holders.length === 0) return;
  const message = `the slot ${slot.name} is held back by ${describeTransactions(holders)}, so each run decodes the same ${formatBytes(held)} of WAL again`;
  context.warnOnce(`${message}. ${howToEnd(holders)}`, `transaction ${holders[0].xid}`);
}
