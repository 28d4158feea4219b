// Slow work goes on beside the turns. Each test holds that work at a boundary, and looks at the other tables meanwhile.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { drop } from "../../src/commands/drop.js";
import { stage } from "../../src/commands/stage.js";
import { watch } from "../../src/commands/watch.js";
import { Background } from "../../src/pipeline/background.js";
import { parseLsn } from "../../src/postgres/lsn.js";
import { readState } from "../../src/state/files.js";
import { openStorage } from "../../src/storage/open.js";
import { until } from "../support/fixtures.js";
import { createPipeline, loadedTable, onStorage } from "../support/pipeline.js";
import { filesUnder, staging } from "../support/ranges.js";
import { gate, turnByTurn } from "../support/turns.js";

async function walPosition(p) {
  return parseLsn((await p.sql("select pg_current_wal_lsn() as lsn"))[0].lsn);
}

/** `other` is in the lake, and `t` is cut into three ranges. */
async function withLargeLoad(source = {}) {
  const p = await staging();
  const other = { table: "other" };
  p.configure({ other });
  await p.sync();
  p.configure({ other, t: { table: "t", file_size: "8kB" } }, { source });
  await stage(p.config, { parts: 3 });
  return p;
}

/** `t`, and `slow`, whose query waits while another session holds the advisory lock 7. */
async function withSlowQuery(source = {}) {
  const p = await loadedTable();
  await p.sql(`
    create table u (id int primary key, n int); insert into u select g, 0 from generate_series(1, 9) as g;
    create function gate(int) returns int immutable language plpgsql
      as 'begin perform pg_advisory_lock_shared(7), pg_advisory_unlock_shared(7); return $1; end'`);
  p.configure(
    { t: { table: "t" }, slow: { query: "select id, gate(n) as n from u", key: "id", depends_on: [] } },
    { source },
  );
  await p.sync();
  const { sql } = await p.session();
  return { p, shut: () => sql("select pg_advisory_lock(7)"), open: () => sql("select pg_advisory_unlock(7)") };
}

test("in a watch, a small table stays current while a large one loads, and the slot moves on", async () => {
  const p = await withLargeLoad();
  const { opened: held, open: finishRanges } = gate();
  const storage = await onStorage(p, async (method, path, proceed) => {
    if (method === "putIfAbsent" && /\/ranges\/.*-1\.json/.test(path)) await held;
    return proceed();
  });
  const [reports, stop] = [[], new AbortController()];
  const onRun = ({ report }) => reports.push(...(report?.tables ?? []));
  const done = watch(p.config, { pollMs: 10, storage, signal: stop.signal, onRun });
  onTestFinished(() => {
    finishRanges();
    stop.abort();
    return done;
  });
  await until(() => filesUnder(p.lake, `_pg2delta/${p.slot}/ranges`).some((name) => name.endsWith("-0.json")));
  for (const id of [1, 2, 3]) {
    await p.sql(
      `update t set note = 'new' where id = ${id}; delete from t where id = ${id + 10}; insert into other values (${id})`,
    );
    const position = await walPosition(p);
    await until(async () => (await p.confirmed()) >= position);
    expect(await p.rows("other")).toHaveLength(id);
  }
  expect(existsSync(join(p.lake, "t/_delta_log"))).toBe(false);

  finishRanges();
  const loaded = await until(() => reports.find(({ name }) => name === "t"));
  // The changed rows of the first range come by the backlog, and nothing is read twice but them.
  expect(loaded).toMatchObject({ strategy: "initial", version: 0, inserted: 997, fetched: 1003 });
  await p.expectEqual("t");
});

test("in a sync, a table that is read whole and waits for a first load does not hold the slot", async () => {
  const p = await staging();
  const clocked = { query: "select id, now() > '2000-01-01' as late from other", key: "id" };
  p.configure({ clocked });
  await p.sync();
  p.configure({ clocked, t: { table: "t", file_size: "8kB" } });
  await stage(p.config, { parts: 3 });
  const { turn, hold } = await turnByTurn(p, { intervalMs: undefined, patienceMs: undefined });
  hold("t");
  await turn();
  await p.sql("insert into other values (1)");
  const position = await walPosition(p);
  expect(await turn()).toEqual({});
  expect(await p.confirmed()).toBeGreaterThanOrEqual(position);
});

test("with two connections, a turn waits for one range and no more", async () => {
  const p = await withLargeLoad({ connections: 2 });
  const ranges = [gate(), gate(), gate()];
  const around = async (method, path, proceed) => {
    if (method === "putIfAbsent" && path.includes("/ranges/")) await ranges[path.match(/(\d)\.json/)[1]].opened;
    return proceed();
  };
  const { turn, settle } = await turnByTurn(p, { around });
  const openAll = () => ranges.map(({ open }) => open());
  onTestFinished(openAll);
  await turn();
  await p.sql("insert into other values (1)");
  const serving = turn();
  const exporting =
    "select from pg_stat_activity where datname = current_database() and query like 'select pg_export%'";
  await until(async () => (await p.sql(exporting)).length > 0);
  ranges[0].open();
  expect((await serving).other.inserted).toBe(1);
  const sessions = "select from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()";
  expect(await p.sql(sessions)).toHaveLength(2);
  openAll();
  await settle();
  await p.expectEqual("t");
});

test("a reconcile keeps its own snapshot while turns go on, and its table then catches up by key", async () => {
  const { p, shut, open } = await withSlowQuery();
  const { turn, settle } = await turnByTurn(p, { patienceMs: 200 });
  await turn();
  await p.sql("truncate u; insert into u select g, 1 from generate_series(1, 9) as g");
  await shut();
  expect(Object.keys(await turn())).toEqual(["t"]);

  await p.sql("update u set n = 2 where id = 5; delete from t where id = 1");
  const position = await walPosition(p);
  expect((await turn()).t.deleted).toBe(1);
  expect(await p.confirmed()).toBeGreaterThanOrEqual(position);
  await open();
  expect((await settle()).findLast(({ name }) => name === "slow")).toMatchObject({
    strategy: "reconcile",
    fetched: 10,
    version: 2,
  });
  expect(new Set((await p.rows("slow", 1)).map(([, n]) => n))).toEqual(new Set([1]));
  await p.expectEqual("slow", "select * from u");
});

test("a job gives way to DDL, and its keys are not lost with it", async () => {
  const { p, shut, open } = await withSlowQuery({ give_way_after: "100ms" });
  const { turn, settle, advance } = await turnByTurn(p, { patienceMs: 0 });
  await settle();
  await p.sql("update u set n = 1 where id = 1");
  await shut();
  await turn();
  await p.sql("update u set n = 2 where id = 2");
  const position = await walPosition(p);
  await turn();
  expect(await p.confirmed()).toBeGreaterThanOrEqual(position);

  await p.sql("begin; lock table u; commit");
  await open();
  await settle();
  advance(1000);
  expect((await settle()).find(({ name }) => name === "slow")).toMatchObject({
    strategy: "incremental",
    updated: 2,
    error: undefined,
  });
  await p.expectEqual("slow", "select * from u");
});

test("turns go on during a compaction", async () => {
  const p = await loadedTable();
  await p.sql("create table u (id int primary key)");
  p.configure({ t: { table: "t" }, u: { table: "u" } });
  let [commits, isCompacting] = [0, false];
  const { opened: held, open: finish } = gate();
  const around = async (method, path, proceed) => {
    // A compaction is the second commit of a turn.
    if (method === "putIfAbsent" && path.startsWith("t/") && ++commits === 2) {
      isCompacting = true;
      await held;
    }
    return proceed();
  };
  const { turn, settle } = await turnByTurn(p, { around, patienceMs: 300 });
  onTestFinished(finish);
  await settle();
  for (let id = 4; !isCompacting; id++) {
    expect(id).toBeLessThan(40);
    await settle();
    commits = 0;
    await p.sql(`insert into t values (${id}, 'x')`);
    await turn();
  }
  await p.sql("insert into u values (1); delete from t where id = 1");
  expect(await turn()).toEqual({ u: expect.objectContaining({ inserted: 1 }) });
  finish();
  expect((await settle()).find(({ name }) => name === "t")).toMatchObject({ strategy: "incremental", deleted: 1 });
  await p.expectEqual("t");
});

test("turns go on during on_change, which is called again for what they changed", async () => {
  const p = await loadedTable();
  p.mirror("t", {}, { on_change: "cat >> calls; until test -e ready; do sleep 0.02; done" });
  const { turn, settle } = await turnByTurn(p);
  const allow = () => writeFileSync(join(p.folder, "ready"), "");
  onTestFinished(allow);
  for (const id of [1, 2]) {
    await p.sql(`delete from t where id = ${id}`);
    expect((await turn()).t.deleted).toBe(1);
  }
  allow();
  await settle();
  const calls = readFileSync(join(p.folder, "calls"), "utf8").trimEnd().split("\n").map(JSON.parse);
  expect(calls.map(({ changed, tables }) => [changed, tables[0].version])).toEqual([
    [["t"], 1],
    [["t"], 2],
  ]);
});

test.each([
  ["a job", 0, {}],
  ["on_change", 60_000, { on_change: "true" }],
])("a watch that always has %s running lets another command in", async (_, patienceMs, settings) => {
  const p = await loadedTable();
  p.mirror("t", {}, { ...settings, source: { lock_timeout: "5s" } });
  const { turn, settle, pipeline } = await turnByTurn(p, { patienceMs });
  async function busyTurn() {
    await p.sql("update t set v = v || 'x'");
    await turn();
  }
  await busyTurn();
  const other = new Background(p.sync());
  while (!other.result) {
    await pipeline.rest(100);
    await busyTurn();
  }
  await other.value();
  await settle();
  await p.expectEqual("t");
  expect((await readState(await openStorage(p.lake), p.slot)).undelivered).toEqual([]);
});

test("tables that need the same connection for their jobs take it in turns", async () => {
  const p = await loadedTable();
  p.configure({ a: { table: "t" }, b: { table: "t" } }, { source: { connections: 3 } });
  await p.sync();
  const { turn, pipeline } = await turnByTurn(p, { patienceMs: 0 });
  const served = [];
  while (served.length < 4) {
    await p.sql("update t set v = v || 'x'");
    served.push(...Object.keys(await turn()));
    await pipeline.rest(60_000);
  }
  expect(served.toSorted()).toEqual(["a", "a", "b", "b"]);
});

test("a slow vacuum that stays due does not keep an idle watch busy", async () => {
  const p = await loadedTable({ retain: "0s" });
  const { turn, pipeline } = await turnByTurn(p, { patienceMs: 0 });
  for (let turns = 0; pipeline.isDue; turns++) {
    expect(turns).toBeLessThan(5);
    await turn();
    if (pipeline.isBusy) await pipeline.rest(60_000);
  }
  expect(pipeline.isBusy).toBe(false);
});

test("a watch that is stopping reports the job that it waits for, and runs on_change", async () => {
  const { p, shut, open } = await withSlowQuery();
  const [reports, stop] = [[], new AbortController()];
  const onRun = ({ report }) => reports.push(report?.tables.map(({ name, updated }) => `${name} ${updated}`));
  const done = watch({ ...p.config, on_change: "cat > call" }, { pollMs: 10, signal: stop.signal, onRun });
  onTestFinished(() => {
    stop.abort();
    return done;
  });
  await until(() => reports.length > 0);
  await shut();
  await p.sql("truncate u; insert into u values (1, 1)");
  await until(() => reports.at(-1).length === 1);
  stop.abort();
  await open();
  await done;
  expect(reports.at(-1)).toEqual(["slow 1"]);
  expect(JSON.parse(readFileSync(join(p.folder, "call"), "utf8")).changed).toEqual(["slow"]);
});

test("--adopt lasts through a first load", async () => {
  const [p, other] = [await loadedTable(), await createPipeline()];
  p.configure({}, { schemas: ["public"] });
  await p.sync();
  await other.sql(`
    create table big (id int primary key, v text);
    insert into big select g, repeat(md5(g::text), 40) from generate_series(1, 4000) as g; analyze big`);
  await p.sql("select pg_drop_replication_slot($1)", [p.slot]);
  const source = { slot: p.slot };
  other.configure({ big: { table: "big", file_size: "256kB" } }, { schemas: ["public"], lake: p.lake, source });
  onTestFinished(() => drop(other.config));
  expect(await other.sync({ adopt: true })).toMatchObject({ big: { inserted: 4000 } });
});
