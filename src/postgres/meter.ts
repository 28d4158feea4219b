/**
 * What reading a table costs the server, by the server's own counters.
 * https://www.postgresql.org/docs/current/monitoring-stats.html#MONITORING-STATS-VIEWS
 */

import type { Connection } from "./connection.js";

/** Plain data, so that a thread can send it and a receipt can keep it. */
export interface Cost {
  /** Returned by scans of the source tables and of their indexes. */
  rows: number;
  /** Spent waiting for the statements. */
  ms: number;
}

export const NO_COST: Cost = { rows: 0, ms: 0 };

export function addCosts(...costs: (Cost | undefined)[]): Cost {
  const sum = (field: keyof Cost): number => costs.reduce((total, cost) => total + (cost?.[field] ?? 0), 0);
  return { rows: sum("rows"), ms: sum("ms") };
}

/** Adds up one table's reads, over any number of connections. */
export class Meter {
  cost: Cost = NO_COST;
  /** How many rows the source tables have, as Postgres last estimated. */
  size = 0;

  add(cost: Cost | undefined): void {
    this.cost = addCosts(this.cost, cost);
  }

  /**
   * Measures what `connection` reads of `relations`, until the function that it returns is called. `begin` and that
   * function's `end` are sent with the readings, which so cost no round trip. Both must leave a transaction open: a
   * server process hands in its counts whenever it is idle outside one.
   */
  async start(
    connection: Connection,
    relations: readonly { oid: number }[],
    begin = "",
  ): Promise<(end?: string) => Promise<void>> {
    const oids = `'{${relations.map(({ oid }) => oid)}}'::oid[]`;
    const reading = `
      select coalesce(sum(pg_stat_get_xact_tuples_returned(oid)), 0)::float8 as rows,
             coalesce(sum(greatest(reltuples, 0)) filter (where relkind in ('r', 'm')), 0)::float8 as size
      from pg_class where oid = any(${oids} || array(select indexrelid from pg_index where indrelid = any(${oids})))`;
    const read = (sql: string): Promise<{ rows: number; size: number }> => connection.one(`${sql}; ${reading}`);
    // A parallel worker keeps its counts to itself.
    const before = await read(`${begin}; set local max_parallel_workers_per_gather = 0`);
    const waitedMs = connection.waitedMs;
    this.size = before.size;
    return async (end = "") => {
      this.add({ rows: 0, ms: Math.ceil(connection.waitedMs - waitedMs) });
      this.add({ rows: Math.max(0, (await read(end)).rows - before.rows), ms: 0 });
    };
  }

  /** Measures `work`, which stays in the transaction that `connection` is in. */
  async during<T>(connection: Connection, relations: readonly { oid: number }[], work: () => Promise<T>): Promise<T> {
    const stop = await this.start(connection, relations);
    const result = await work();
    await stop();
    return result;
  }
}
