/**
 * pipeline/ joins one database to one lake: opening both, the state kept between runs, whom a table or slot belongs
 * to, and which tables there are.
 */

import { discoveredTable } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { isTable } from "../delta/log/is-table.js";
import { Pg2DeltaError } from "../errors.js";
import { withSlotLock } from "../postgres/locks.js";
import { readServer, type Server } from "../postgres/server.js";
import { Session } from "../postgres/session.js";
import { readable } from "../postgres/sql.js";
import type { Runtime } from "../runtime.js";
import { openStorage } from "../storage/open.js";
import type { Storage } from "../storage/storage.js";
import { discovers } from "./mirrors.js";
import { StateFiles } from "./state-files.js";
import { StateStore } from "./state-store.js";
import { Stopwatch } from "./stopwatch.js";

/** One database and one lake, for the length of a run. */
export interface Pipeline {
  config: Config;
  runtime: Runtime;
  session: Session;
  server: Server;
  lake: Storage;
  state: StateStore;
  clock: Stopwatch;
}

export interface PipelineOptions extends Runtime {
  /** The lake's storage, instead of the one that the configuration names. */
  storage?: Storage;
}

export function openSession({ source }: Config, { signal }: Runtime): Promise<Session> {
  return Session.open(source.url, { signal, lockTimeoutMs: source.lock_timeout.ms, connections: source.connections });
}

export async function withSession<T>(
  config: Config,
  runtime: Runtime,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  const session = await openSession(config, runtime);
  try {
    return await work(session);
  } finally {
    await session.close();
  }
}

export async function openLake(config: Config): Promise<Storage> {
  if (config.lake) return openStorage(config.lake, config.s3);
  throw new Pg2DeltaError("CONFIG_INVALID", "the configuration names no lake", { remedy: "Add `lake` and `tables`." });
}

/** Runs `work` while no other run can use the slot or the state. */
export function exclusively<T>(session: Session, { source }: Config, work: () => Promise<T>): Promise<T> {
  return withSlotLock(session, source.slot, "slot", work);
}

/** A session serves one pipeline. Between the runs of a watch, this spares parsing a large state again. */
const stateFiles = new WeakMap<Session, StateFiles>();

/** Reads the server and the state, and discovers tables: `config.tables` of the result has all of them. */
export async function openPipeline(
  session: Session,
  written: Config,
  options: PipelineOptions & { adopt?: boolean },
): Promise<Pipeline> {
  if (written.tables.length === 0 && !discovers(written)) throw noTables();
  const clock = new Stopwatch();
  const lake = options.storage ?? (await openLake(written));
  const files = stateFiles.get(session) ?? new StateFiles(lake, written.source.slot);
  stateFiles.set(session, files);
  const [server, saved] = await Promise.all([readServer(session.main), files.read(options.logger)]);
  const source = `${server.systemId}/${server.database}`;
  const state = new StateStore(files, source, saved, session.main);
  const pipeline = { config: written, runtime: options, session, server, lake, state, clock };
  if (!discovers(written)) return pipeline;

  const { discoverTables, goneWarning } = await import("./discovery.js");
  const { tables, gone } = await discoverTables(session.main, written, lake, saved);
  if (written.resume && tables.length + gone.length === 0) throw noTables();
  for (const { name, origin, saved: last } of gone) {
    const table = readable(origin);
    // In another database every table would look dropped. Left in the run, it is refused as that database's.
    if (!state.exists) tables.push(...(options.adopt ? [] : [discoveredTable(written, name, table)]));
    else if (!last.dropped || (await isTable(lake.at(name)))) warnOnce(pipeline, goneWarning({ name, table }));
    if (state.exists && !last.dropped) state.amend(name, { dropped: true });
  }
  if (tables.length + gone.length === 0) warnOnce(pipeline, "`schemas` selects no table yet");
  return { ...pipeline, config: { ...written, tables } };
}

const warnings = new WeakMap<Session, Set<string>>();

/** Warns once for each session, since a watch finds the same thing in every run. `subject` tells warnings apart. */
export function warnOnce({ session, runtime }: Pipeline, message: string, subject = message): void {
  const given = warnings.get(session) ?? new Set();
  if (!given.has(subject)) runtime.logger?.warn(message);
  warnings.set(session, given.add(subject));
}

function noTables(): Pg2DeltaError {
  return new Pg2DeltaError("CONFIG_INVALID", "this pipeline has no tables yet", {
    remedy: "List them under `tables` or `schemas`, or run `sync` with --schema or --table beside --source and --lake.",
  });
}
