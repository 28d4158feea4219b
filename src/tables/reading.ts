/** Which server the tables' rows are read on. */

import { asPg2DeltaError } from "../errors.js";
import type { Replica } from "../postgres/replica.js";
import { SharedSnapshot } from "../postgres/shared-snapshot.js";
import { readable } from "../postgres/sql.js";
import type { AnalysedQuery } from "../query/reader.js";
import type { Context } from "./context.js";

/**
 * A snapshot for reading `tables`: the replica's, if there is one. While that cannot be had, it is one of the primary
 * that refuses every read, so that idle tables and backlogs still move the slot on. `brief` hardly waits for the replica.
 */
export async function snapshotFor(context: Context, tables: AnalysedQuery[], brief = false): Promise<SharedSnapshot> {
  const { connection, pool, config, runtime } = context;
  const listOpen = tables.some((table) => table.config.mode === "window");
  const onPrimary = (): Promise<SharedSnapshot> =>
    SharedSnapshot.take(connection, pool, config.source.give_way_after.ms, listOpen);
  const replica = replicaFor(context, tables);
  if (!replica) return onPrimary();
  return replica.snapshot(context, { brief, listOpen }).catch(async (error) => {
    runtime.signal?.throwIfAborted();
    return Object.assign(await onPrimary(), { refusal: asPg2DeltaError(error) });
  });
}

/** The tables of a turn share one snapshot, so one that no standby can serve takes the others to the primary. */
function replicaFor({ replica, server, connection, warnOnce }: Context, tables: AnalysedQuery[]): Replica | undefined {
  if (!replica) return undefined;
  if (server.standby || connection.hidesWal) {
    warnOnce("source.replica is not used, since the source is a standby or does not tell its WAL position. Remove it.");
    return undefined;
  }
  for (const { config, analysis } of tables) {
    const unlogged = analysis.relations.find(({ kind, logged }) => kind === "r" && !logged);
    if (!unlogged) continue;
    warnOnce(
      `table ${config.name}: no standby has the rows of the unlogged table ${readable(unlogged)}, so every table that ` +
        "is synced with it is read on the primary. Make it logged, or give it a configuration of its own.",
    );
    return undefined;
  }
  return replica;
}
