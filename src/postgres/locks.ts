import { setTimeout as sleep } from "node:timers/promises";
import { Pg2DeltaError } from "../errors.js";
import { advisoryLockHolder, describeTransactions } from "./activity.js";
import type { Connection } from "./connection.js";
import { sqlState } from "./failures.js";
import type { Session } from "./session.js";
import { BEGIN_READING } from "./snapshot.js";
import { literal, type QualifiedName, qualified } from "./sql.js";

/** Well under `deadlock_timeout`, which is a second by default. */
const TURN_MS = 400;

/**
 * Tries `work` until its locks are free or `lockTimeoutMs` has passed. To wait long for one table while holding
 * another would deadlock with a migration that alters both, and Postgres would abort the migration. So `work` runs
 * `limit`, which keeps its waits short, and lets go of everything when it fails.
 */
export async function inTurns<T>(lockTimeoutMs: number, work: (limit: string) => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + lockTimeoutMs; ; ) {
    try {
      return await work(`set local lock_timeout = ${Math.min(TURN_MS, lockTimeoutMs)}`);
    } catch (error) {
      // With a short `deadlock_timeout`, the server may end our turn before we do.
      if (!/^(55P03|40P01)/.test(sqlState(error) ?? "") || Date.now() >= deadline) throw error;
    }
  }
}

/** Runs `work` in a read-only transaction on the main connection, `inTurns`. */
export function inReadingTurns<T>({ main, lockTimeoutMs }: Session, work: () => Promise<T>): Promise<T> {
  return inTurns(lockTimeoutMs, async (limit) => {
    await main.query(`${BEGIN_READING}; ${limit}`);
    try {
      return await work();
    } finally {
      await main.query("rollback");
    }
  });
}

/** Takes the weakest lock, which only keeps out TRUNCATE and most forms of ALTER TABLE. */
export function lockStatement(names: QualifiedName[]): string {
  return names.length > 0 ? `lock table ${[...new Set(names.map(qualified))].join(", ")} in access share mode` : "";
}

/** Whatever reads the slot takes `slot`. A sync takes `sync` first, and keeps it through its `on_change`. */
type LockScope = "slot" | "sync";

function lockKey(name: string, scope: LockScope): string {
  return `hashtextextended(${literal(scope === "slot" ? `pg2delta ${name}` : `pg2delta ${name} sync`)}, 0)`;
}

export async function isSyncRunning(connection: Connection, name: string): Promise<boolean> {
  return (await advisoryLockHolder(connection, lockKey(name, "sync"))) !== undefined;
}

/** Runs `work` under a session advisory lock on the slot's name. */
export async function withSlotLock<T>(
  { main, lockTimeoutMs }: Session,
  name: string,
  scope: LockScope,
  work: () => Promise<T>,
): Promise<T> {
  const key = lockKey(name, scope);
  const deadline = Date.now() + lockTimeoutMs;
  // Polled: a statement that waited would hold a snapshot, and so hold back vacuum.
  while (!(await main.one<{ ok: boolean }>(`select pg_try_advisory_lock(${key}) as ok`)).ok) {
    if (Date.now() >= deadline) {
      const holder = await advisoryLockHolder(main, key);
      const who = holder ? `: ${describeTransactions([holder])}` : "";
      throw new Pg2DeltaError("BUSY", `another run is using the slot ${name}${who}`, {
        remedy: "Run again when it has ended, or raise source.lock_timeout to wait longer.",
      });
    }
    await sleep(50);
  }
  try {
    return await work();
  } finally {
    // A connection that is lost has let go already.
    await main.query(`select pg_advisory_unlock(${key})`).catch(() => {});
  }
}
