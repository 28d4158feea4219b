import { Pg2DeltaError } from "../errors.js";
import type { Connection } from "./connection.js";
import { serverError, sqlState } from "./failures.js";
import { formatLsn, type Lsn, parseLsn } from "./lsn.js";
import type { Server } from "./server.js";
import { walPosition } from "./snapshot.js";
import { inStatement, literal } from "./sql.js";

export interface Slot {
  name: string;
  /** Null for a physical slot. */
  plugin: string | null;
  database: string | null;
  /** The process that is reading it, if any. */
  activePid: number | null;
  confirmed: Lsn;
  walStatus: string | null;
  /** The server has removed WAL that it needed, or invalidated it for another reason. */
  lost: boolean;
  /** `invalidation_reason`, from Postgres 17. */
  lostReason: string | null;
  /** WAL kept on disk for it, from `restart_lsn`. */
  retainedBytes: number;
  /** WAL still to be read, from `confirmed_flush_lsn`. */
  pendingBytes: number;
  /** How much more WAL may be written before it is lost; null without a cap. */
  safeBytes: number | null;
  /** Whether standbys may keep a copy of it. */
  failover: boolean;
  /** Whether reading it waits for those in `synchronized_standby_slots`. */
  awaitsStandbys: boolean;
}

export async function readSlots(connection: Connection): Promise<Slot[]> {
  const now = connection.hidesWal ? "null::pg_lsn" : walPosition("pg_current_wal_lsn()");
  const rows = await connection.prepared<Omit<Slot, "confirmed"> & { confirmed: string }>(`
    select
        slot_name as name,
        plugin,
        database,
        active_pid as "activePid",
        coalesce(confirmed_flush_lsn, '0/0') as confirmed,
        wal_status as "walStatus",
        coalesce(wal_status = 'lost' or to_jsonb(slot) ->> 'invalidation_reason' is not null, false) as lost,
        to_jsonb(slot) ->> 'invalidation_reason' as "lostReason",
        coalesce(greatest(${now} - restart_lsn, 0), 0)::float8 as "retainedBytes",
        coalesce(greatest(${now} - confirmed_flush_lsn, 0), 0)::float8 as "pendingBytes",
        safe_wal_size::float8 as "safeBytes",
        is_failover as failover,
        is_failover and coalesce(current_setting('synchronized_standby_slots', true), '') <> '' as "awaitsStandbys"
    from pg_replication_slots as slot, coalesce(to_jsonb(slot) ->> 'failover' = 'true', false) as is_failover`);
  return rows.map((row) => ({ ...row, confirmed: parseLsn(row.confirmed) }));
}

/** The named slot. Slot names are shared by the whole server, so one of another database is refused. */
export async function readSlot(connection: Connection, name: string, database: string): Promise<Slot | undefined> {
  const slot = (await readSlots(connection)).find((candidate) => candidate.name === name);
  if (!slot || slot.database === database) return slot;
  const owner = slot.database ? `the database ${slot.database}` : "a physical standby";
  throw new Pg2DeltaError("NOT_OURS", `the slot ${name} belongs to ${owner}, not to ${database}`, {
    remedy: "Correct the URL, or give source.slot another name.",
  });
}

/** Why the server invalidated a slot, as words that follow "because", and how to prevent it. */
export function lossOf(reason: string | null | undefined): { cause: string; prevention: string } {
  switch (reason) {
    case "idle_timeout":
      return {
        cause: "it was idle for longer than idle_replication_slot_timeout",
        prevention: "Sync more often, or raise idle_replication_slot_timeout.",
      };
    case "rows_removed":
    case "wal_level_insufficient":
      return {
        cause: `of a conflict while the server was a standby (${reason})`,
        prevention: "It should not repeat on a primary.",
      };
    default:
      return {
        cause: "it needed more WAL than the server keeps",
        prevention: "Sync more often, or raise max_slot_wal_keep_size.",
      };
  }
}

/** Settings that can cost the slot, where the server has them and shows them to this role. */
export async function readSlotLimits(connection: Connection): Promise<{ idleMs: number; plugins: string[] | null }> {
  const { idle, plugins } = await connection.one<{ idle: number | null; plugins: string | null }>(`
    select (select setting::int from pg_settings where name = 'idle_replication_slot_timeout') as idle,
           (select setting from pg_settings where name = 'output_plugin_libraries') as plugins`);
  const names = plugins?.split(",").map((name) => name.trim().replace(/^"(.*)"$/, "$1"));
  return { idleMs: 1000 * (idle ?? 0), plugins: names ?? null };
}

export function pluginNotAllowed(plugin: string, cause?: unknown): Pg2DeltaError {
  const other = plugin === "pgoutput" ? "test_decoding" : "pgoutput";
  return new Pg2DeltaError("SERVER_UNSUITABLE", `the server does not allow ${plugin} as an output plugin`, {
    remedy: `Set \`source.plugin: ${other}\`, or add ${plugin} to the server's output_plugin_libraries and reload it.`,
    cause,
  });
}

/** Providers grant replication in their own ways, so the right is tried rather than looked up. */
export async function assertReplicationRight(connection: Connection, server: Server): Promise<void> {
  await connection.query("select pg_replication_slot_advance('pg2delta_no_such_slot', '0/1')").catch((error) => {
    // The right is checked first: then the slot is not found, or the server allows none at all.
    if (!["42704", "55000"].includes(sqlState(error) ?? "")) throw slotFailure(error, "", server);
  });
}

/** Returns how many are free. */
export async function assertFreeSlot(connection: Connection): Promise<number> {
  const { names, most } = await connection.one<{ names: string[]; most: number }>(`
    select array(select slot_name::text from pg_replication_slots) as names,
           current_setting('max_replication_slots')::int as most`);
  if (names.length < most) return most - names.length;
  throw new Pg2DeltaError(
    "SERVER_UNSUITABLE",
    `no replication slot is free: ${most} allowed, in use: ${names.join(", ") || "none"}`,
    {
      remedy: "Drop an unused one with pg_drop_replication_slot, or raise max_replication_slots and restart Postgres.",
    },
  );
}

/** Waits for the transactions that are open now, however long they take. */
export async function createSlot(connection: Connection, name: string, plugin: string, server: Server): Promise<void> {
  const settings = [literal(name), literal(plugin), ...(connection.version >= 17 ? ["failover => true"] : [])];
  await connection
    .query(`set local lock_timeout = 0; select pg_create_logical_replication_slot(${settings.join(", ")})`)
    .catch((error) => {
      throw slotFailure(error, name, server);
    });
}

export async function dropSlot(connection: Connection, name: string, server: Server): Promise<void> {
  await connection.query("select pg_drop_replication_slot($1)", [name]).catch((error) => {
    throw slotFailure(error, name, server);
  });
}

/** Releases the WAL before `lsn`. Nothing brings it back. */
export async function confirm(connection: Connection, name: string, lsn: Lsn, server: Server): Promise<void> {
  await connection
    .query(
      `select pg_replication_slot_advance(slot_name, $2) from pg_replication_slots
       where slot_name = $1 and confirmed_flush_lsn <= $2`,
      [name, formatLsn(lsn)],
    )
    .catch((error) => {
      throw slotFailure(error, name, server);
    });
}

export function slotFailure(cause: unknown, name: string, server: Server): unknown {
  const role = inStatement(server.role);
  // It has the code of a missing replication right. The setting's name is there in any language.
  const { message = "", detail, hint } = serverError(cause) ?? {};
  if (`${message} ${detail} ${hint}`.includes("output_plugin_libraries")) {
    return pluginNotAllowed(message.includes("pgoutput") ? "pgoutput" : "test_decoding", cause);
  }
  switch (sqlState(cause)) {
    case "42501":
      return new Pg2DeltaError("PERMISSION_DENIED", `the role ${role} may not use replication slots`, {
        remedy:
          `Run \`alter role ${role} replication\` (RDS and Aurora: grant rds_replication to ${role}; ` +
          "Cloud SQL, Azure and Supabase: the same ALTER ROLE as the admin user; Neon: a role made in the console).",
        cause,
      });
    case "55006":
      return new Pg2DeltaError("BUSY", `another program is reading the slot ${name}`, {
        remedy: "Stop that program, or give source.slot another name.",
        cause,
      });
    case "58P01":
      return new Pg2DeltaError("SERVER_UNSUITABLE", (cause as Error).message, {
        remedy: "Install Postgres's contrib modules, or set `source.plugin: pgoutput`, which is built in.",
        cause,
      });
    default:
      return cause;
  }
}
