/**
 * The other sessions that pg2delta may have to wait for, named so that an operator can find and end them.
 * https://www.postgresql.org/docs/current/monitoring-stats.html#MONITORING-PG-STAT-ACTIVITY-VIEW
 */
import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration, listSome } from "../units.js";
import type { Connection } from "./connection.js";
import { type QualifiedName, readable } from "./sql.js";

/** A transaction that is still open after this is not one of a busy application's short ones. */
const SHORT_TRANSACTION_MS = 250;

export interface Transaction {
  xid: string | null;
  /** Null for a prepared transaction, which has a `gid` instead. */
  pid: number | null;
  gid: string | null;
  role: string | null;
  database: string | null;
  application: string | null;
  /** Postgres shows these two of another role's session only to a member of pg_read_all_stats. */
  state: string | null;
  ageMs: number | null;
}

const TRANSACTIONS = `
  select backend_xid::text as xid, pid, null as gid, usename::text as role, datname::text as database,
         nullif(application_name, '') as application, state,
         1000 * extract(epoch from clock_timestamp() - xact_start)::float8 as "ageMs"
  from pg_stat_activity where pid <> pg_backend_pid()
  union all
  select transaction::text, null, gid, owner::text, database::text, null, null,
         1000 * extract(epoch from clock_timestamp() - prepared)::float8
  from pg_prepared_xacts`;

/**
 * The transactions of the whole server that have written and stay open, oldest first. A new slot waits for them, and
 * an existing one cannot release the WAL written since they began. Call it outside a transaction.
 */
export async function longTransactions(connection: Connection): Promise<Transaction[]> {
  const read = (): Promise<Transaction[]> =>
    connection.query(`select * from (${TRANSACTIONS}) as t where xid is not null order by "ageMs" desc nulls last`);
  const open = await read();
  if (open.every(({ gid, ageMs }) => gid !== null || (ageMs ?? 0) > SHORT_TRANSACTION_MS)) return open;
  await sleep(SHORT_TRANSACTION_MS);
  return (await read()).filter(({ xid }) => open.some((earlier) => earlier.xid === xid));
}

/** Who holds, or queues for, a lock that keeps readers out of a table of this database. */
export async function exclusiveLocks(connection: Connection): Promise<(Transaction & { table: QualifiedName })[]> {
  // Inside a transaction, the view of the sessions would stand still.
  await connection.query("select pg_stat_clear_snapshot()");
  return connection.query(`
    select t.*, json_build_object('schema', nspname, 'name', relname) as "table"
    from pg_locks as l
    join pg_class as c on c.oid = l.relation and relkind in ('r', 'p', 'v', 'm', 'f')
    join pg_namespace as n on n.oid = relnamespace
    join (${TRANSACTIONS}) as t on t.pid = l.pid or l.pid is null and t.gid is not null and t.xid in (
        select transactionid::text from pg_locks as own where own.virtualtransaction = l.virtualtransaction)
    where l.mode = 'AccessExclusiveLock'
      and l.database = (select oid from pg_database where datname = current_database())
    order by not l.granted`);
}

/** The session that holds the advisory lock whose 64-bit key is the SQL expression `key`. */
export async function advisoryLockHolder(connection: Connection, key: string): Promise<Transaction | undefined> {
  const [holder] = await connection.query<Transaction>(`
    select t.* from pg_locks as l join (${TRANSACTIONS}) as t using (pid)
    where locktype = 'advisory' and granted and objsubid = 1 and (classid::int8 << 32 | objid::int8) = ${key}
      and l.database = (select oid from pg_database where datname = current_database())`);
  return holder;
}

export function describeTransactions(transactions: Transaction[]): string {
  const describe = ({ pid, gid, role, database, application, state, ageMs }: Transaction): string => {
    const facts = [
      role && `role ${readable(role)}`,
      database && `database ${readable(database)}`,
      application,
      state,
      ageMs !== null && `open for ${formatDuration(ageMs)}`,
    ];
    return `${gid === null ? `process ${pid}` : `the prepared transaction ${quoted(gid)}`} (${facts.filter(Boolean).join(", ")})`;
  };
  return listSome([...new Set(transactions.map(describe))], 3);
}

/** The statement that ends the first of them. */
export function howToEnd([{ pid, gid, database }]: Transaction[]): string {
  return gid === null
    ? `Let it end, or end it with: select pg_terminate_backend(${pid})`
    : `Have its owner commit it or, in the database ${database}, run: rollback prepared ${quoted(gid)}`;
}

function quoted(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}
