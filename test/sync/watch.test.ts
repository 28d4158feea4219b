import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { watch } from "../../src/commands/watch.js";
import { defineConfig } from "../../src/config/load.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { parseLsn } from "../../src/postgres/lsn.js";
import { LocalStorage } from "../../src/storage/local.js";
import { emptyReport, SyncError } from "../../src/sync/report.js";
import { Schedule } from "../../src/sync/watch/schedule.js";
import { hasPostgresPrograms, startCluster } from "../support/cluster.js";
import { until } from "../support/fixtures.js";
import { loadedTable } from "../support/pipeline.js";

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
    clocked: { table: "u", where: "now() > '2000-01-01'" },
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
  await p.sync();
  const members = "select to_jsonb(member) as member from pg_publication_rel as member";
  const before = await p.sql(members);
  await p.sync({ omit: { deferred: new Set(["clocked"]) } });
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
    const polling = "select query_start::text from pg_stat_activity where query like '%as commits' and state = 'idle'";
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

describe("the schedule", () => {
  const failure = new Pg2DeltaError("DUPLICATE_KEY", "twice");

  /** Plays `seconds` of a watch whose runs take no time. Returns when each began, in seconds, and its plan. */
  function play(seconds, { committed = false, outcome = () => ({}), a = {} }) {
    const config = defineConfig({ lake: "lake", tables: { a: { table: "a", ...a }, b: { table: "b" } } });
    const schedule = new Schedule(config, 60_000);
    const runs = [];
    for (let now = 0; now < seconds * 1000; ) {
      const plan = schedule.due(now, committed);
      if (plan) runs.push({ at: Math.round(now / 1000), ...plan });
      const { b, error, ...rest } = outcome();
      const report = {
        tables: [
          { ...emptyReport("a", 0), ...rest },
          { ...emptyReport("b", 0), ...b },
        ],
      };
      const ended = error?.code === "HOOK_FAILED" ? { report, error: new SyncError([error], report) } : { error };
      now += plan ? schedule.record(now, plan, error ? ended : { report }) : 10;
    }
    return runs;
  }
  const times = (runs) => runs.map(({ at }) => at);

  test("runs once an interval when idle, and sooner where freshness needs it", () => {
    expect(times(play(130, {}))).toEqual([0, 60, 120]);
    expect(times(play(25, { a: { freshness: { every: "20s" } } }))).toEqual([0, 10, 20]);
  });

  test("runs about once a second while commits bring nothing, and ten times while they do", () => {
    expect(play(10, { committed: true })).toHaveLength(12);
    expect(play(10, { committed: true, outcome: () => ({ updated: 1 }) })).toHaveLength(100);
  });

  test("backs off from a run that fails, to 30 seconds", () => {
    expect(times(play(100, { outcome: () => ({ error: failure }) }))).toEqual([0, 1, 3, 7, 15, 31, 61, 91]);
  });

  test("backs off from a table, or a command, that fails while the rest goes on", () => {
    const runs = play(40, { committed: true, outcome: () => ({ updated: 1, b: { error: failure } }) });
    expect(runs).toHaveLength(400);
    expect(times(runs.filter(({ failing }) => !failing.has("b")))).toEqual([0, 1, 3, 7, 15, 31]);
    const hook = new Pg2DeltaError("HOOK_FAILED", "exited");
    const hooked = play(40, { committed: true, outcome: () => ({ updated: 1, error: hook }) });
    expect(times(hooked.filter(({ failingHook }) => !failingHook))).toEqual([0, 1, 3, 7, 15, 31]);
  });

  test("ignores commits when no table can follow them", () => {
    const outcome = () => ({ unfollowed: true, b: { unfollowed: true } });
    expect(times(play(70, { committed: true, outcome }))).toEqual([0, 60]);
  });
});
