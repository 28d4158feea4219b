import { setTimeout as sleep } from "node:timers/promises";
import { Pg2DeltaError } from "../errors.js";
import { advisoryLockHolder, describeTransactions } from "./activity.js";
import type { Connection } from "./connection.js";
import { sqlState } from "./failures.js";
import { BEGIN_READING } from "./snapshot.js";
import { literal, type QualifiedName, qualified } from "./sql.js";

/** Well under `deadlock_timeout`, which is a second by default. */
const TRY_MS = 400;

/**
 * Tries `work` until its locks are free or `lockTimeoutMs` has passed. To wait long for one table while holding
 * another would deadlock with a migration that alters both, and Postgres would abort the migration. So `work` runs
 * `limit`, which keeps its waits short, and lets go of everything when it fails.
 */
export async function inShortTries<T>(lockTimeoutMs: number, work: (limit: string) => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + lockTimeoutMs; ; ) {
    try {
      return await work(`set local lock_timeout = ${Math.min(TRY_MS, lockTimeoutMs)}`);
    } catch (error) {
      // With a short `deadlock_timeout`, the server may end our try before we do.
      if (!/^(55P03|40P01)/.test(sqlState(error) ?? "") || Date.now() >= deadline) throw error;
    }
  }
}

/** Runs `work` in a read-only transaction, `inShortTries`. */
export function readInShortTries<T>(connection: Connection, work: () => Promise<T>): Promise<T> {
  return inShortTries(connection.lockTimeoutMs, async (limit) => {
    await connection.query(`${BEGIN_READING}; ${limit}`);
    try {
      return await work();
    } finally {
      await connection.query("rollback");
    }
  });
}

/** Takes the weakest lock, which only keeps out TRUNCATE and most forms of ALTER TABLE. */
export function lockStatement(names: QualifiedName[]): string {
  return names.length > 0 ? `lock table ${[...new Set(names.map(qualified))].join(", ")} in access share mode` : "";
}

/** Whatever reads the slot takes `slot`. A sync takes `sync` first, and keeps it through its `on_change`. */
export type LockScope = "slot" | "sync";

/** Those who wait for either share the lock `waiting`. */
function lockKey(name: string, scope: LockScope | "waiting"): string {
  return `hashtextextended(${literal(scope === "slot" ? `pg2delta ${name}` : `pg2delta ${name} ${scope}`)}, 0)`;
}

export async function isSyncRunning(connection: Connection, name: string): Promise<boolean> {
  return (await advisoryLockHolder(connection, lockKey(name, "sync"))) !== undefined;
}

/** The session advisory locks on a slot's name. Taking one that is held, or releasing one that is not, does nothing. */
export class SlotLocks {
  readonly #connection: Connection;
  readonly #name: string;
  readonly #held = new Set<LockScope>();

  constructor(connection: Connection, name: string) {
    this.#connection = connection;
    this.#name = name;
  }

  holds(scope: LockScope): boolean {
    return this.#held.has(scope);
  }

  /** Whether another run is waiting for one of them. */
  async areWanted(): Promise<boolean> {
    // A watch asks after each turn, and trying the lock costs far less than listing them all.
    const key = lockKey(this.#name, "waiting");
    const sql = `select case when pg_try_advisory_lock(${key}) then pg_advisory_unlock(${key}) else false end as free`;
    return !(await this.#connection.one<{ free: boolean }>(sql)).free;
  }

  async take(scope: LockScope): Promise<void> {
    if (this.holds(scope) || (await this.#tryToTake(scope))) return;
    const connection = this.#connection;
    const waiting = lockKey(this.#name, "waiting");
    const deadline = Date.now() + connection.lockTimeoutMs;
    await connection.query(`select pg_advisory_lock_shared(${waiting})`);
    try {
      // Polled: a statement that waited would hold a snapshot, and so hold back vacuum.
      do {
        await sleep(50);
        if (await this.#tryToTake(scope)) return;
      } while (Date.now() < deadline);
    } finally {
      await connection.query(`select pg_advisory_unlock_shared(${waiting})`);
    }
    const holder = await advisoryLockHolder(connection, lockKey(this.#name, scope));
    const who = holder ? `: ${describeTransactions([holder])}` : "";
    throw new Pg2DeltaError("BUSY", `another run is using the slot ${this.#name}${who}`, {
      remedy: "Run again when it has ended, or raise source.lock_timeout to wait longer.",
    });
  }

  async release(scope: LockScope): Promise<void> {
    if (!this.#held.delete(scope)) return;
    // A connection that is lost has let go already.
    await this.#connection.query(`select pg_advisory_unlock(${lockKey(this.#name, scope)})`).catch(() => {});
  }

  /** Closing the connection would do it too, but only once the server's process has ended. */
  async releaseAll(): Promise<void> {
    for (const scope of [...this.#held].reverse()) await this.release(scope);
  }

  async #tryToTake(scope: LockScope): Promise<boolean> {
    const key = lockKey(this.#name, scope);
    const { ok } = await this.#connection.one<{ ok: boolean }>(`select pg_try_advisory_lock(${key}) as ok`);
    if (ok) this.#held.add(scope);
    return ok;
  }
}

/** If the connection is gone so are its locks, and another run may have begun. A failed transaction keeps them. */
export async function assertLocksHeld(connection: Connection): Promise<void> {
  await connection.query("select").catch((error) => {
    if (sqlState(error) !== "25P02") throw error;
  });
}
