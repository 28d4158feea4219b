import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { watch } from "../../src/commands/watch.js";
import { parseLsn } from "../../src/postgres/lsn.js";
import { LocalStorage } from "../../src/storage/local.js";
import { hasPostgresPrograms, startCluster } from "../support/cluster.js";
import { until } from "../support/fixtures.js";
import { loadedTable } from "../support/pipeline.js";
import { turnByTurn } from "../support/turns.js";

function watching(p, options = {}) {
  const controller = new AbortController();
  const runs = [];
  const done = watch(p.config, { pollMs: 10, signal: controller.signal, onRun: (run) => runs.push(run), ...options });
  const stop = () => {
    controller.abort();
    return done;
  };
  onTestFinished(stop);
  /** Waits for a run in which `matches` holds of the table's report. */
  const sees = (name, matches) =>
    until(() => runs.find(({ report }) => report?.tables.some((table) => table.name === name && matches(table))));
  return { runs, stop, sees };
}

test("it follows commits, through a cut connection", async () => {
  const p = await loadedTable();
  const { sees, stop } = watching(p);
  await p.sql("set synchronous_commit = off; insert into t values (4, 'd')");
  await sees("t", ({ inserted }) => inserted === 1);
  await p.sql(`select pg_terminate_backend(pid) from pg_stat_activity
               where datname = current_database() and pid <> pg_backend_pid()`);
  await p.sql("delete from t where id = 1");
  await sees("t", ({ deleted }) => deleted === 1);
  await stop();
  await p.expectEqual("t");
});

test("it takes up a new time zone, and what PostGIS has cached does not outlive a correction", async () => {
  const p = await loadedTable();
  const tables = { days: { query: "select id, to_timestamp(id)::date from t", key: "id" } };
  const hasPostgis = (await p.sql("select from pg_available_extensions where name = 'postgis'")).length > 0;
  if (hasPostgis) {
    await p.sql(`create extension postgis;
      insert into spatial_ref_sys (srid, proj4text) values (900001, '+proj=tmerc +x_0=0 +ellps=GRS80')`);
    tables.sites = { query: "select id, st_x(st_transform(st_point(0, id, 4326), 900001))::int from t", key: "id" };
  }
  await p.sql(`alter database ${p.name} set timezone = 'UTC'`);
  p.configure(tables, { source: { connections: 2 } });
  const { sees } = watching(p, { intervalMs: 200 });
  await sees("days", ({ inserted }) => inserted === 3);
  if (hasPostgis) {
    await p.sql("update spatial_ref_sys set proj4text = replace(proj4text, 'x_0=0', 'x_0=500') where srid = 900001");
    await sees("sites", ({ reason }) => reason?.includes("spatial_ref_sys"));
    expect(await p.rows("sites")).toEqual([1n, 2n, 3n].map((id) => [id, 500]));
  }
  await p.sql(`alter database ${p.name} set timezone = 'America/Sao_Paulo'`);
  await sees("days", ({ updated }) => updated === 3);
  expect(await p.rows("days")).toContainEqual([1n, "1969-12-31"]);
});

test("a run under way is allowed to end", async () => {
  const p = await loadedTable();
  await p.sql("insert into t values (4, 'd')");
  const controller = new AbortController();
  const storage = new LocalStorage(p.lake);
  storage.at = (folder) => {
    controller.abort();
    return new LocalStorage(join(p.lake, folder));
  };
  await watch(p.config, { signal: controller.signal, storage });
  await p.expectEqual("t");
  expect((await p.sync()).t.strategy).toBe("incremental");
});

test.each(["test_decoding", "pgoutput"])("with %s, tables that cannot follow wait for the interval", async (plugin) => {
  const p = await loadedTable();
  await p.sql("create table u (id int primary key); insert into u values (1)");
  const tables = {
    t: { table: "t" },
    whole: { table: "u", mode: "full" },
    clocked: { table: "u", where: "random() < 2" },
  };
  p.configure(tables, { source: { plugin } });
  const { runs, sees, stop } = watching(p);
  await until(() => runs.length > 0);
  await p.sql("insert into t values (4, 'd'); insert into u values (2)");
  const { report } = await sees("t", ({ inserted }) => inserted === 1);
  await stop();
  expect(report.tables).toMatchObject([{ name: "t", strategy: "incremental" }]);
  expect(await p.confirmed()).toBeGreaterThanOrEqual(parseLsn(report.lsn));
  expect(await p.sql("select from pg_publication_tables where tablename = 'u'")).toHaveLength(+(plugin === "pgoutput"));
  expect(await p.sync()).toMatchObject({
    whole: { inserted: 1 },
    clocked: { inserted: 1, reason: expect.stringContaining("depends on") },
  });
});

test("a run without a table leaves the publication's columns as that table needs them", async () => {
  const p = await loadedTable();
  const clocked = { query: "select v, now() > '2000-01-01' as late from t", key: "v", follow: { t: "v" } };
  await p.sql("alter table t add n int");
  p.configure({ t: { table: "t" }, clocked }, { source: { plugin: "pgoutput", key_columns_only: true } });
  const watch = await turnByTurn(p);
  await watch.turn();
  const members = "select to_jsonb(member) as member from pg_publication_rel as member";
  const before = await p.sql(members);
  expect(Object.keys(await watch.turn())).toEqual(["t"]);
  expect(await p.sql(members)).toEqual(before);
});

test("a failing table and a failing command hold up no other table, and lose nothing", async () => {
  const p = await loadedTable();
  await p.sql("create table u (id int primary key, n int); insert into u values (1, 1)");
  const tables = { t: { table: "t" }, u: { query: "select id, 6 / n as q from u", key: "id", follow: { u: "id" } } };
  p.configure(tables, { on_change: "test -e ready && cat >> calls" });
  const { runs, sees, stop } = watching(p);
  await until(() => runs.length > 0);
  await p.sql("insert into u values (2, 0), (3, 3)");
  await sees("u", ({ error }) => error);
  await p.sql("insert into t values (4, 'd')");
  expect((await sees("t", ({ inserted }) => inserted === 1)).error.message).toMatch(/division by zero.*on_change/s);

  await p.sql("update u set n = 2 where id = 2");
  writeFileSync(join(p.folder, "ready"), "");
  await until(() => !runs.at(-1).error);
  await stop();
  await p.expectEqual("u", tables.u.query);
  expect(readFileSync(join(p.folder, "calls"), "utf8")).toMatch(/"changed":\[[^\]]*"t"/);
});

test.skipIf(!hasPostgresPrograms)("it rests on a quiet server, releases WAL, and outlives a restart", async () => {
  const cluster = await startCluster({ autovacuum: "off" });
  onTestFinished(cluster.stop);
  const p = await loadedTable({}, { server: cluster.url });
  const quiet = watching(p);
  await p.sql("set synchronous_commit = off; insert into t values (4, 'd')");
  await quiet.sees("t", ({ inserted }) => inserted === 1);
  const polls = new Set();
  await until(async () => {
    const polling = "select query_start::text from pg_stat_activity where query like '%as settings' and state = 'idle'";
    for (const { query_start } of await p.sql(polling)) polls.add(query_start);
    return polls.size > 20;
  });
  await quiet.stop();
  // The first run, the insert, and at most one after each for a commit of its own.
  expect(quiet.runs.length).toBeLessThanOrEqual(4);

  const { runs, sees } = watching(p, { intervalMs: 200 });
  await until(() => runs.length > 0);
  await p.sql("checkpoint");
  const [{ lsn }] = await p.sql("select pg_current_wal_lsn() as lsn");
  await until(async () => (await p.confirmed()) >= parseLsn(lsn));

  await cluster.halt();
  await until(() => runs.at(-1).error?.code === "CONNECTION_FAILED");
  await cluster.start();
  await (await p.session()).sql("delete from t where id = 1");
  await sees("t", ({ deleted }) => deleted === 1);
});
