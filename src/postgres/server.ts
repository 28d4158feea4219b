import { Pg2DeltaError } from "../errors.js";
import type { Connection } from "./connection.js";
import { sqlState } from "./failures.js";

/** What tells one database, and one life of its server, from another. */
export interface ServerIdentity {
  systemId: string;
  database: string;
  timeline: number;
  startedAt: string;
}

export interface Server extends ServerIdentity {
  /** As `server_version_num`: 150004. */
  version: number;
  role: string;
  standby: boolean;
  encoding: string;
  walLevel: string;
  /** `max_slot_wal_keep_size` in bytes; null when a slot may fill the disk. */
  walCap: number | null;
}

export const UNCAPPED_WAL = {
  message: "max_slot_wal_keep_size is not set, so a forgotten slot can fill the server's disk",
  remedy: "Cap it: alter system set max_slot_wal_keep_size = '10GB'; then: select pg_reload_conf()",
};

/** Follow rules come from the server's parse trees, which change between major versions. */
const TESTED = { oldest: 14, newest: 18 };

export function untestedVersion({ version }: Server): { message: string; remedy: string } | undefined {
  const major = Math.floor(version / 10000);
  if (major >= TESTED.oldest && major <= TESTED.newest) return undefined;
  return {
    message: `pg2delta is tested on Postgres ${TESTED.oldest} to ${TESTED.newest}, and this server is ${major}`,
    remedy: "Use a release that is tested on it; until then, run `pg2delta verify` often.",
  };
}

/** The state compares it as text, so it is printed in UTC whatever the session's zone. */
export const STARTED_AT = "(pg_postmaster_start_time() at time zone 'UTC') || '+00'";

const TIMELINE = "('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int";

export async function readServer(connection: Connection): Promise<Server> {
  const read = (systemId: string): Promise<Server> =>
    connection.one(`
      select
          ${systemId} as "systemId",
          current_database() as database,
          case when pg_is_in_recovery() then 0 else ${connection.hidesWal ? 0 : TIMELINE} end as timeline,
          ${STARTED_AT} as "startedAt",
          pg_is_in_recovery() as standby,
          current_setting('server_version_num')::int as version,
          current_user as role,
          current_setting('server_encoding') as encoding,
          current_setting('wal_level') as "walLevel",
          pg_size_bytes(nullif(current_setting('max_slot_wal_keep_size'), '-1'))::float8 as "walCap"`);
  const identify = (): ReturnType<typeof read> =>
    read("(pg_control_system()).system_identifier::text").catch((error) => {
      // Some providers withhold it. The database's oid is the next best way to tell one source from another.
      if (sqlState(error) !== "42501") throw error;
      return read("(select 'oid-' || oid from pg_database where datname = current_database())");
    });
  return identify().catch(async (error) => {
    // Aurora refuses the WAL functions unless wal_level is logical. Only tables that use the slot need them.
    if (connection.failure || (await connection.one("show wal_level")).wal_level === "logical") throw error;
    connection.hidesWal = true;
    return identify();
  });
}

export function assertPrimary({ standby }: Server): void {
  if (!standby) return;
  throw new Pg2DeltaError("SERVER_UNSUITABLE", "the source is a standby, and the slot must be on the primary", {
    remedy:
      "Use the primary's direct connection (the writer endpoint), and name the standby in source.replica.\n" +
      "Or give each table `mode: full` or `mode: window`, which need no slot.",
  });
}

export function assertLogicalWal(server: Server): void {
  assertPrimary(server);
  const { walLevel } = server;
  if (walLevel === "logical") return;
  throw new Pg2DeltaError("SERVER_UNSUITABLE", `wal_level is ${walLevel}, and logical replication needs logical`, {
    remedy:
      "Run `alter system set wal_level = logical` and restart Postgres (RDS and Aurora: rds.logical_replication = 1; " +
      "Cloud SQL: cloudsql.logical_decoding = on; Azure: wal_level = logical; Neon: enable logical replication).\n" +
      "Or give each table `mode: full`, which needs no slot.",
  });
}
