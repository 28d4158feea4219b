import { Pg2DeltaError } from "../errors.js";
import { formatDuration } from "../units.js";
import type { Session } from "./session.js";

/**
 * Ends the session once it has kept another waiting for `patienceMs`, since every query on that table queues behind
 * the waiting DDL. It also shows the server that a run busy with the lake is alive. Returns how to stop watching.
 */
export function giveWayToDdl(session: Session, patienceMs: number): () => void {
  let looking = false;
  const look = async (): Promise<void> => {
    if (session.main.idle) await session.main.query("select").catch(() => {});
    const side = await session.side();
    const [waiter] = await side.query<{ pid: number }>(
      `select pid from pg_locks
       where case when not granted and waitstart < clock_timestamp() - $2 * interval '1 ms'
                  then $1 = any(pg_blocking_pids(pid)) end`,
      [session.pid, patienceMs],
    );
    if (!waiter || stopped) return;
    const message = `gave way to process ${waiter.pid}, which had waited ${formatDuration(patienceMs)} for our lock`;
    session.main.destroy(new Pg2DeltaError("GAVE_WAY", message, { remedy: "Run again when its DDL has ended." }));
    await side.query("select pg_terminate_backend($1)", [session.pid]);
  };
  let stopped = false;
  const timer = setInterval(
    () => {
      if (looking) return;
      looking = true;
      // A look that fails is followed by another; a dead server fails the run by itself.
      void look()
        .catch(() => {})
        .finally(() => {
          looking = false;
        });
    },
    Math.max(50, Math.min(1000, patienceMs / 4)),
  );
  return () => {
    stopped = true;
    clearInterval(timer);
  };
}
