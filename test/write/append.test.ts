import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { InsertedRows } from "../../src/capture/inserted-rows.js";
import { plan } from "../../src/commands/plan/plan.js";
import { verify } from "../../src/commands/verify/verify.js";
import { MvccSnapshot } from "../../src/postgres/snapshot.js";
import { TemporaryFile } from "../../src/storage/temporary-file.js";
import { createPipeline } from "../support/pipeline.js";
import { filesUnder } from "../support/ranges.js";
import { createRole } from "../support/roles.js";
import { turnByTurn } from "../support/turns.js";

const APPENDED = { strategy: "incremental", deleted: 0, unchanged: 0 };

async function loadedLog(settings = {}, options = {}) {
  const p = await createPipeline(options);
  await p.sql("create table log (n int, note text, secret text); insert into log values (1, 'a', 's'), (1, 'a', 's')");
  p.mirror("log", settings);
  await p.sync();
  return p;
}

test("a fence tells transactions apart across a wraparound, however old it is", () => {
  const epoch = 2 ** 32;
  const fence = new MvccSnapshot(`${epoch - 9}:${epoch - 2}:${epoch - 9}`);
  const next = new MvccSnapshot(`${epoch + 5}:${epoch + 9}:${epoch + 5}`);
  expect([epoch - 9, epoch - 8, 4].map((xid) => fence.seesWide(next.widen(xid)))).toEqual([false, true, false]);
  const muchLater = new MvccSnapshot(`${2 * epoch}:${2 * epoch}:`);
  expect(fence.seesWide(muchLater.widen(epoch - 8))).toBe(false);
  const stillRunning = new MvccSnapshot(`${epoch - 8}:${epoch + 9}:${epoch - 8}`);
  expect([next.includes(fence), fence.includes(next), stillRunning.includes(fence)]).toEqual([true, false, false]);
});

test("inserted rows spill encrypted, and come back whole", async () => {
  const file = new TemporaryFile();
  const rows = new InsertedRows(file);
  const given = Array.from({ length: 5000 }, (_, n) => [String(n), null, `secret é${"x".repeat(2000)}`]);
  await rows.addAll(given);
  expect(rows.bytes).toBe(0);
  expect((await file.read(0, 2 ** 20)).includes("secret")).toBe(false);
  const read = [];
  for await (const batch of rows.batches()) read.push(...batch);
  await file.close();
  expect(JSON.stringify(read) === JSON.stringify(given)).toBe(true);
});

test("inserts are appended as plan predicts and verify expects; updates and deletes work, and reconcile", async () => {
  const p = await loadedLog({ change_feed: true });
  await p.sql(`
    begin; insert into log values (1, 'a', 's'); savepoint s; insert into log values (2, 'undone'); rollback to s;
    savepoint t; insert into log values (null, null, null); release t; commit`);
  expect((await plan(p.config)).tables[0]).toMatchObject({ strategy: "incremental", pending_changes: 2 });
  expect((await verify(p.config)).tables[0]).toMatchObject({ status: "pending", judged: true, pending: { count: 2 } });
  expect(await p.step("log", "select")).toMatchObject({ ...APPENDED, inserted: 2, fetched: 2 });

  const late = await p.session();
  await late.sql("begin; insert into log values (3, 'late')");
  expect(await p.step("log", "insert into log values (4, 'early')")).toMatchObject({ ...APPENDED, inserted: 1 });
  await late.sql("commit");
  expect(await p.step("log", "select")).toMatchObject({ ...APPENDED, inserted: 1 });

  for (const change of ["update log set note = 'b' where n = 3", "delete from log where n = 4"]) {
    expect(await p.step("log", `insert into log values (5); ${change}`)).toMatchObject({
      strategy: "reconcile",
      reason: "a row of public.log was updated or deleted, and the table has no key",
    });
  }
  await p.sql("insert into log values (6)");
  await p.sync({ full: true, tables: ["log"], where: "n > 0" });
  await p.expectEqual("log");
  expect(await p.sql("select from pg_replication_slots where database = current_database() and temporary")).toEqual([]);
});

test("an append that the state missed stands, and one that the slot repeats is not made twice", async () => {
  const p = await loadedLog();
  const watch = await turnByTurn(p, {
    around: (method, path, proceed) =>
      /^put/.test(method) && /\/(state|progress)\.json$/.test(path) ? Promise.reject(new Error("crash")) : proceed(),
  });
  for (const n of [2, 3]) {
    await p.sql(`insert into log values (${n})`);
    await watch.turn().catch(() => {});
    await watch.pipeline.disconnect();
    watch.advance(60_000);
    await p.expectEqual("log");
  }
  await watch.close();
  expect(await p.step("log", "insert into log values (4)")).toMatchObject({ ...APPENDED, inserted: 1 });
});

test("appended values are those of a fetch, for every kind of type and expression", async () => {
  const p = await createPipeline();
  const values = {
    int2: "-32768",
    int8: "9223372036854775807",
    float4: "-0",
    float8: "0.1234567890123456789",
    bool: "t",
    numeric: "1.500",
    "numeric(6,2)": "NaN",
    money: "12.34",
    text: "null",
    "varchar(9)": "\ufeff'\\\"{,}\n",
    "char(4)": "a",
    '"char"': "x",
    name: "NULL",
    bytea: "\\x00ff",
    "bit(3)": "101",
    varbit: "",
    date: "0044-03-15 BC",
    timestamp: "infinity",
    timestamptz: "1890-01-01 00:00:00.000001Z",
    timetz: "01:02+03",
    interval: "-1 mon 2 days -3 s",
    json: '{"b":  1, "b": 2}',
    jsonb: "null",
    uuid: "00000000-0000-0000-0000-000000000001",
    inet: "10.0.0.1",
    "int[]": "[0:1]={1,NULL}",
    "text[]": '{"a b",NULL,"NULL"}',
    box: "(1,2),(3,4)",
    tstzrange: "[2020-01-01Z,)",
    tsvector: "a:1 b",
    mood: "ok",
    pair: "(,)",
    positive: "7",
    'text collate "C"': "É",
  };
  const columns = Object.keys(values).map((type, place) => `c${place} ${type}`);
  await p.sql(`
    create type mood as enum ('ok'); create type pair as (a int, b text); create domain positive as int check (value > 0);
    create table t (${columns}, big text, twice int generated always as (c0 * 2) stored)`);
  const computed = { low: `lower(c${columns.length - 1})`, day: "c18::date", width: "octet_length(c10)" };
  const entry = { table: "t", computed, exclude: ["c4"], where: "c4", invalid_values: "replace" };
  p.configure({ t: entry, whole: { ...entry, mode: "full" } }, { source: { time_zone: "America/Sao_Paulo" } });
  await p.sync();
  const row = Object.keys(values).map((_, place) => `$${place + 1}`);
  await p.sql(
    `insert into t values (${row}, (select string_agg(md5(g::text), '') from generate_series(1, 999) as g))`,
    Object.values(values),
  );
  await p.sql("insert into t (c4) values (true), (false)");
  expect((await p.sync()).t).toMatchObject({ ...APPENDED, inserted: 2 });
  expect(await p.rows("t")).toEqual(await p.rows("whole"));
});

test("new columns and partitions are appended, and DDL that may have misled the slot reconciles", async () => {
  const p = await createPipeline();
  await p.sql(`
    create table t (n int, at timestamp) partition by list (n); create table t1 partition of t for values in (1);
    alter table t1 replica identity full; insert into t values (1)`);
  p.mirror("t", { exclude: ["at"], computed: { hour: "extract(hour from at)::int" } });
  await p.sync();
  const step = async (statement) => {
    await p.sql(statement);
    const { t } = await p.sync();
    expect((await verify(p.config)).tables[0].status, statement).toBe("equal");
    return t;
  };
  const attach = (n) => `
    create table t${n} (like t); alter table t${n} replica identity full; insert into t${n} values (${n});
    alter table t attach partition t${n} for values in (${n})`;
  expect(await step(`${attach(2)}; insert into t values (1), (2)`)).toMatchObject({ ...APPENDED, inserted: 3 });
  const added = "insert into t values (1); alter table t add a text; insert into t (n, a) values (2, 'a')";
  expect(await step(added)).toMatchObject({ ...APPENDED, inserted: 2 });
  for (const misleading of [
    "alter table t add b text; insert into t (n, b) values (1, 'b'); alter table t drop b; alter table t add b text",
    "alter table t add c text; insert into t (n, c) values (1, 'c'); alter table t rename c to d",
    `set local timezone = 'UTC'; alter table t add e timestamp; insert into t (n, e) values (1, now());
     alter table t alter e type timestamptz`,
  ])
    expect((await step(misleading)).strategy, misleading).toBe("reconcile");
  await step("insert into t values (1), (2); alter table t detach partition t2");
  await step("insert into t values (1); truncate t1; insert into t values (1)");
});

test("a filter that reads more than the row still gives what the query gives", async () => {
  const p = await loadedLog();
  await p.sql("create table allowed (n int primary key); insert into allowed values (1), (2)");
  const filters = {
    other: "n in (select n from allowed)",
    itself: "not exists (select from log as later where later.n > log.n)",
    system: "tableoid > 0",
    qualified: "public.log.n > 0",
  };
  p.configure(Object.fromEntries(Object.entries(filters).map(([name, where]) => [name, { table: "log", where }])));
  await p.sync();
  const strategiesAfter = async (statement) => {
    await p.sql(statement);
    const reports = await p.sync();
    for (const [name, where] of Object.entries(filters)) await p.expectEqual(name, `select * from log where ${where}`);
    return Object.keys(filters).map((name) => reports[name].strategy);
  };
  expect(await strategiesAfter("insert into log values (2), (3)")).toEqual([
    "incremental",
    ...Array(3).fill("reconcile"),
  ]);
  expect((await strategiesAfter("insert into allowed values (3)"))[0]).toBe("reconcile");
});

test("rows that wait in a backlog arrive once, and what the lake leaves out is not readable there", async () => {
  const p = await loadedLog({ exclude: ["secret"], computed: { width: "length(secret)" } });
  const query = "select n, note, length(secret) from log";
  const watch = await turnByTurn(p, { patienceMs: 0 });
  await watch.settle();
  watch.hold("log");
  for (const n of [2, 3, 3]) {
    await p.sql(`insert into log values (${n}, 'waits', 'classified')`);
    await watch.turn();
  }
  const files = filesUnder(p.lake, `_pg2delta/${p.slot}/backlog`);
  expect(files.length).toBeGreaterThan(0);
  for (const file of files)
    expect(readFileSync(join(p.lake, `_pg2delta/${p.slot}/backlog`, file)).includes("classified")).toBe(false);
  const reports = await watch.settle();
  expect(reports.filter(({ strategy }) => strategy === "reconcile")).toEqual([]);
  await p.expectEqual("log", query);
});

test("a backlog's rows arrive although the table can no longer append", async () => {
  const p = await loadedLog({ exclude: ["secret"], computed: { width: "length(secret)" }, sync_every: "2h" });
  const watch = await turnByTurn(p);
  await watch.settle();
  await p.sql("insert into log values (2, 'waits', 'classified')");
  await watch.turn();
  await watch.close();
  expect(filesUnder(p.lake, `_pg2delta/${p.slot}/backlog`)).toHaveLength(1);
  await p.sql("alter table log add body xml");
  expect((await p.sync()).log).toMatchObject({ strategy: "reconcile" });
  expect((await p.rows("log")).map(([n]) => n).sort()).toEqual([1, 1, 2]);
});

test("a new enum label that took the name of another is not mistaken for it", async () => {
  const p = await createPipeline();
  await p.sql("create type e as enum ('old'); create table t (v e); alter table t replica identity full");
  p.configure({ t: { table: "t" }, keyed: { table: "t", key: "v" } });
  await p.sync();
  await p.sql("alter type e add value 'one'; alter type e add value 'two'");
  expect(await p.step("t", "insert into t values ('old')")).toMatchObject({ ...APPENDED, inserted: 1 });
  await p.sql("alter type e add value 'x'");
  await p.sql("insert into t values ('x')");
  await p.step("t", "alter type e rename value 'x' to 'y'; alter type e add value 'x'");
  await p.expectEqual("keyed", "table t");
});

test("a role that loses its way past row-level security appends no more", async () => {
  const p = await createPipeline();
  await p.sql("create table log (n int); alter table log enable row level security");
  const { url, role } = await createRole(p, "alter role $role replication bypassrls; grant select on log to $role");
  p.mirror("log", {}, { source: { url, plugin: "test_decoding" } });
  await p.sync();
  expect(await p.step("log", "insert into log values (1)")).toMatchObject({ ...APPENDED, inserted: 1 });
  await p.sql(`alter role ${role} nobypassrls; insert into log values (2)`);
  expect((await p.failure()).message).toMatch("row-level security");
  expect(await p.rows("log")).toHaveLength(1);
});
