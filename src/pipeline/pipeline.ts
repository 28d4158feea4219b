/**
 * pipeline/ joins one database to one lake: opening both, the state kept between runs, whom a table or slot belongs
 * to, and which tables there are.
 */
import type { Config } from "../config/schema.js";
import { Pg2DeltaError } from "../errors.js";
import { withSlotLock } from "../postgres/locks.js";
import { readServer, type Server } from "../postgres/server.js";
import { Session } from "../postgres/session.js";
import type { Runtime } from "../runtime.js";
import { openStorage } from "../storage/open.js";
import type { Storage } from "../storage/storage.js";
import { readState } from "./state.js";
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

export async function openPipeline(session: Session, config: Config, options: PipelineOptions): Promise<Pipeline> {
  if (config.tables.length === 0) {
    throw new Pg2DeltaError("CONFIG_INVALID", "this pipeline has no tables yet", {
      remedy: "List them under `tables`, or run `sync` with --schema or --table beside --source and --lake.",
    });
  }
  const clock = new Stopwatch();
  const lake = options.storage ?? (await openLake(config));
  const [server, saved] = await Promise.all([
    readServer(session.main),
    readState(lake, config.source.slot, options.logger),
  ]);
  const source = `${server.systemId}/${server.database}`;
  const state = new StateStore(lake, config.source.slot, source, saved, session.main);
  return { config, runtime: options, session, server, lake, state, clock };
}
