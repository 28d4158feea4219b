/**
 * The changes of a table that waits, saved in the lake so that the slot can move on without it. That is safe because:
 *
 * 1. A span holds what a peek from its start to its end would give, since a table listens only while its catalog, its
 *    publication and the slot's history are as they were at its last sync. After anything else the slot waits.
 * 2. Files come first, then the state that names them, then the slot. A state that is lost or older finds the slot
 *    ahead of it, and a file that is lost or altered fails its digest. Either way the table is reconciled.
 * 3. A key too many is harmless, since fetching it changes nothing. An inserted row too many is not, so a span has a
 *    fence, and takes only the transactions that this does not see.
 */

import type { TableConfig } from "../config/tables.js";
import { digest } from "../digest.js";
import type { Lsn } from "../postgres/lsn.js";
import { formatLsn, parseLsn } from "../postgres/lsn.js";
import type { SharedSnapshot } from "../postgres/shared-snapshot.js";
import type { Analysis } from "../query/analysis.js";
import type { TextRow } from "../query/key-sql.js";
import { redefinition } from "../query/migrations.js";
import { decrypt, encrypt } from "../state/secret.js";
import { backlogFolder, emptySpan, spansAfter } from "../state/spans.js";
import type { Cursor, Segment } from "../state/state.js";
import type { Context } from "../tables/context.js";
import { fenceAhead } from "./inserts.js";
import type { PendingChanges } from "./pending.js";
import { keyLimit, tooManyKeys } from "./pending.js";

/** A segment of up to so many keys is written again with the next ones, so that files stay few. */
const SMALL_SEGMENT = 10_000;
const SMALL_SEGMENT_BYTES = 256 * 2 ** 10;
const KEYS_PER_FILE = 100_000;

/** For each rule, by its place in the analysis, some of its values; or some inserted rows. */
type Page = [rule: number | "inserts", values: TextRow[]][];

export interface Backlogged {
  config: TableConfig;
  cursor: Cursor;
  /** Whose rules the changes are for. They are those of the cursor's analysis, but for their partitions. */
  analysis: Analysis;
  changes: PendingChanges;
}

/** Adds the table's backlog to its changes. */
export async function restoreBacklog(context: Context, table: Backlogged): Promise<void> {
  const { config, cursor, changes, analysis } = table;
  // The keys belong to rules that are gone, and the table is compared whole.
  if (redefinition(cursor.analysis, analysis)) return;
  changes.resume();
  const isUnusable = cursor.analysis.appends && !analysis.appends;
  for (const { events, unknown, segments } of spansAfter(cursor, context.state.backlog(config.name))) {
    changes.events += events;
    if (unknown) changes.giveUp(unknown);
    if (isUnusable && segments.length > 0)
      changes.giveUp({ reason: "its backlog has inserted rows, and its inserts can no longer be appended" });
    for (const segment of segments) await readSegment(context, table, segment);
  }
  await changes.giveUpPast(keyLimit(table));
}

/** Adds the changes to the backlog, which then reaches to `to`. The state has yet to be saved. */
export async function extendBacklog(
  context: Context,
  table: Backlogged,
  to: Lsn,
  snapshot: SharedSnapshot,
): Promise<void> {
  const { state, server } = context;
  const { config, cursor, changes } = table;
  const all = state.backlog(config.name);
  const own = changes.hasBacklog ? [] : spansAfter(cursor, all);
  const last = own.at(-1) ?? emptySpan(cursor);
  // A job's table keeps the spans that it falls back on.
  const earlier = own.length > 0 ? all.slice(0, -1) : [];

  let unknown = last.unknown ?? fenceAhead(last.fence, snapshot.mvcc);
  const segments = [...last.segments];
  // As in a binary counter, so that a key is written again only a few times.
  const isSmall = ({ keys, bytes }: Segment): boolean =>
    bytes
      ? bytes <= Math.max(SMALL_SEGMENT_BYTES, changes.inserts.size)
      : keys <= Math.max(SMALL_SEGMENT, changes.keys);
  const hasMore = changes.keys + changes.inserts.count > 0;
  while (!unknown && hasMore && segments.slice(-1).some(isSmall))
    await readSegment(context, table, segments.pop() as Segment);
  const limit = keyLimit(table);
  // The segments repeat keys, but at most about twice over.
  const isTooLarge = segments.reduce((sum, { keys }) => sum + keys, changes.keys) > 2 * limit;
  unknown ??= changes.unknown ?? (isTooLarge ? tooManyKeys(limit) : undefined);
  if (!unknown && hasMore) segments.push(await writeSegment(context, table));

  const span = {
    after: last.after,
    to: formatLsn(to > parseLsn(last.to) ? to : parseLsn(last.to)),
    timeline: server.timeline,
    fence: last.fence && snapshot.mvcc.text,
    ahead: last.fence && to < snapshot.position ? formatLsn(snapshot.position) : undefined,
    serverStartedAt: server.startedAt,
    events: last.events + changes.events,
    unknown,
    segments: unknown ? [] : segments,
  };
  state.setBacklog(config.name, [...earlier, span]);
}

async function readSegment(context: Context, table: Backlogged, { files }: Segment): Promise<void> {
  const { changes } = table;
  for (const file of files) {
    if (changes.unknown) return;
    const stored = await context.lake.at(backlogFolder(context.config.source.slot)).read(file);
    if (!stored || digest(stored) !== file)
      return changes.giveUp({ reason: "its backlog of changed keys is missing or damaged" });
    const bytes = isPrivate(table) ? await decrypt(stored) : stored;
    if (!bytes) {
      const remedy = "Keep XDG_STATE_HOME between runs, and run them all on one machine.";
      return changes.giveUp({ reason: "its backlog of changed keys was encrypted on another machine", remedy });
    }
    for (const [rule, values] of JSON.parse(String(bytes)) as Page)
      await (rule === "inserts" ? changes.inserts.addAll(values) : changes.addAll(table.analysis.rules[rule], values));
  }
}

async function writeSegment(context: Context, table: Backlogged): Promise<Segment> {
  const segment: Segment = { keys: 0, bytes: table.changes.inserts.size || undefined, files: [] };
  let page: Page = [];
  const flush = async (): Promise<void> => {
    const bytes = Buffer.from(JSON.stringify(page));
    const stored = isPrivate(table) ? await encrypt(bytes) : bytes;
    await context.lake.at(backlogFolder(context.config.source.slot)).put(digest(stored), stored);
    segment.files.push(digest(stored));
    page = [];
  };
  for (const [rule, keys] of table.changes.byRule()) {
    for await (const values of keys.batches(KEYS_PER_FILE)) {
      page.push([table.analysis.rules.indexOf(rule), values]);
      segment.keys += values.length;
      if (values.length === KEYS_PER_FILE) await flush();
    }
  }
  for await (const rows of table.changes.inserts.batches()) {
    page.push(["inserts", rows]);
    await flush();
  }
  if (page.length > 0) await flush();
  return segment;
}

/** Whether the slot's values may be of columns or rows that the configuration keeps out of the lake. */
function isPrivate({ config, analysis }: Backlogged): boolean {
  const isHidden = analysis.appends?.columns.some(({ name }) => !analysis.origin?.columns.includes(name));
  return isHidden || config.where !== undefined || !analysis.rules.every((rule) => rule.own);
}
