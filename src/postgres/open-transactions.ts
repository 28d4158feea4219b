/** The transactions that may commit after a snapshot. Any role may list them, even those that have written nothing yet. */
import type { Connection } from "./connection.js";
import { MvccSnapshot } from "./snapshot.js";

export interface OpenTransactions {
  /** Virtual transaction ids. */
  running: string[];
  /** Transaction ids. Each was running before, under a virtual one. */
  prepared: string[];
  /** A standby cannot list the primary's. Those that have written have ids from `xmin` up to `xmax`. */
  standby: { xmin: number; xmax: number } | null;
  /** A row that the snapshot shows is at most this much newer than the start of any transaction that is not listed. */
  unlistedMs: number;
}

/** Call it just before the snapshot is taken, and its result just after. */
export async function listOpenTransactions(
  connection: Connection,
): Promise<(snapshot: MvccSnapshot) => OpenTransactions> {
  const began = performance.now();
  const { before, ...open } = await connection.one<Omit<OpenTransactions, "unlistedMs"> & { before: string }>(`
    select s::text as before,
           array(select virtualxid from pg_locks join pg_stat_activity using (pid)
                 where locktype = 'virtualxid' and mode = 'ExclusiveLock' and pid <> pg_backend_pid()
                   and datname = current_database() and usesysid is not null) as running,
           array(select transaction::text from pg_prepared_xacts where database = current_database()) as prepared,
           case when pg_is_in_recovery() then
               json_build_object('xmin', pg_snapshot_xmin(s)::text::int8, 'xmax', pg_snapshot_xmax(s)::text::int8)
           end as standby
    from pg_current_snapshot() as s`);
  return (snapshot) => ({
    ...open,
    unlistedMs: new MvccSnapshot(before).endedBy(snapshot).length > 0 ? Math.ceil(performance.now() - began) : 0,
  });
}
