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
  encoding: string;
  walLevel: string;
  /** `max_slot_wal_keep_size` in bytes; null when a slot may fill the disk. */
  walCap: number | null;
}

export const UNCAPPED_WAL = {
  message: "max_slot_wal_keep_size is not set, so a forgotten slot can fill the server's disk",
  remedy: "Cap it: alter system set max_slot_wal_keep_size = '10GB'; then: select pg_reload_conf()",
};

export async function readServer(connection: Connection): Promise<Server> {
  const read = (systemId: string): Promise<Server & { standby: boolean }> =>
    connection.one(`
      select
          ${systemId} as "systemId",
          current_database() as database,
          case when not pg_is_in_recovery()
              then ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int end as timeline,
          pg_postmaster_start_time()::text as "startedAt",
          pg_is_in_recovery() as standby,
          current_setting('server_version_num')::int as version,
          current_user as role,
          current_setting('server_encoding') as encoding,
          current_setting('wal_level') as "walLevel",
          pg_size_bytes(nullif(current_setting('max_slot_wal_keep_size'), '-1'))::float8 as "walCap"`);
  const { standby, ...server } = await read("(pg_control_system()).system_identifier::text").catch((error) => {
    // Some providers withhold it. The database's oid is the next best mark of one source.
    if (sqlState(error) !== "42501") throw error;
    return read("(select 'oid-' || oid from pg_database where datname = current_database())");
  });
  if (standby) {
    throw new Pg2DeltaError("SERVER_UNSUITABLE", `${connection.label} is a standby`, {
      remedy: "Use the primary's direct connection (the writer endpoint), not a read replica.",
    });
  }
  return server;
}

export function assertLogicalWal({ walLevel }: Server): void {
  if (walLevel === "logical") return;
  throw new Pg2DeltaError("SERVER_UNSUITABLE", `wal_level is ${walLevel}, and logical replication needs logical`, {
    remedy:
      "Run `alter system set wal_level = logical` and restart Postgres (RDS and Aurora: rds.logical_replication = 1; " +
      "Cloud SQL: cloudsql.logical_decoding = on; Azure: wal_level = logical; Neon: enable logical replication).\n" +
      "Or give each table `mode: full`, which needs no slot.",
  });
}
