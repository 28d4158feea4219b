import { DAY, HOUR, MINUTE, parseDuration, SECOND } from "../../units.js";
import type { Metadata } from "./actions.js";

/** Milliseconds. */
export type Retention = number | "forever";

const FILE_RETENTION = "delta.deletedFileRetentionDuration";
const LOG_RETENTION = "delta.logRetentionDuration";
const LOG_CLEANUP = "delta.enableExpiredLogCleanup";

/** Delta has no setting for unlimited retention. */
const CENTURY = 36_500 * DAY;

/** How many tombstones checkpoints may copy, on average, for each commit. */
const TOMBSTONES_PER_COMMIT = 3000;

/** The table properties under which every engine keeps old versions readable for this long. */
export function retentionProperties(retain: Retention): Record<string, string> {
  const ms = retain === "forever" ? CENTURY : Math.min(Math.ceil(retain), CENTURY);
  return {
    [FILE_RETENTION]: formatInterval(ms),
    // A log shorter than a day could be cleaned under a writer that is still at work.
    [LOG_RETENTION]: formatInterval(Math.max(ms, DAY)),
    [LOG_CLEANUP]: String(ms < CENTURY),
  };
}

/** How long a removed file is kept. */
export function fileRetention({ configuration }: Metadata): Retention {
  return parseInterval(configuration[FILE_RETENTION] ?? "7 days");
}

export function logRetention({ configuration }: Metadata): Retention {
  if (configuration[LOG_CLEANUP]?.toLowerCase() === "false") return "forever";
  return parseInterval(configuration[LOG_RETENTION] ?? "30 days");
}

/** How long checkpoints keep a tombstone, the `remove` action of a file. */
export function tombstoneRetention(metadata: Metadata): number {
  const retention = fileRetention(metadata);
  // For a day at least, vacuum must be able to tell a removed file from one not yet committed.
  if (retention !== "forever") return Math.max(retention, DAY);
  // A table that keeps everything would have ever larger checkpoints; its commits remember the older removals.
  return logRetention(metadata) === "forever" ? 7 * DAY : CENTURY;
}

/** Each checkpoint repeats every tombstone, so unless the table sets an interval, many of them make it longer. */
export function checkpointInterval({ configuration }: Metadata, tombstones: number): number {
  const interval = Number(configuration["delta.checkpointInterval"]);
  return interval >= 1 ? interval : Math.min(100, Math.max(10, Math.floor(tombstones / TOMBSTONES_PER_COMMIT)));
}

export function isEnabled({ configuration }: Metadata, property: string): boolean {
  return configuration[property]?.toLowerCase() === "true";
}

/** One whole unit of at most days: delta-rs reads no more than one, and Spark refuses months and years. */
function formatInterval(ms: number): string {
  const units = { days: DAY, hours: HOUR, minutes: MINUTE, seconds: SECOND };
  const [unit, size] = Object.entries(units).find(([, size]) => ms % size === 0) ?? ["milliseconds", 1];
  return `interval ${ms / size} ${unit}`;
}

/** Reads `interval 1 week 2 days`. What cannot be read counts as forever, so that nothing is deleted on a guess. */
function parseInterval(text: string): Retention {
  const terms = text
    .trim()
    .replace(/^interval\s+/i, "")
    .split(/\s+(?=\d)/);
  const ms = terms.reduce((sum, term) => sum + (parseDuration(term)?.ms ?? CENTURY), 0);
  return ms < CENTURY ? ms : "forever";
}
