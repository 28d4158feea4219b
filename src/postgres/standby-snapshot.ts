/**
 * On a standby, `pg_current_snapshot()` lists no running transaction. So which have ended is asked just before the
 * snapshot is taken, and just after. If the two answers agree, they are what the snapshot sees.
 */

import { Pg2DeltaError } from "../errors.js";
import type { Connection } from "./connection.js";
import { BEGIN_READING, MvccSnapshot } from "./snapshot.js";

/** A try fails only if a commit is replayed in the fraction of a millisecond between its two statements. */
const MOST_TRIES = 2000;

/**
 * Run once in each session, so that no planning comes between the two answers. Given an earlier snapshot, it describes
 * the present in the same form, beside its own last answer. Only what that snapshot missed can still be running.
 */
export const PREPARE_PROBE = `
  prepare probe (pg_snapshot) as
  select current_setting('pg2delta.probe', true) as before,
         set_config('pg2delta.probe', concat(coalesce(running[1], xmax), ':', xmax, ':', array_to_string(running, ',')), false) as after,
         pg_is_in_recovery() as standby
  from (select pg_snapshot_xmax($1)::text::int8 as known, pg_snapshot_xmax(pg_current_snapshot())::text::int8 as replayed) as ends,
       greatest(known, replayed) as xmax,
       lateral (select array(
           select xid from (select pg_snapshot_xip($1)::text::int8 union all select generate_series(known, replayed - 1)) as missed (xid)
           where case when xid < replayed then pg_xact_status(xid::text::xid8) = 'in progress' else true end
           order by xid) as running offset 0) as it`;

/** Leaves `standby` in the snapshot. It must have replayed all that `earlier` sees. Undefined if it is no standby now. */
export async function beginOnStandby(standby: Connection, earlier: MvccSnapshot): Promise<MvccSnapshot | undefined> {
  let known = earlier.text;
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const probe = `execute probe('${known}')`;
    const answer = await standby.one<{ before: string; after: string; standby: boolean }>(
      `${tries > 0 ? "rollback;" : ""} begin; ${probe}; commit; ${BEGIN_READING}; ${probe}`,
    );
    if (!answer.standby) return undefined;
    if (answer.before === answer.after) return new MvccSnapshot(answer.after);
    known = answer.after;
  }
  throw new Pg2DeltaError("SOURCE_CHANGED", "it replays commits too fast to tell which of them a snapshot sees", {
    remedy: "Run again once it has caught up.",
  });
}
