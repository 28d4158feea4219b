/** Steps 1 to 4 of a run, which `plan` and `verify` share: validate, lock, take the snapshot, peek. */

import { ChangeRouter, subscriptionsOf } from "../capture/changes.js";
import { assessCapture, type Capture, ensureCapture, findSlot, inspectCapture } from "../capture/slot.js";
import { hasCode, messageOf, Pg2DeltaError } from "../errors.js";
import type { Omissions, Pipeline } from "../pipeline/pipeline.js";
import { firstDifference, readFingerprints } from "../postgres/catalog/fingerprint.js";
import type { Connection } from "../postgres/connection.js";
import type { Decoder, Subscription } from "../postgres/decoding/decoder.js";
import { peek } from "../postgres/decoding/peek.js";
import { testDecoding } from "../postgres/decoding/test-decoding.js";
import { sqlState } from "../postgres/failures.js";
import { awaitRelations, lockRelations } from "../postgres/locks.js";
import type { Lsn } from "../postgres/lsn.js";
import type { Session } from "../postgres/session.js";
import { type Slot, slotFailure } from "../postgres/slot.js";
import {
  BEGIN_READING,
  flushWal,
  lingeringTransactions,
  type MvccSnapshot,
  takeSnapshot,
} from "../postgres/snapshot.js";
import { giveWayToDdl } from "../postgres/watchdog.js";
import { healthy, Job } from "./job.js";

const MOST_ATTEMPTS = 5;

/** Most transactions that are open when capture begins end within this, which spares a second reconcile. */
const LINGER_MS = 500;

export interface Observation {
  jobs: Job[];
  /** Undefined if no table follows the slot. */
  capture: Capture | undefined;
  snapshot: MvccSnapshot;
  /** Where the WAL stood just after the snapshot. */
  position: Lsn;
  /** How far the slot may be confirmed, once the tables equal the snapshot. */
  confirmable: Lsn;
}

export interface ObserveOptions {
  /** Create the slot and the publication where needed. Without it, nothing is changed. */
  create: boolean;
  adopt?: boolean;
  omit?: Omissions;
}

/** Runs `work` inside the snapshot, with the source tables locked and each table's pending changes known. */
export async function observe<T>(
  pipeline: Pipeline,
  options: ObserveOptions,
  work: (seen: Observation) => Promise<T>,
): Promise<T> {
  const { session, config } = pipeline;
  const { deferred, failing } = options.omit ?? {};
  const tables = config.tables.filter(({ name }) => !deferred?.has(name));
  const jobs = tables.map((table) => new Job(pipeline, table, options.adopt ?? false));
  for (const [name, failure] of failing ?? []) jobs.find((job) => job.config.name === name)?.fail(failure);
  const stopWatching = giveWayToDdl(session, config.source.give_way_after.ms);
  try {
    const { capture, snapshot, position } = await enterSnapshot(pipeline, jobs, options);
    pipeline.clock.enter("peek");
    const confirmable = capture?.slot ? await peekChanges(pipeline, jobs, capture.slot, snapshot, position) : position;
    return await work({ jobs, capture, snapshot, position, confirmable });
  } finally {
    stopWatching();
    await session.main.query("rollback").catch(() => {});
  }
}

/** The jobs whose analysis does not fit the catalog as this connection sees it. */
export async function outdated(connection: Connection, jobs: Job[]): Promise<Job[]> {
  if (jobs.length === 0) return [];
  const fingerprints = await readFingerprints(
    connection,
    jobs.map((job) => job.analysis.objects),
  );
  return jobs.filter((job, index) => firstDifference(job.analysis.fingerprint, fingerprints[index]));
}

async function enterSnapshot(
  pipeline: Pipeline,
  jobs: Job[],
  options: ObserveOptions,
): Promise<Pick<Observation, "capture" | "snapshot" | "position">> {
  const { main } = pipeline.session;
  let renewal: Capture["renewal"];
  for (let attempt = 1; ; attempt++) {
    for (const job of jobs) await job.attempt(() => job.prepare());
    const capture = await setUpCapture(pipeline, jobs, options, renewal);
    renewal = capture?.renewal;

    await main.query(BEGIN_READING);
    const unlockable = await lockSources(pipeline.session, healthy(jobs));
    const { snapshot, position } = await takeSnapshot(main);
    const stale = [...unlockable, ...(await outdated(main, healthy(jobs)))];
    if (stale.length === 0 || attempt === MOST_ATTEMPTS) {
      for (const job of stale) await job.attempt(() => Promise.reject(catalogChanged()));
      return { capture, snapshot, position };
    }
    await main.query("rollback");
    for (const job of stale) job.forgetAnalysis();
  }
}

export function catalogChanged(): Pg2DeltaError {
  return new Pg2DeltaError(
    "COMMIT_CONFLICT",
    "the definition of something that it reads kept changing during the run",
    {
      remedy: "Run again when the migration has ended.",
    },
  );
}

/** Step 1. `renewal` carries over the news of a slot that an earlier attempt of this run made. */
async function setUpCapture(
  pipeline: Pipeline,
  jobs: Job[],
  options: ObserveOptions,
  renewal: Capture["renewal"],
): Promise<Capture | undefined> {
  const { session, config, known } = pipeline;
  const followers = jobs.filter((job) => job.followsSlot);
  const refusal = jobs.find((job) => job.failure)?.failure;
  // With no state for this database, a table that is not ours may mean a wrong URL: touch nothing.
  if (options.create && !known && jobs.some((job) => hasCode(job.failure, "NOT_OURS"))) throw refusal;
  if (followers.length === 0) return undefined;

  let capture = await inspectCapture(pipeline);
  if (options.create) {
    // Nothing is made on the server from a recalled analysis that no longer holds.
    const acting = capture.renewal || config.source.plugin === "pgoutput";
    for (const job of acting ? await outdated(session.main, healthy(followers)) : []) {
      job.forgetAnalysis();
      await job.attempt(() => job.prepare());
    }
    const failure = jobs.find((job) => job.failure)?.failure;
    if (capture.renewal && failure && (!known || healthy(followers).length === 0)) throw failure;
    capture = await ensureCapture(pipeline, capture, followers, options.adopt ?? false);
  }
  capture.renewal ??= renewal;
  for (const job of healthy(followers)) assessCapture(job, capture);

  // A commit that is under way when a slot, a publication or a name changes may never be decoded.
  const restarting = healthy(followers).filter((job) => job.gap || !job.recalled);
  const open = options.create && restarting.length > 0 ? await lingeringTransactions(session.main, LINGER_MS) : [];
  for (const job of restarting) job.awaited = [...new Set([...job.awaited, ...open])];
  return capture;
}

/** Step 2. Returns the jobs whose recalled names can no longer be locked. */
async function lockSources(session: Session, jobs: Job[]): Promise<Job[]> {
  let timedOut: boolean;
  try {
    await awaitRelations(
      session,
      jobs.flatMap((job) => job.analysis.lock),
    );
    return [];
  } catch (error) {
    if (!sqlState(error)) throw error;
    timedOut = hasCode(error, "BUSY");
  }
  const stale: Job[] = [];
  for (const job of jobs) {
    await job.attempt(() =>
      lockRelations(session.main, job.analysis.lock, true).catch((error) => {
        // A table that is busy, and was not yet waited for, gets another attempt too.
        if (hasCode(error, "BUSY") ? timedOut : !hasCode(error, "QUERY_INVALID", "PERMISSION_DENIED")) throw error;
        stale.push(job);
      }),
    );
  }
  return stale;
}

/** Steps 3 and 4. */
async function peekChanges(
  pipeline: Pipeline,
  all: Job[],
  slot: Slot,
  snapshot: MvccSnapshot,
  upTo: Lsn,
): Promise<Lsn> {
  const { session, server } = pipeline;
  const jobs = healthy(all).filter((job) => job.followsSlot);
  if (slot.confirmed >= upTo) return slot.confirmed;
  await flushWal(session, upTo);
  const subscriptions = subscriptionsOf(jobs);
  const request = {
    slot: slot.name,
    decoder: await decoderFor(pipeline, subscriptions),
    snapshot,
    from: slot.confirmed,
    upTo,
  };
  try {
    const confirmable = await session.main.savepoint(() =>
      peek(session.main, request, new ChangeRouter(jobs, subscriptions)),
    );
    if ((await findSlot(pipeline))?.confirmed === slot.confirmed) return confirmable;
  } catch (error) {
    // Such as a row too large to print, or a publication that was missing when a change was made.
    if (!/^(22|54|XX000|53[24]00|42704|55000)/.test(sqlState(error) ?? "")) throw slotFailure(error, slot.name, server);
    await skipUndecodable(pipeline, jobs, snapshot, error);
    return upTo;
  }
  throw new Pg2DeltaError("BUSY", `another program moved the slot ${slot.name} during the run`, {
    remedy: "Give this lake a source.slot of its own, then run again.",
  });
}

/** Without the peek, a commit that the snapshot missed is unknown too; so whatever is open or new is awaited. */
async function skipUndecodable(
  { session }: Pipeline,
  jobs: Job[],
  snapshot: MvccSnapshot,
  error: unknown,
): Promise<void> {
  const side = await session.side();
  const open = await lingeringTransactions(side, 0);
  const ended = snapshot.endedBy((await takeSnapshot(side)).snapshot);
  for (const job of jobs) {
    job.gap ??= { reason: `the slot's changes cannot be decoded: ${messageOf(error).split("\n")[0]}` };
    job.awaited = [...new Set([...job.awaited, ...open, ...ended])];
  }
}

async function decoderFor({ config: { source }, server }: Pipeline, subscriptions: Subscription[]): Promise<Decoder> {
  if (source.plugin === "test_decoding") return testDecoding(subscriptions, server.encoding);
  return (await import("../postgres/decoding/pgoutput.js")).pgoutput(subscriptions, source.slot);
}
