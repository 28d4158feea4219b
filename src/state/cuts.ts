/** Which version of a table equals which snapshot. Tables that have a version at one snapshot form a consistent cut. */

import type { Pass, PastPass, TableState } from "./state.js";

/** The newest first. */
export function versionsOf(saved: TableState): Required<PastPass>[] {
  const { pass, previousPass, previousVersion, spacedPasses = [], delta } = saved;
  return [{ pass }, { pass: previousPass, version: previousVersion }, ...spacedPasses].flatMap(
    ({ pass, version = delta.version }: Partial<PastPass>) => (pass ? { pass, version } : []),
  );
}

/**
 * For a table that moves on to `version`: the passes at which a table with `sync_every` may still stand. It keeps two of
 * each period, since that table may have yet to commit the latest. None outlives the files of its version.
 */
export function spacedPassesOf(saved: TableState, version: number, retainMs: number): PastPass[] | undefined {
  const kept: Required<PastPass>[] = [];
  for (const past of versionsOf(saved)) {
    const { spacing, time } = past.pass;
    if (!spacing || (past.version !== version && Date.now() - Date.parse(time) >= retainMs)) continue;
    const alike = kept.filter(({ pass }) => pass.spacing === spacing);
    if (alike.length < 2 && !alike.some(({ pass }) => isSamePass(pass, past.pass))) kept.push(past);
  }
  // Idle tables then have the same list, which the state records once.
  return kept.length > 0 ? kept.map((past) => (past.version === version ? { pass: past.pass } : past)) : undefined;
}

export function isSamePass(a: Pass, b: Pass | undefined): boolean {
  return a.lsn === b?.lsn && a.time === b.time;
}
