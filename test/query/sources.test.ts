import { expect, test } from "vitest";
import { createPipeline, loadedTable } from "../support/pipeline.js";

const PARTITIONED = `
  create table t (id int, year int, v int, primary key (id, year)) partition by list (year);
  create table t1 partition of t for values in (1);
  create table rest partition of t default partition by hash (id);
  create table t2 (v int, gone int, year int not null, id int not null); alter table t2 drop gone;
  alter table rest attach partition t2 for values with (modulus 1, remainder 0);
  insert into t values (1, 1, 10), (2, 1, 20), (3, 2, 30)`;

test("columns, where and computed shape a table, whose rows move in and out by their keys", async () => {
  const computed = { size: "length(v) -- letters" };
  const p = await loadedTable({ columns: "id", where: "v <> 'b' -- not b", computed, partition_by: "size" });
  const query = "select id, length(v) from t where v <> 'b'";
  const report = await p.step("t", "update t set v = case id when 1 then 'b' else 'long' end", query);
  expect(report).toMatchObject({ strategy: "incremental", inserted: 1, updated: 1, deleted: 1 });
});

test("an excluded column's change makes no version, and a column that is not there is refused", async () => {
  const p = await loadedTable({ exclude: "v" });
  expect(await p.step("t", "update t set v = 'secret'", "select id from t")).toMatchObject({ version: 0 });
  p.mirror("t", { exclude: "w" });
  expect(await p.failure()).toMatchObject({ exitCode: 2, message: expect.stringContaining("has no column w") });
});

test("a partitioned table is followed through its leaves, and through ATTACH, DETACH and TRUNCATE", async () => {
  const p = await createPipeline();
  await p.sql(PARTITIONED);
  p.mirror("t");
  await p.sync();
  const moved = await p.step("t", "update t set year = 5 where id = 1; update t2 set v = 0 where id = 3");
  expect(moved).toMatchObject({ strategy: "incremental", inserted: 1, updated: 1, deleted: 1 });
  await p.sql("create table t9 (like t including all); insert into t9 values (9, 9, 9)");
  expect((await p.step("t", "alter table t attach partition t9 for values in (9)")).inserted).toBe(1);
  expect(await p.step("t", "update t9 set v = 1")).toMatchObject({ strategy: "incremental", updated: 1 });
  expect((await p.step("t", "alter table t detach partition t1")).deleted).toBe(1);
  expect(await p.step("t", "truncate t2")).toMatchObject({ strategy: "incremental", fetched: 0 });
  expect((await p.step("t", "drop table t9")).deleted).toBe(1);
});

test.each([
  ["itself", "t1"],
  ["its parent", "t"],
])("a table whose computed column reads %s is not followed by its own key", async (_, other) => {
  const p = await createPipeline();
  await p.sql(PARTITIONED);
  const total = `(select sum(v) from ${other})`;
  p.mirror("t1", { computed: { total } });
  await p.sync();
  const report = await p.step("t1", "update t set v = 0 where id = 1", `select *, ${total} from t1`);
  expect(report).toMatchObject({ strategy: "reconcile", updated: 2 });
});

test("an inherited table takes its children's rows as they come and go", async () => {
  const p = await loadedTable();
  await p.step("t", "create table child (extra int, primary key (id)) inherits (t); insert into child values (4, 'd')");
  expect(await p.step("t", "update t set v = 'D' where id = 4")).toMatchObject({ strategy: "incremental", updated: 1 });
  expect((await p.step("t", "alter table child no inherit t")).deleted).toBe(1);
});

test("views over views are followed through their tables, and an inner view's change is seen", async () => {
  const p = await loadedTable();
  await p.sql("create view a as select * from t where id > 1; create view b as select id, upper(v) as v from a");
  p.configure({ b: { table: "b", key: "id", follow: { t: "id" } } });
  await p.sync();
  expect(await p.step("b", "update t set v = 'x' where id = 2")).toMatchObject({ strategy: "incremental", updated: 1 });
  const report = await p.step("b", "create or replace view a as select * from t");
  expect(report).toMatchObject({ reason: "the definition of public.a changed", inserted: 1 });
});

test("names that need quotes, or that imitate the decoder's output or our own SQL, are only names", async () => {
  const p = await createPipeline();
  const table = `"My: Schema"."a.b"": INSERT: 'ç' :relid 1"`;
  const key = `"k""[int]:1", place, c0, "select", "__proto__"`;
  await p.sql(`
    create schema "My: Schema";
    create table ${table} (q text, ${key.replaceAll(",", " int,")} int, primary key (${key}));
    insert into ${table} values ('a', 1, 2, 3, 4, 5)`);
  p.configure({ odd: { table } });
  await p.sync();
  const report = await p.step("odd", `update ${table} set place = 9, "__proto__" = 7`, `select * from ${table}`);
  expect(report).toMatchObject({ strategy: "incremental", inserted: 1, deleted: 1 });
  expect((await p.step("odd", `truncate ${table}`, `select * from ${table}`)).reason).toContain("TRUNCATE");
});

test("generated columns, savepoints, prepared transactions and deferred keys all arrive", async () => {
  const p = await loadedTable();
  await p.step("t", "alter table t add twice bigint generated always as (2 * id) stored");
  await p.sql(`
    begin; update t set id = 10 where id = 1; savepoint a; delete from t; rollback to a;
    savepoint b; update t set v = 'B' where id = 2; prepare transaction '${p.name}'`);
  const pending = await p.step("t", "select").finally(() => p.sql(`commit prepared '${p.name}'`));
  expect(pending).toMatchObject({ strategy: "incremental", fetched: 0 });
  expect(await p.step("t", "select")).toMatchObject({ strategy: "incremental", inserted: 1, updated: 1, deleted: 1 });
  await p.step("t", "alter table t drop constraint t_pkey, add primary key (id) deferrable, replica identity full");
  expect(await p.step("t", "update t set id = 5 - id")).toMatchObject({ strategy: "incremental", updated: 2 });
});

test("a query may end in a semicolon and comments, or in text that looks like them", async () => {
  const p = await createPipeline();
  const endings = {
    "'a'; -- that's all": "a",
    "'b' -- it's b\r\n;\r\n/** isn't it? **/ ;": "b",
    "'; -- c'": "; -- c",
    "$x$'; -- d$x$": "'; -- d",
    "e'\\'; -- e';": "'; -- e",
  };
  p.configure(
    Object.fromEntries(Object.keys(endings).map((end, at) => [`q${at}`, { query: `select ${end}`, mode: "full" }])),
  );
  await p.sync();
  for (const [at, value] of Object.values(endings).entries()) expect(await p.rows(`q${at}`)).toEqual([[value]]);
});
