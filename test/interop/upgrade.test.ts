// Each release writes a lake against a live server, and today's build goes on from its state and its slot.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { verify } from "../../src/commands/verify/verify.js";
import { versions } from "../support/kept.js";
import { holders, MARKER } from "../support/markers.js";
import { createPipeline } from "../support/pipeline.js";
import { filesUnder } from "../support/ranges.js";

/** `.ci/run` builds each release there, from the project's history. */
const RELEASES = process.env.PG2DELTA_RELEASES;

const SCHEMA = `
  create table customer (id int primary key, name text, visits int);
  create table orders (id int primary key, customer_id int, day date, total numeric(9, 2));
  create table notes (id int primary key, v text);
  create table big (id int primary key, note text);
  insert into customer select g, 'c' || g from generate_series(0, 3) as g;
  insert into orders select g, g % 4, date '2020-01-01' + g, g from generate_series(1, 40) as g;
  insert into notes values (1, 'a'), (2, 'b');
  insert into big select g, md5(g::text) from generate_series(1, 900) as g; analyze big`;
const SALES = "select o.id, c.name, o.total from orders as o join customer as c on c.id = o.customer_id";
const TOTALS = "select customer_id, count(*) as n from orders group by 1";
const FIRST_TABLES = {
  orders: { table: "orders", deletion_vectors: true },
  recent: { table: "orders", mode: "window", watermark: "day", lookback: "3 days" },
  sales: {
    query: SALES,
    key: "id",
    follow: { orders: "id", customer: { column: "id", keys: "select id from orders where customer_id = any($1)" } },
  },
};

async function released(commit) {
  const p = await createPipeline();
  await p.sql(SCHEMA);
  const program = join(RELEASES, commit, "dist/pg2delta.cjs");
  const old = (...args) => promisify(execFile)(process.execPath, [program, ...args], { cwd: p.folder });
  return { p, old };
}

async function expectInStep(p) {
  await p.expectEqual("sales", SALES);
  await p.expectEqual("orders");
  const { tables } = await verify(p.config);
  expect(tables.filter(({ status }) => status !== "equal")).toEqual([]);
}

describe.runIf(RELEASES)("today's build goes on from", () => {
  test("adb1966, with one reconcile that rewrites only what changed", async () => {
    const { p, old } = await released("adb1966");
    p.configure(FIRST_TABLES);
    await old("sync");
    await p.sql("delete from orders where id = 2");
    await old("sync");
    // The window keeps this row; the other tables have yet to hear of it.
    await p.sql("delete from orders where id = 1");

    expect(await p.sync()).toMatchObject({
      orders: { strategy: "reconcile", deleted: 1, updated: 0, inserted: 0, unchanged: 38 },
      sales: { strategy: "reconcile", deleted: 1, updated: 0, inserted: 0, unchanged: 38 },
      recent: { deleted: 0, updated: 0, inserted: 0 },
    });
    expect([(await p.rows("recent")).length, (await p.rows("orders", 0)).length]).toEqual([40, 40]);
    await p.sql("update customer set name = 'new' where id = 3");
    expect((await p.sync()).sales).toMatchObject({ strategy: "incremental", fetched: 10, updated: 10 });
    await expectInStep(p);
  });

  test("142f574, by keys: link indexes, past rows, a large state and a half-staged load", async () => {
    const { p, old } = await released("142f574");
    const copies = Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`copy${n}`, { table: "customer" }]));
    const tables = {
      ...FIRST_TABLES,
      ...copies,
      totals: { query: TOTALS, key: "customer_id" },
      names: { query: SALES, key: "id" },
      notes: { table: "notes", keep: "history" },
    };
    p.configure(tables);
    await old("sync");
    await p.sql("update notes set v = 'a2' where id = 1; delete from orders where id = 2");
    await old("sync");
    await old("sync");
    p.configure({ ...tables, big: { table: "big", file_size: "8kB" } });
    await old("stage", "--parts", "3");
    await old("stage", "--part", "0");
    const folder = `_pg2delta/${p.slot}`;
    expect(existsSync(join(p.lake, folder, "progress.json"))).toBe(true);
    expect(filesUnder(p.lake, `${folder}/links/totals`)).not.toEqual([]);
    await p.sql(`
      update orders set customer_id = 0 where id = 1; delete from notes where id = 2;
      update big set note = 'moved', id = 1000 where id = 1`);

    const reports = await p.sync();
    expect(reports).toMatchObject({
      orders: { strategy: "incremental", fetched: 1, updated: 1 },
      sales: { strategy: "incremental", fetched: 1, updated: 1 },
      names: { strategy: "incremental", fetched: 1, updated: 1 },
      totals: { strategy: "incremental", fetched: 2, updated: 2 },
      notes: { strategy: "incremental", fetched: 0, deleted: 1 },
      recent: { strategy: "window", deleted: 0 },
      copy49: { strategy: "incremental", fetched: 0, version: 0 },
      big: { strategy: "initial", inserted: 900, version: 0 },
    });
    expect(reports.big.fetched).toBeLessThan(700);
    expect(await versions(p, ["id", "v"], "notes")).toEqual(["1 a closed", "1 a2", "2 b closed"]);
    await p.expectEqual("big");
    await p.expectEqual("totals", TOTALS);
    // The first such update builds the digests that the release did not keep.
    const visit = (n) => p.step("names", `update customer set visits = ${n}`, SALES);
    expect([await visit(1), await visit(2)]).toMatchObject([
      { strategy: "incremental", fetched: 39 },
      { strategy: "incremental", fetched: 0 },
    ]);
    await expectInStep(p);
  });

  test("142f574, replacing a link index that held more than it needs", async () => {
    const { p, old } = await released("142f574");
    await p.sql(`update notes set v = '${MARKER}@' || v`);
    const query = "select split_part(v, '@', 2) as host, count(*) from notes group by 1";
    p.configure({ hosts: { query, key: "host" } });
    await old("sync");
    expect(await holders(p.lake)).not.toEqual([]);

    const { hosts } = await p.sync();
    expect(hosts).toMatchObject({ reason: expect.stringContaining("earlier pg2delta"), unchanged: 2, version: 0 });
    expect(await holders(p.lake)).toEqual([]);
    expect((await p.step("hosts", "delete from notes where id = 1", query)).strategy).toBe("incremental");
  });
});
