/** What a run tells its operator besides its report: that it is still at work, and what costs it time. */
import { shortRetention } from "../config/retention.js";
import { type Pipeline, warnOnce } from "../pipeline/pipeline.js";
import type { Slot } from "../postgres/slot.js";
import { formatBytes, formatCount, formatDuration, plural, SECOND } from "../units.js";

const FIRST_NOTE_MS = 5 * SECOND;
const NOTE_EVERY_MS = 15 * SECOND;
/** One WAL segment. Decoding less than this again is not worth a warning. */
const HELD_BYTES = 16 * 2 ** 20;

/** While `work` lasts, logs how many tables are done. It runs on a timer, so a query that sends no row yet shows too. */
export async function withHeartbeat<T>({ config, state, runtime }: Pipeline, work: () => Promise<T>): Promise<T> {
  const began = Date.now();
  const before = config.tables.map(({ name }) => state.table(name)?.lastSuccess);
  const note = (): void => {
    const left = config.tables.filter(({ name }, index) => state.table(name)?.lastSuccess === before[index]);
    const done = `${formatCount(before.length - left.length)} of ${plural(before.length, "table")} done`;
    runtime.logger?.info(`Still syncing after ${formatDuration(Date.now() - began)}: ${done}.`);
    timer = setTimeout(note, NOTE_EVERY_MS);
  };
  let timer = setTimeout(note, FIRST_NOTE_MS);
  try {
    return await work();
  } finally {
    clearTimeout(timer);
  }
}

export function warnOfShortRetention(pipeline: Pipeline): void {
  const short = shortRetention(pipeline.config.tables);
  if (short) warnOnce(pipeline, `${short.message}. ${short.remedy}`, "retain");
}

/** Decoding starts again from the oldest transaction that is open, however far the slot is confirmed. */
export async function warnIfHeldBack(pipeline: Pipeline, slot: Slot): Promise<void> {
  const held = slot.retainedBytes - slot.pendingBytes;
  if (held < HELD_BYTES) return;
  const { describeTransactions, howToEnd, longTransactions } = await import("../postgres/activity.js");
  const holders = await longTransactions(pipeline.session.main);
  if (holders.length === 0) return;
  const message = `the slot ${slot.name} is held back by ${describeTransactions(holders)}, so each run decodes the same ${formatBytes(held)} of WAL again`;
  warnOnce(pipeline, `${message}. ${howToEnd(holders)}`, `transaction ${holders[0].xid}`);
}
