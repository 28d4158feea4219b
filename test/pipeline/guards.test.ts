// `max_deleted` and `sync_every`.
import { expect, test } from "vitest";
import { consistentCut } from "../../src/commands/cut.js";
import { erase } from "../../src/commands/erase/erase.js";
import { plan } from "../../src/commands/plan/plan.js";
import { status } from "../../src/commands/status.js";
import { defineConfig } from "../../src/config/load.js";
import { renderMetrics, statusMetrics } from "../../src/health/export/prometheus.js";
import { LiveTables } from "../../src/health/live-tables.js";
import { emptyReport } from "../../src/pipeline/report.js";
import { parseLsn } from "../../src/postgres/lsn.js";
import { definitionDigest } from "../../src/query/definition-digest.js";
import { holdFor } from "../../src/tables/hold.js";
import { kinds, startWebhook, travelTo } from "../health/support.js";
import { createPipeline } from "../support/pipeline.js";
import { INTERVAL, turnByTurn } from "../support/turns.js";

const tableWith = (settings) => defineConfig({ lake: "lake", tables: { t: { table: "t", ...settings } } }).tables[0];

/** Tables a and b, of 20 rows each. `isConfirmed` runs a statement and then `run`, and tells whether the slot is past it. */
async function twoTables() {
  const p = await createPipeline();
  for (const name of ["a", "b"])
    await p.sql(
      `create table ${name} (id int primary key, v int); insert into ${name} select generate_series(1, 20), 0`,
    );
  const isConfirmed = async (statement, run) => {
    await p.sql(statement);
    const [{ lsn }] = await p.sql("select pg_current_wal_lsn() as lsn");
    await run();
    return (await p.confirmed()) >= parseLsn(lsn);
  };
  return Object.assign(p, { isConfirmed });
}

test("a limit is a share or a number, which a version may reach, and neither setting redefines a table", () => {
  const holds = (max_deleted, lost, rows) => holdFor(tableWith({ max_deleted }), { lost, rows }) !== undefined;
  expect([holds("7%", 7, 100), holds("0.5 %", 5, 1000), holds(3, 3, 4), holds("0%", 0, 0)]).not.toContain(true);
  expect([holds("7%", 8, 100), holds("0.5 %", 6, 1000), holds("3", 4, 4), holds(0, 1, 1e9)]).not.toContain(false);
  for (const max_deleted of ["101%", -1, 0.1, "ten"]) expect(() => tableWith({ max_deleted })).toThrow("a share");
  expect(() => tableWith({ sync_every: "0s" })).toThrow("above zero");
  expect(definitionDigest(tableWith({ max_deleted: 1, sync_every: "1h" }))).toBe(definitionDigest(tableWith({})));
});

test("a held table alerts, frees the slot, lets a row be erased, and waits for --allow-deletes", async () => {
  const [p, hook] = [await twoTables(), await startWebhook()];
  const tables = { a: { table: "a", max_deleted: "10%" }, b: { table: "b", max_deleted: 2, keep: "history" } };
  p.configure(tables, { alerts: { webhook: hook.url } });
  await p.sync();
  await p.sql("delete from a where id <= 2; update b set v = 1");
  expect(await p.sync()).toMatchObject({ a: { deleted: 2 }, b: { inserted: 0, updated: 20 } });

  // New rows do not make up for lost ones.
  const changes = "delete from a where id <= 5; insert into a select generate_series(21, 30), 0; truncate b";
  expect(await p.isConfirmed(changes, p.failure)).toBe(true);
  expect(hook.take()).toEqual(["firing failed_run", "firing held_table", "firing held_table"]);
  const report = await status(p.config);
  expect(report.tables).toMatchObject([
    { rows: 18, backlog_changes: 13, failure: { message: expect.stringContaining("3 of its 18 rows") } },
    { rows: 20, failure: { code: "TOO_MANY_DELETES" } },
  ]);
  expect(renderMetrics("p", statusMetrics(report))).toContain('pg2delta_table_failing{pipeline="p",table="a"} 1');
  expect(await plan(p.config)).toMatchObject({ exit_code: 3, tables: [{ error: { code: "TOO_MANY_DELETES" } }, {}] });

  const partly = await p.failure({ allowDeletes: true, tables: ["a"] });
  expect(partly.exitCode).toBe(3);
  expect(partly.report.tables[0]).toMatchObject({ strategy: "incremental", deleted: 3, inserted: 10 });
  expect(hook.take()).toEqual(["resolved held_table"]);
  expect(await erase(p.config, { table: "b", key: "7" })).toMatchObject({ rows_removed: 2 });
  expect(await p.rows("b")).toHaveLength(38);
  expect(await p.sync({ allowDeletes: true })).toMatchObject({ b: { strategy: "reconcile", deleted: 19 } });
  expect(kinds(await status(p.config))).toEqual([]);
  await p.expectEqual("a");
});

test.each([60_000, 0])(
  "a watch with a patience of %d ms retries a held table seldom, and sees it released",
  async (patienceMs) => {
    const p = await twoTables();
    await p.sql("alter table b drop constraint b_pkey, replica identity full");
    p.configure({ a: { table: "a", max_deleted: 1 }, b: { table: "b", max_deleted: 0 } });
    await p.sync();
    const watch = await turnByTurn(p, { patienceMs });
    const turns = async () => [...Object.values(await watch.turn()), ...(await watch.settle())];
    await p.sql("delete from a where id <= 2");
    expect(await turns()).toContainEqual(expect.objectContaining({ name: "a", error: expect.anything() }));

    watch.advance(9000);
    const changes = "insert into a values (1, 1), (2, 1); alter table b add w int default 1";
    expect(await p.isConfirmed(changes, turns)).toBe(true);
    await p.expectEqual("b");
    await p.expectEqual("a", "select id, 0 from a");
    watch.advance(1000);
    expect(await turns()).toContainEqual(expect.objectContaining({ name: "a", strategy: "incremental", updated: 2 }));

    expect(await p.isConfirmed("truncate a", turns)).toBe(true);
    await p.sync({ allowDeletes: true });
    await p.sql("insert into a values (1, 2)");
    await turns();
    await p.expectEqual("a");
  },
);

test("a dropped partition and a dropped tenant are held too, whatever is inserted with them", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table log (day int, v int) partition by list (day);
    create table log_1 partition of log for values in (1); create table log_2 partition of log for values in (2);
    insert into log select 1 + g % 2, g from generate_series(1, 10) as g;
    create schema shop_a create table t (id int primary key); create schema shop_b create table t (id int primary key);
    insert into shop_a.t values (1), (2); insert into shop_b.t values (1), (2)`);
  const schemas = { "shop_*": { union: "shop", max_deleted: "25%" } };
  p.configure({ log: { table: "log", max_deleted: 4 } }, { schemas });
  await p.sync();
  await p.sql(
    "drop table log_1; insert into log select 2, g from generate_series(1, 9) as g; drop schema shop_b cascade",
  );
  const { report } = await p.failure();
  expect(report.tables.map(({ error }) => error?.code)).toEqual(["TOO_MANY_DELETES", "TOO_MANY_DELETES"]);
  expect(await p.sync({ allowDeletes: true })).toMatchObject({ log: { deleted: 5, inserted: 9 }, t: { deleted: 2 } });
  await p.expectEqual("log");
});

test("a table with sync_every outlasts rounds in its backlog, grows stale, and has a cut with the others", async () => {
  const p = await twoTables();
  const spaced = { sync_every: "2 hours", freshness: { every: "1 min" } };
  p.configure({
    a: { table: "a" },
    b: { table: "b", ...spaced },
    c: { table: "a", mode: "full", sync_every: "1 hour" },
  });
  await p.sync();
  const watch = await turnByTurn(p, { intervalMs: INTERVAL / 4 });
  await watch.turn();
  const namesAfter = async (ms, v) => {
    watch.advance(ms);
    let reports: object = {};
    const turn = async () => (reports = await watch.turn());
    expect(await p.isConfirmed(`update a set v = ${v}; update b set v = ${v} where id = 1`, turn)).toBe(true);
    return Object.keys(reports).join("");
  };
  expect([await namesAfter(0, 1), await namesAfter(INTERVAL - 1, 2), await namesAfter(9, 3)]).toEqual(["a", "a", "ac"]);
  expect(await namesAfter(0, 4)).toBe("a");
  expect((await consistentCut(p.config)).versions).toEqual({ a: 0, b: 0, c: 0 });
  expect((await consistentCut(p.config, { tables: ["a", "c"] })).versions).toEqual({ a: 3, c: 1 });

  travelTo(Date.now() + INTERVAL);
  const { tables, alerts } = await status(p.config);
  expect(tables[1]).toMatchObject({ freshness: "stale", backlog_changes: 4, failure: null, sync_every_seconds: 7200 });
  expect(tables[1].delay_seconds).toBeGreaterThanOrEqual(3600);
  expect(alerts).toMatchObject([{ kind: "stale_table", remedy: expect.stringContaining("sync_every") }]);

  expect(await namesAfter(INTERVAL - 8, 5)).toBe("abc");
  expect((await consistentCut(p.config)).versions).toEqual({ a: 5, b: 1, c: 2 });
  expect(await namesAfter(0, 6)).toBe("a");
  expect((await p.sync()).b).toMatchObject({ strategy: "incremental", fetched: 1, updated: 1 });
});

test("a watch's delay is that of its last quiet poll, but only for a table that takes every turn", () => {
  travelTo("2030-01-01T00:01:00Z");
  const live = new LiveTables();
  const reports = [
    { ...emptyReport("ok", 1), inserted: 2 },
    emptyReport("spaced", 1),
    { ...emptyReport("failing", 1), error: {} },
  ];
  live.record({ report: { tables: reports }, paced: [], durationMs: 20_000 });
  const tables = ["ok", "spaced", "failing", "job"].map((name) => ({
    name,
    delay_seconds: 100,
    sync_every_seconds: name === "spaced" ? 600 : null,
  }));
  const tens = () =>
    live.tablesOf({ tables, checked_at: "2030-01-01T00:00:00Z" }).map((it) => Math.floor(it.delay_seconds / 10));
  expect(tens()).toEqual([2, 16, 16, 16]);
  live.noteQuiet();
  expect(tens()).toEqual([0, 16, 16, 16]);
  expect(live.metric().samples).toContainEqual([{ table: "ok", change: "inserted" }, 2]);
});
