/** The health of the source database and its slots. It takes no lock that a sync holds. */
import type { Config } from "../config/schema.js";
import { asPg2DeltaError } from "../errors.js";
import { longTransactions, type Transaction } from "../postgres/activity.js";
import { type Connection, withConnection } from "../postgres/connection.js";
import { isSyncRunning } from "../postgres/locks.js";
import { assertPrimary, readServer } from "../postgres/server.js";
import { readSlot, readSlots, type Slot } from "../postgres/slot.js";
import type { Runtime } from "../runtime.js";
import { otherSource } from "../state/other-source.js";
import type { State } from "../state/state.js";
import { inspectFiles, unknownActivity } from "./files.js";
import type { Activity, SlotStatus, StatusReport } from "./report.js";

interface SourceHealth extends Pick<StatusReport, "source" | "slot" | "other_slots" | "files"> {
  /** The transactions that keep the slot from releasing WAL; looked for only when it retains too much. */
  holders?: Transaction[];
  syncRunning?: boolean;
}

/** An unavailable server is reported in the result, and not thrown. */
export async function inspectSource(config: Config, state: State | undefined, runtime: Runtime): Promise<SourceHealth> {
  const options = { signal: runtime.signal, settings: "set lock_timeout = '2s'" };
  try {
    return await withConnection(config.source, options, (connection) => ask(connection, config, state));
  } catch (error) {
    runtime.signal?.throwIfAborted();
    const source = { error: asPg2DeltaError(error).toJSON() };
    return { source, slot: slotStatus(config, "unknown"), other_slots: [], files: config.files.map(unknownActivity) };
  }
}

async function ask(connection: Connection, config: Config, state: State | undefined): Promise<SourceHealth> {
  const server = await readServer(connection);
  const { systemId, database } = server;
  if (config.tables.some(({ mode }) => mode === "cdc")) assertPrimary(server);
  const source = `${systemId}/${database}`;
  if (state && state.source !== source) throw otherSource("the lake", state.source, source);
  const slot = await readSlot(connection, config.source.slot, database);
  const others = (await readSlots(connection))
    .filter(({ name, retainedBytes }) => name !== config.source.slot && retainedBytes > 0)
    .sort((a, b) => b.retainedBytes - a.retainedBytes);
  const reliedOn = config.tables.some(({ name, mode }) => mode === "cdc" && state?.tables[name]);
  const files: Activity[] = [];
  for (const file of config.files) files.push(await inspectFiles(connection, config, file));
  return {
    source: { error: null },
    slot: slotStatus(config, slot ? (slot.lost ? "lost" : "ok") : reliedOn ? "missing" : "none", slot),
    other_slots: others.map(({ name, database, activePid, retainedBytes }) => ({
      name,
      database,
      active: activePid !== null,
      retained_bytes: retainedBytes,
    })),
    files,
    holders: slot && slot.retainedBytes > config.alerts.retained_wal ? await longTransactions(connection) : [],
    syncRunning: await isSyncRunning(connection, config.source.slot),
  };
}

function slotStatus({ source, alerts }: Config, state: SlotStatus["state"], slot?: Slot): SlotStatus {
  return {
    name: source.slot,
    state,
    retained_bytes: slot?.retainedBytes ?? null,
    pending_bytes: slot?.pendingBytes ?? null,
    limit_bytes: alerts.retained_wal,
    safe_bytes: slot?.safeBytes ?? null,
    wal_status: slot?.walStatus ?? null,
    lost_reason: slot?.lostReason ?? undefined,
  };
}
