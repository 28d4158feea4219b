/** Which files of one partition to compact. A bin is a set of files that are rewritten together, in key order. */
import { forEachLimited } from "../../concurrency.js";
import type { DataFile } from "../read/data-file.js";
import { holdings, VALID_TO } from "../schema/keep.js";
import { type Layout, ROW_GROUP_BYTES, VECTOR_ROWS } from "../schema/layout.js";
import { LARGEST_EXPANSION } from "../write/file-sequence.js";
import { SORT_BYTES } from "./sorted-copy.js";
import { fullTier, mergeableRuns, overlapGroups, spansOf } from "./sorted-runs.js";

/** After a sync, a partition's small files are joined once there are this many. */
const SMALL_FILES = 8;

/** A small file of up to this size is joined with any others. A larger one waits until they match it. */
const TINY_BYTES = 64 * 2 ** 10;

/** After a sync, runs are merged for only this much of their files. The next sync goes on. */
const RUN_BYTES = 32 * 2 ** 20;
const FEWEST_RUN_FILES = 4;

/** A guess for files whose footers we do not read. */
const FOREIGN_EXPANSION = 8;

const FILES_AT_ONCE = 16;

export interface Bins {
  bins: DataFile[][];
  /** More runs overlap than one pass can merge. */
  unfinished?: boolean;
}

/** Work that pays for itself: its cost, spread over the syncs that made it due, follows what they changed. */
export async function dueBins(files: DataFile[], layout: Layout): Promise<Bins> {
  const small = await smallFiles(files, layout, SMALL_FILES);
  const joining = withoutLargest(small);
  const joined = joining.length < SMALL_FILES ? [] : pack(joining, layout);
  const others = files.filter((file) => !mayBeSmall(file, layout));
  // No merge looks for a key among closed versions, so sorting them would not pay.
  const searched = others.filter(({ add }) => layout.closedAt !== VALID_TO || holdings(add, VALID_TO) !== "past");
  const overlapping = overlapGroups(fullTier(spansOf(layout, searched)))
    .filter((group) => group.length > 1)
    .map(firstFiles);
  const taken = new Set(overlapping.flat());
  // Where there are several small files, they lose their deleted rows soon enough, when they are joined.
  const mostlyDeleted = (files.length - others.length > 1 ? others : files).filter(
    (file) => !taken.has(file) && (file.add.deletionVector?.cardinality ?? 0) > (file.statistics.numRecords ?? 0) / 2,
  );
  return { bins: [...joined, ...overlapping, ...mostlyDeleted.map((file) => [file])] };
}

/** All that would leave the partition as one sorted run, with no deleted rows and no two small neighbours. */
export async function allBins(files: DataFile[], layout: Layout): Promise<Bins> {
  const small = new Set(await smallFiles(files, layout, 2));
  const hasDeletedRows = (file: DataFile): boolean => file.add.deletionVector !== undefined;
  const spans = spansOf(layout, files);
  if (spans.length < files.length) {
    const joined = pack([...small], layout);
    const taken = new Set(joined.flat());
    return { bins: [...joined, ...files.filter((it) => hasDeletedRows(it) && !taken.has(it)).map((it) => [it])] };
  }
  const mergeable = mergeableRuns(spans);
  if (mergeable.length < spans.length) {
    return { bins: overlapGroups(mergeable).filter((group) => group.length > 1), unfinished: true };
  }
  // Joining files across one that stays would make them overlap it.
  const stretches: DataFile[][] = [[]];
  for (const group of overlapGroups(spans)) {
    if (group.length === 1 && !small.has(group[0]) && !hasDeletedRows(group[0])) stretches.push([]);
    else for (const file of group) stretches[stretches.length - 1].push(file);
  }
  return { bins: stretches.filter((bin) => bin.length > 1 || bin.some(hasDeletedRows)) };
}

export function sizeInMemory({ shape, add }: DataFile): number {
  return shape?.decodedSize ?? FOREIGN_EXPANSION * add.size;
}

function smallLimits({ deletionVectors }: Layout): { rows: number; bytes: number } {
  return deletionVectors
    ? { rows: VECTOR_ROWS / 4, bytes: ROW_GROUP_BYTES / 4 }
    : { rows: Infinity, bytes: SORT_BYTES / 2 };
}

/** By the log, and by its footer if that has been read. */
function mayBeSmall({ add, statistics, shape }: DataFile, layout: Layout): boolean {
  const { rows, bytes } = smallLimits(layout);
  // A file that was closed as full would only be written the same again.
  if (shape && shape.decodedSize >= Math.min(bytes, (LARGEST_EXPANSION * layout.fileSize) / 4)) return false;
  return add.size < Math.min(bytes, layout.fileSize / 4) && (statistics.numRecords ?? 0) < rows;
}

/** None unless there are enough. */
async function smallFiles(files: DataFile[], layout: Layout, enough: number): Promise<DataFile[]> {
  const candidates = files.filter((file) => mayBeSmall(file, layout));
  if ((enough > 2 ? withoutLargest(candidates) : candidates).length < enough) return [];
  await forEachLimited(candidates, FILES_AT_ONCE, async (file) => void (await file.open()));
  return candidates.filter((file) => mayBeSmall(file, layout));
}

/** Or the result of the last join would be rewritten whole for each few new rows. */
function withoutLargest(files: DataFile[]): DataFile[] {
  const sorted = files.toSorted((a, b) => a.add.size - b.add.size);
  let total = sorted.reduce((sum, { add }) => sum + add.size, 0);
  for (let last = sorted.at(-1); last && last.add.size > Math.max(TINY_BYTES, total / 2); last = sorted.at(-1)) {
    total -= last.add.size;
    sorted.pop();
  }
  return sorted;
}

/** Bins of neighbours that can be sorted in memory. */
function pack(files: DataFile[], layout: Layout): DataFile[][] {
  const ordered = new Set([...spansOf(layout, files).map(({ file }) => file), ...files]);
  const bins: DataFile[][] = [];
  let room = 0;
  for (const file of ordered) {
    if (sizeInMemory(file) >= room) {
      bins.push([]);
      room = SORT_BYTES;
    }
    bins[bins.length - 1].push(file);
    room -= sizeInMemory(file);
  }
  return bins.filter((bin) => bin.length > 1);
}

function firstFiles(group: DataFile[]): DataFile[] {
  let room = RUN_BYTES;
  return group.filter(({ add }, index) => {
    room -= add.size;
    return room >= 0 || index < FEWEST_RUN_FILES;
  });
}
