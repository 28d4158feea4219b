import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { sync } from "../../src/commands/sync.js";
import { defineConfig } from "../../src/config/load.js";
import { DeltaTable } from "../../src/delta/table.js";
import { openStorage } from "../../src/storage/open.js";
import { intercepted } from "./delta.js";
import { connect, createDatabase, runCommand, startCommand, tempFolder } from "./fixtures.js";

export const PLUGIN = process.env.PG2DELTA_TEST_PLUGIN ?? "test_decoding";

/** A database, a slot and a lake of the test's own. `options` go to `createDatabase`. */
export async function createPipeline(options = {}) {
  const db = await createDatabase(options);
  const folder = options.folder ?? tempFolder();
  const lake = join(folder, "lake");
  const file = join(folder, "pg2delta.yaml");
  const pipeline = {
    ...db,
    folder,
    lake,
    slot: db.name,
    config: undefined,
    /** What the last sync logged. */
    warnings: [],
    notes: [],

    configure(tables, { source, ...rest } = {}) {
      const input = { source: { url: db.url, slot: db.name, plugin: PLUGIN, ...source }, lake, tables, ...rest };
      writeFileSync(file, JSON.stringify(input));
      pipeline.config = defineConfig(input, folder);
    },
    mirror(name, settings = {}, rest = {}) {
      pipeline.configure({ [name]: { table: `public.${name}`, ...settings } }, rest);
    },

    /** Syncs in this process, and returns each table's report by name. */
    async sync(syncOptions = {}) {
      Object.assign(pipeline, { warnings: [], notes: [] });
      const logger = {
        debug() {},
        info: (line) => pipeline.notes.push(line),
        warn: (line) => pipeline.warnings.push(line),
      };
      const { tables } = await sync(pipeline.config, { logger, ...syncOptions });
      return Object.fromEntries(tables.map((table) => [table.name, table]));
    },
    /** The error of a sync that must fail. */
    failure: (syncOptions) =>
      pipeline.sync(syncOptions).then(
        () => expect.unreachable("the sync succeeded"),
        (error) => error,
      ),
    run: (...args) => runCommand("pg2delta", [...args, "--config", file], { cwd: folder }),
    start: (...args) => startCommand("pg2delta", [...args, "--config", file], { cwd: folder }),

    table: (name, version?) => DeltaTable.open(join(lake, name), { version }),
    /** The lake's rows without the bookkeeping columns, as arrays of exact values. */
    async rows(name, version?) {
      const rows = [];
      for await (const row of (await pipeline.table(name, version)).rows()) rows.push(Object.values(row).slice(0, -2));
      return rows;
    },
    /** Compares as text, so `query` must cast what the lake spells differently, such as timestamps. */
    async expectEqual(name, query = `select * from ${name}`) {
      const types = { getTypeParser: (oid) => (oid === 16 ? (text) => text === "t" : String) };
      const { rows } = await db.client.query({ text: query, rowMode: "array", types });
      expect(asLines(await pipeline.rows(name))).toEqual(asLines(rows));
    },
    /** Runs a statement, syncs, compares, and returns the table's report. */
    async step(name, statement, query?) {
      await db.sql(statement);
      const report = (await pipeline.sync())[name];
      await pipeline.expectEqual(name, query);
      return report;
    },

    session: () => connect(db.url),
    /** After the server has restarted. */
    async reconnect() {
      Object.assign(pipeline, Object.assign(db, await connect(db.url)));
    },
    async confirmed() {
      const [slot] = await db.sql(
        "select confirmed_flush_lsn - '0/0' as lsn from pg_replication_slots where slot_name = $1",
        [db.name],
      );
      return slot && BigInt(slot.lsn);
    },
  };
  return pipeline;
}

/** The pipeline's storage, with each read and write passing through `around(method, path, proceed)`. */
export async function onStorage(pipeline, around) {
  const wrap = (storage, folder) =>
    intercepted(storage, (method, [path], proceed) => {
      if (method === "at") return wrap(proceed(), `${folder}${path}/`);
      if (method === "create") {
        return intercepted(proceed(), (call, _, go) => (call === "abort" ? go() : around(call, folder + path, go)));
      }
      if (method !== "list") return around(method, folder + path, proceed);
      return (async function* () {
        yield* await around(method, folder + path, proceed);
      })();
    });
  return wrap(await openStorage(pipeline.lake), "");
}

export function asLines(rows) {
  return rows.map((row) => JSON.stringify(row.map((value) => (value === null ? null : String(value))))).sort();
}

/** A pipeline that mirrors `t (id, v)`, already loaded with three rows. */
export async function loadedTable(settings = {}, options = {}) {
  const p = await createPipeline(options);
  await p.sql("create table t (id bigint primary key, v text); insert into t values (1, 'a'), (2, 'b'), (3, 'c')");
  p.mirror("t", settings);
  await p.sync();
  return p;
}

export const ORDERS = `
  select o.id as order_id, c.name, o.note,
         (select s.state from status as s where s.order_id = o.id order by s.id desc limit 1) as state,
         extract(year from o.day)::int as year
  from orders as o join customer as c on c.id = o.customer_id`;

export const ORDERS_TABLE = {
  query: ORDERS,
  key: "order_id",
  partition_by: "year",
  follow: {
    orders: "id",
    status: "order_id",
    customer: { column: "id", keys: "select id from orders where customer_id = any($1)" },
  },
};

/** A pipeline that keeps `sales`, a join of three tables with 60 rows in three years, already loaded. */
export async function loadedJoin(settings = {}, options = {}) {
  const p = await createPipeline(options);
  await p.sql(`
    create table customer (id int primary key, name text);
    create table orders (id bigint primary key, customer_id int, day date, note text);
    create table status (id bigserial primary key, order_id bigint, state text);
    insert into customer select g, 'Customer ' || g from generate_series(0, 5) as g;
    insert into orders select g, g % 6, make_date(2020 + g % 3, 1, 1), repeat(md5(g::text), 100) from generate_series(1, 60) as g;
    insert into status (order_id, state) select g, 'new' from generate_series(1, 30) as g`);
  p.configure({ sales: { ...ORDERS_TABLE, ...settings } });
  await p.sync();
  return p;
}
