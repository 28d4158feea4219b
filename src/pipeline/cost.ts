/** What the state remembers of a table's cost to Postgres, and when a fetch by key is worth a warning. */

import { addCosts, type Cost } from "../postgres/meter.js";
import type { RecordedCost } from "../state/state.js";
import { formatCount, plural } from "../units.js";
import type { StepKind } from "../write/decide.js";

/** A small change may cost this share of the whole query's rows. */
const SHARE = 0.05;
/** Postgres reads fewer in a few milliseconds, and rightly scans a small table instead of using its index. */
const FEWEST_ROWS = 1000;
const SMALLEST_QUERY = 10_000;

/** One task's reading of the source. */
export interface Reading {
  steps: readonly StepKind[];
  cost: Cost;
  /** As `Meter.size`. */
  size: number;
  /** A first load by ranges reads the whole query too. */
  isFirst: boolean;
  /** Its settings have changed since the last reading. */
  isRedefined: boolean;
  /** Row changes in the slot, and the rows that they changed in the lake. */
  events: number;
  changedRows: number;
}

export function afterReading(
  known: RecordedCost | undefined,
  reading: Reading,
): { cost: RecordedCost; warning?: string } {
  const { steps, cost, size } = reading;
  const isWhole = reading.isFirst || steps.includes("all");
  const next = {
    last: cost,
    total: addCosts(known?.total, cost),
    whole: isWhole ? { rows: cost.rows, size } : known?.whole,
    warned: reading.isRedefined ? undefined : known?.warned,
  };
  const whole = wholeRows(next.whole, size);
  if (isWhole || next.warned || steps.join() !== "keys" || !isDear(reading, whole)) return { cost: next };
  const warning =
    `Postgres read ${formatCount(cost.rows)} rows to follow ${plural(reading.events, "change")}, and the whole query ` +
    `reads about ${formatCount(whole)}. \`pg2delta plan\` says what costs that, and which indexes would help.`;
  return { cost: { ...next, warned: true }, warning };
}

/** As last measured, and more if the sources have grown since. Without a measure, a query reads each of their rows once. */
function wholeRows(measured: RecordedCost["whole"], size: number): number {
  const share = measured?.size ? Math.min(1, measured.rows / measured.size) : 1;
  return Math.round(Math.max(measured?.rows ?? 0, share * size));
}

function isDear({ cost, events, changedRows }: Reading, whole: number): boolean {
  // One change to a row that many others join is not a small one.
  const isSmall = events > 0 && events <= Math.max(10, whole / 10_000) && changedRows <= whole / 100;
  return isSmall && whole >= SMALLEST_QUERY && cost.rows >= FEWEST_ROWS && cost.rows > SHARE * whole;
}
