/**
 * Finds files whose key ranges overlap. With random keys each new file spans every key, so that a lookup must open
 * them all. A sorted run is a set of files that do not overlap: a lookup opens one file of each run.
 */
import type { Rank } from "../../columnar/order.js";
import type { ColumnType } from "../../columnar/types.js";
import type { DataFile } from "../read/data-file.js";
import { indexesOf, type Layout } from "../schema/layout.js";

/** This many runs are merged once none is more than this many times the size of another. */
const TIER = 4;

/** A merge holds a row group of each run in memory, so it takes only so many. */
const MOST_RUNS = 12;
const BYTES_OF_A_FULL_RUN = 256 * 2 ** 10;

export interface Span {
  file: DataFile;
  min: Rank;
  max: Rank;
}

/** The first key column that varies within a partition. */
export function sortColumn(layout: Layout): number | undefined {
  return indexesOf(
    layout,
    layout.key.filter((name) => !layout.partitionBy.includes(name)),
  )[0];
}

/** In key order. A file whose range is not known is left out. */
export function spansOf(layout: Layout, files: DataFile[]): Span[] {
  const column = sortColumn(layout);
  if (column === undefined) return [];
  const spans = files.flatMap((file) => {
    const range = file.range(column);
    return range ? { file, min: range.min, max: unrounded(layout.fields[column].type, range.max) } : [];
  });
  return spans.sort(byMin);
}

export function byMin(a: { min: Rank }, b: { min: Rank }): number {
  return Number(a.min > b.min) - Number(a.min < b.min);
}

/** Statistics round a maximum up. Left so, neighbours would seem to overlap, and be merged again and again. */
function unrounded({ kind }: ColumnType, max: Rank): Rank {
  if (typeof max === "string") return max.replace(/(?:\x7f|\xf4\x8f\xbf\xbf)$/, "");
  if (kind === "decimal") return max - 3 - 3e-14 * Math.abs(max);
  return kind === "timestamp" || kind === "timestamp_ntz" ? max - 1000 : max;
}

/** As few as there can be, smallest first. */
function sortedRuns(spans: Span[]): { spans: Span[]; bytes: number }[] {
  const runs: { spans: Span[]; bytes: number; max: Rank }[] = [];
  for (const span of spans) {
    // The closest fit keeps files that were written together in one run.
    let best: (typeof runs)[number] | undefined;
    for (const run of runs) if (run.max <= span.min && !(best && best.max >= run.max)) best = run;
    if (!best) runs.push({ spans: [span], bytes: span.file.add.size, max: span.max });
    else {
      best.spans.push(span);
      best.bytes += span.file.add.size;
      best.max = span.max;
    }
  }
  return runs.sort((a, b) => a.bytes - b.bytes);
}

/** The files of several runs of like size, or none. Merging only those rewrites a row once each time its run grows fourfold. */
export function fullTier(spans: Span[]): Span[] {
  const runs = sortedRuns(spans);
  for (const [first, { bytes }] of runs.entries()) {
    const tier = runs.slice(first, first + MOST_RUNS).filter((run) => run.bytes <= TIER * bytes);
    if (tier.length >= TIER) return tier.flatMap((run) => run.spans).sort(byMin);
  }
  return [];
}

/** The files of as many runs as one merge can take, smallest first. */
export function mergeableRuns(spans: Span[]): Span[] {
  let room = MOST_RUNS * BYTES_OF_A_FULL_RUN;
  const fitting = sortedRuns(spans).filter(({ bytes }) => {
    room -= Math.min(bytes, BYTES_OF_A_FULL_RUN);
    return room >= 0;
  });
  return fitting.flatMap((run) => run.spans).sort(byMin);
}

/** Divides files into groups that do not overlap one another, in key order. */
export function overlapGroups(spans: Span[]): DataFile[][] {
  const groups: DataFile[][] = [];
  let end: Rank | undefined;
  for (const { file, min, max } of spans) {
    if (end === undefined || min >= end) groups.push([]);
    groups[groups.length - 1].push(file);
    if (end === undefined || max > end) end = max;
  }
  return groups;
}
