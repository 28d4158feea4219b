/**
 * Which partitions of a `table:` entry the slot speaks for. One is kept if it has stayed attached, through each table
 * above it, and has the same file: bounds change only by a detach, and rows go unannounced only with the file.
 */

import { type Aspect, aspectOf } from "../postgres/catalog/fingerprint.js";
import type { Analysis, SourceRelation } from "./analysis.js";

/** The partitions of `before` that were since dropped, detached, truncated or rewritten; none if a reconcile must cope. */
export function lostPartitions(before: Analysis | undefined, after: Analysis): SourceRelation[] {
  const root = after.partitioning?.root;
  if (!before || before === after || root === undefined) return [];
  const { relations } = before;
  // Only a partition's rows can be told by their values, and a foreign one's need not meet its bounds.
  const hasBounds = relations.every(({ oid, kind }) => kind === "p" || (kind === "r" && oid !== root));
  if (!hasBounds) return [];

  const kept = new Set([root]);
  const defaults = new Set(after.partitioning?.defaults);
  for (const parent of kept) {
    const left = departures(before, after, parent);
    // The default partition takes over their values, so only their bounds could tell its rows from theirs.
    const isBlurred = left.some((oid) => !before.partitioning?.bounds[oid]);
    const gone = new Set(left);
    for (const oid of wordsOf(before, "partitions", parent).map(oidOf)) {
      const hasSameFile = aspectOf(before.fingerprint, "storage", oid) === aspectOf(after.fingerprint, "storage", oid);
      if (!gone.has(oid) && hasSameFile && !(isBlurred && defaults.has(oid))) kept.add(oid);
    }
  }
  const savesWork = relations.some(({ oid, kind }) => kind === "r" && kept.has(oid));
  return savesWork ? relations.filter(({ oid }) => !kept.has(oid)) : [];
}

/** The partitions that have left `parent`, even if they are back. */
export function departures(before: Analysis, after: Analysis, parent: number): number[] {
  const present = new Set(wordsOf(after, "partitions", parent));
  return wordsOf(before, "partitions", parent)
    .filter((word) => !present.has(word))
    .map(oidOf);
}

export function wordsOf({ fingerprint }: Analysis, aspect: Aspect, oid: number): string[] {
  return aspectOf(fingerprint, aspect, oid)?.split(" ").filter(Boolean) ?? [];
}

function oidOf(word: string): number {
  return Number.parseInt(word, 10);
}
