/** A backlog as the state records it. capture/backlog.ts writes and reads the keys, and says why that is safe. */

import { parseLsn } from "../postgres/lsn.js";
import { removeFiles } from "../storage/remove.js";
import type { Storage } from "../storage/storage.js";
import { isSamePass } from "./cuts.js";
import type { Cursor, Pass, Span, State } from "./state.js";
import { stateFolder } from "./state.js";

export function backlogFolder(slot: string): string {
  return `${stateFolder(slot)}/backlog`;
}

export function emptySpan({ pass, lsn, fence, timeline, serverStartedAt }: Cursor): Span {
  return { after: pass as Pass, to: lsn, fence, timeline, serverStartedAt, events: 0, segments: [] };
}

/** The spans that continue from the cursor. */
export function spansAfter({ pass }: Cursor, spans: Span[]): Span[] {
  const first = spans.findIndex(({ after }) => isSamePass(after, pass));
  return first < 0 ? [] : spans.slice(first);
}

/** Where the table stands in the slot, counting its backlog. */
export function withBacklog(cursor: Cursor, spans: Span[]): Cursor {
  const last = spansAfter(cursor, spans).at(-1);
  if (!last) return cursor;
  const { ahead } = cursor;
  const isPassed = ahead !== undefined && ahead !== "unknown" && parseLsn(ahead) <= parseLsn(last.to);
  const { to: lsn, fence, timeline, serverStartedAt } = last;
  return { ...cursor, lsn, fence, timeline, serverStartedAt, ahead: last.ahead ?? (isPassed ? undefined : ahead) };
}

/** The files that the backlogs name. */
export function filesOfBacklogs({ current }: { current: State }): Set<string> {
  return new Set(
    Object.values(current.backlogs).flatMap((spans) =>
      spans.flatMap(({ segments }) => segments.flatMap(({ files }) => files)),
    ),
  );
}

/** Deletes the files of the backlogs' folder, but for those to `keep`. */
export function removeBacklogFiles(lake: Storage, slot: string, keep = new Set<string>()): Promise<void> {
  return removeFiles(lake.at(backlogFolder(slot)), (path) => !keep.has(path));
}
